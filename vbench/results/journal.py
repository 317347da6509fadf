"""Measurements, written down as they finish, so that a later run need not repeat them."""

import json
import os
import threading
import uuid
from collections.abc import Container, Mapping
from pathlib import Path

from vbench.results.records import PARSE_ERRORS, Measurement
from vbench.results.serialization import deserialize_measurement, serialize_measurement

# Version 1 has the same lines and keys, but some kinds of video were decoded to other pixels.
JOURNAL_VERSION = 2


class Journal:
    """Each process appends to a file of its own, so ranks and simultaneous runs never wait for each other."""

    def __init__(self, output_path: Path) -> None:
        self._folder = output_path / "records" / "journal"
        self._path = self._folder / f"{uuid.uuid4().hex}.jsonl"
        self._writing = threading.Lock()

    def append(self, measurements: Mapping[str, Measurement]) -> None:
        """Failures are left out, so the next run tries them again."""
        lines = [
            json.dumps({"format": JOURNAL_VERSION, "key": key, "measurement": serialize_measurement(measurement)})
            + "\n"
            for key, measurement in measurements.items()
            if measurement.status != "failed"
        ]
        if lines:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._writing, self._path.open("a", encoding="utf-8") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())

    def look_up(self, keys: Container[str]) -> tuple[dict[str, Measurement], dict[str, Measurement]]:
        """Return the measurements of this version, and those of version 1."""
        found: dict[int, dict[str, Measurement]] = {1: {}, JOURNAL_VERSION: {}}
        for path in sorted(self._folder.glob("*.jsonl")):
            with path.open("rb") as file:
                for line in file:
                    try:
                        entry = json.loads(line)
                        if entry["format"] in found and entry["key"] in keys:
                            found[entry["format"]][entry["key"]] = deserialize_measurement(entry["measurement"])
                    except PARSE_ERRORS:
                        continue  # torn by a kill or a full disk; that video is scored again
        return found[JOURNAL_VERSION], found[1]
