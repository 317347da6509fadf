"""`generator.jsonl`: what made the videos in a directory, so that they are neither reused wrongly nor overwritten."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vbench import files
from vbench.assets.cache import remembered_hash
from vbench.errors import InputError

MANIFEST_NAME = "generator.jsonl"


@dataclass
class Manifest:
    """The defaults describe a directory that no generator has claimed."""

    fingerprint: str = ""
    facts: dict[str, Any] = field(default_factory=dict)  # what the fingerprint covers, for people to read
    # The hash of each further file that the generator read. None in a directory of format 1, which did not record them.
    dependencies: dict[str, str] | None = None
    generator_directory: str = ""  # where the factory's source was when `dependencies` were recorded
    checkpoint_directory: str = ""  # the parent of --checkpoint in the run that claimed the directory
    task_hashes: dict[str, str] = field(default_factory=dict)  # by the stem of the task's file names

    def relocate_dependencies(self, generator_directory: str) -> dict[str, str]:
        """Return the dependencies as a generator that was copied or moved to `generator_directory` finds them."""
        relocated = {}
        for name, digest in (self.dependencies or {}).items():
            if os.path.isabs(name) and generator_directory != self.generator_directory:
                moved = os.path.normpath(Path(generator_directory, os.path.relpath(name, self.generator_directory)))
                name = moved if os.path.exists(moved) or Path(name).is_relative_to(self.generator_directory) else name
            relocated[name] = digest
        return relocated

    def map_checkpoint_siblings(self, checkpoint_directory: str) -> dict[str, str]:
        """Return the files in `checkpoint_directory` that correspond to dependencies beside the first checkpoint.

        Two checkpoints may be equal files, such as an index of shards, that point to different weights.
        """
        siblings = {}
        for name, digest in (self.dependencies or {}).items():
            path = Path(os.path.abspath(name))
            if self.checkpoint_directory and path.is_relative_to(self.checkpoint_directory):
                siblings[os.path.join(checkpoint_directory, path.relative_to(self.checkpoint_directory))] = digest
        return {name: digest for name, digest in siblings.items() if os.path.exists(name)}


def find_changed_file(hashes: dict[str, str]) -> str | None:
    """Return the first file that is gone or no longer has its hash."""
    for name, digest in hashes.items():
        if not os.path.isfile(name) or remembered_hash(Path(name)) != digest:
            return name
    return None


def read_manifest(video_directory: Path) -> Manifest:
    """Read a directory's manifest."""
    path = video_directory / MANIFEST_NAME
    if not path.exists():
        return Manifest()
    try:
        stored = dict(json.loads(files.read_text(path)))
        return Manifest(
            fingerprint=stored.pop("fingerprint"),
            dependencies=stored.pop("dependencies", None),
            generator_directory=stored.pop("generator_directory", ""),
            checkpoint_directory=stored.pop("checkpoint_directory", ""),
            task_hashes=stored.pop("tasks", {}),
            facts=stored,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Move {video_directory} away to generate anew.") from None


@contextmanager
def edit_manifest(video_directory: Path) -> Iterator[Manifest]:
    """Yield the manifest under its lock, and write it back if the block changed it."""
    path = video_directory / MANIFEST_NAME
    with files.lock(path):
        manifest = read_manifest(video_directory)
        original_text = _format_manifest(manifest)
        yield manifest
        if (text := _format_manifest(manifest)) != original_text:
            files.write_text(path, text)


def _format_manifest(manifest: Manifest) -> str:
    stored = {
        **manifest.facts,
        "fingerprint": manifest.fingerprint,
        "dependencies": manifest.dependencies,
        "generator_directory": manifest.generator_directory,
        "checkpoint_directory": manifest.checkpoint_directory,
        "tasks": manifest.task_hashes,
    }
    return json.dumps(stored, sort_keys=True) + "\n"
