"""The files in `records/`. Each call writes one, which holds the whole run as it stands after that call."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatch
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from vbench import files
from vbench.errors import InputError
from vbench.results import format_1
from vbench.results.records import PARSE_ERRORS, Run
from vbench.results.serialization import (
    FORMAT_VERSION,
    deserialize_record,
    deserialize_run,
    serialize_record,
    serialize_run,
)

_MAX_LINE_BYTES = 1 << 28


@dataclass(frozen=True)
class RunFile:
    """A header line, then one line for each record."""

    path: Traversable
    version: int
    metadata: Run  # without the records, which take longer to read
    record_count: int
    results_file: str
    call_dimensions: tuple[str, ...]  # the others were carried over from earlier calls
    row: dict[str, Any]  # of leaderboard.csv

    def load(self) -> Run:
        """Return the run that this file holds."""
        with _report_damage(self.path):
            lines = _read_lines(self.path)
            next(lines)
            stored = [json.loads(line) for line in lines if line.strip()]
            if len(stored) != self.record_count:
                raise ValueError(f"it has {len(stored)} of {self.record_count} records")
            methods = self.metadata.methods
            records = [deserialize_record(each) for each in stored if each["dimension"] in methods]
            if self.version == 1:
                records = [format_1.migrate_record(record, self.metadata) for record in records]
        return replace(self.metadata, records=records)


@dataclass(frozen=True)
class StoredRun:
    """The calls that add up to one run, oldest first."""

    calls: list[RunFile]
    number: int  # counts the runs that have had this name, from 1
    successor: Run | None  # the run that has the name now, if it is another

    @property
    def metadata(self) -> Run:
        """The run without its records."""
        return self.calls[-1].metadata

    @property
    def numbered_name(self) -> str:
        """A name that keeps meaning this run."""
        return f"{self.metadata.name}@{self.number}"

    @property
    def name(self) -> str:
        """The plain name belongs to the latest run that was saved under it."""
        return self.numbered_name if self.successor else self.metadata.name

    @property
    def is_listed(self) -> bool:
        """Whether leaderboards show the run. They show a directory of videos only as it was last scored."""
        return not self.successor or bool(self.metadata.generation) or self.successor.source != self.metadata.source

    def load(self) -> Run:
        """Return the run with all its dimensions."""
        *earlier_calls, latest_call = self.calls
        run = latest_call.load()
        if latest_call.version == 1:
            run = format_1.add_earlier_calls(run, ((call.metadata, call.load) for call in reversed(earlier_calls)))
        return replace(run, name=self.name)


def read_run_file(path: Traversable) -> RunFile:
    """Read a run file's header."""
    with _report_damage(path):
        header = json.loads(next(_read_lines(path), b""))
        if header["format"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {header['format']}, from a newer release. Upgrade to read it.")
        metadata = deserialize_run(header["run"])
        return RunFile(
            path=path,
            version=header["format"],
            metadata=metadata,
            record_count=header["records"],
            results_file=header["results_file"],
            call_dimensions=tuple(header.get("call_dimensions", metadata.methods)),
            row=dict(header["row"]),
        )


def run_files(output_path: Traversable) -> list[RunFile]:
    """Return the run files of an output directory, which may be inside a zip, oldest first."""
    return list_run_files(output_path / "records")


def list_run_files(records_directory: Traversable) -> list[RunFile]:
    """Return the run files that lie directly in `records_directory`, oldest first."""
    paths = sorted(records_directory.iterdir() if records_directory.is_dir() else (), key=lambda path: path.name)
    return [read_run_file(path) for path in paths if fnmatch(path.name, "run-*.jsonl")]


def group_runs(calls: Sequence[RunFile]) -> list[StoredRun]:
    """Group run files, oldest first, into runs, in the order of their first calls."""
    latest_by_name = {call.metadata.name: call.metadata for call in calls}
    calls_by_run: dict[tuple[str, str], list[RunFile]] = defaultdict(list)
    for call in calls:
        calls_by_run[call.metadata.name, call.metadata.run_id].append(call)
    run_counts: dict[str, int] = defaultdict(int)
    runs = []
    for (name, run_id), own_calls in calls_by_run.items():
        run_counts[name] += 1
        latest = latest_by_name[name]
        runs.append(StoredRun(own_calls, run_counts[name], None if latest.run_id == run_id else latest))
    return runs


def write_run_file(
    output_path: Path, run: Run, call_dimensions: Sequence[str], results_file: str, row: dict[str, Any]
) -> RunFile:
    """Write `run` as the newest file of the output directory."""
    header = {
        "format": FORMAT_VERSION,
        "run": serialize_run(run),
        "records": len(run.records),
        "call_dimensions": call_dimensions,
        "results_file": results_file,
        "row": row,
    }
    path = _choose_path(output_path / "records")
    lines = [header, *map(serialize_record, run.records)]
    files.write_text(path, "".join(json.dumps(line) + "\n" for line in lines))
    return read_run_file(path)


def _choose_path(records_directory: Path) -> Path:
    """Return a path that sorts last, even if another machine's clock was ahead of this one's."""
    stem = f"run-{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
    latest_stem = max((path.stem for path in records_directory.glob("run-*.jsonl")), default="")
    return records_directory / f"{stem if stem > latest_stem else latest_stem + '0'}.jsonl"


def _read_lines(path: Traversable) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.readline(_MAX_LINE_BYTES), b"")


@contextmanager
def _report_damage(path: Traversable) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except PARSE_ERRORS as error:
        raise InputError(f"{path} is damaged ({error}). Move it away to go on without it.") from None
