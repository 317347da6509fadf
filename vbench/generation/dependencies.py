"""Record the files that a generator reads, and stop the run if one changes under it."""

import os
import re
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from vbench.assets.cache import remembered_hash
from vbench.errors import InputError
from vbench.file_state import HashedFile, read_signature
from vbench.generation.file_tracking import FileRead, FileTracker
from vbench.generation.manifest import edit_manifest
from vbench.generation.recipe import Recipe

# Caches, credentials and package metadata: they come and go without changing any video.
_INCIDENTAL_PATH = re.compile(
    r"/(__pycache__|torchinductor_[^/]*|torch_extensions|\.triton|\.nv|\.git|\.aws|\.ssh|\.config)/|\.(egg|dist)-info/"
    r"|/\.cache/(matplotlib|fontconfig)/|/(\.netrc|token|stored_tokens|pyvenv\.cfg)$"
)
_LIBRARY_PATH = re.compile(
    r"/(site|dist)-packages/|^/(proc|sys|etc)/|^/(usr/(local/)?)?(bin|lib|lib64|cuda[^/]*)/|^/usr/share/"
)
_MAX_ARGUMENT_FILES = 1000  # a larger directory is a data set
_FILE_CLOCK_LAG_NS = 10_000_000


class DependencyRecorder:
    """Keeps one rank's part of the manifest. What --checkpoint and the like name is in the fingerprint instead."""

    def __init__(self, recipe: Recipe, video_directory: Path) -> None:
        self._recipe, self._video_directory = recipe, video_directory.absolute()
        self._tracker = FileTracker()
        self._run_start_time_ns = time.time_ns()
        self._recorded: dict[str, HashedFile] = {}  # by absolute path
        self._unused_arguments = [os.path.normpath(each) for each in _list_strings(recipe.settings.arguments) if each]
        python_directories = [Path(sysconfig.get_path(name)) for name in ("stdlib", "scripts")]
        self._ignored_directories = [self._video_directory, Path(__file__).parents[1], *python_directories]

    @contextmanager
    def watch_loading(self) -> Iterator[None]:
        """Observe the generator's import and construction, which must see the files that the fingerprint names."""
        self._require_unchanged(self._recipe.named_files)
        with self._track():
            yield
        self._require_unchanged(self._recipe.named_files)
        self._record_reads(None)

    @contextmanager
    def watch_generation(self, input_paths: Iterable[str]) -> Iterator[None]:
        """Observe one video's generation. `input_paths` belong to that video alone."""
        start_time_ns = max(self._run_start_time_ns, time.time_ns() - _FILE_CLOCK_LAG_NS)
        try:
            with self._track():
                yield
        finally:  # a call that fails may still have loaded what later calls use
            for path in input_paths:
                self._tracker.reads.pop(path, None)
            self._add_unused_arguments()
            self._record_reads(start_time_ns)

    def _track(self) -> AbstractContextManager[None]:
        return self._tracker.track() if self._recipe.generator_directory else nullcontext()

    def _add_unused_arguments(self) -> None:
        """A path in the arguments that nothing was seen to open is probably read by a subprocess."""
        used_paths = [*self._recorded, *self._tracker.reads, *self._tracker.writes]
        used_paths += [str(self._video_directory), os.getcwd()]
        for name in self._unused_arguments if self._recipe.generator_directory else ():
            if os.path.exists(name) and not any(_is_within(path, name) for path in used_paths):
                members = list(islice(Path(name).rglob("[!.]*"), _MAX_ARGUMENT_FILES + 1))
                for path in [name, *members] if len(members) <= _MAX_ARGUMENT_FILES else ():
                    self._tracker.add_read(path)
        self._unused_arguments = []

    def _record_reads(self, call_start_time_ns: int | None) -> None:
        reads, self._tracker.reads = self._tracker.reads, {}
        new_files = []
        for path, read in reads.items():
            named_files = [each for each in self._recipe.named_files if _is_within(path, each.path)]
            if named_files:
                self._require_unchanged(named_files)
            elif self._is_output(path, read, call_start_time_ns):
                self._tracker.writes.add(path)
            elif path in self._recorded:
                self._require_unchanged([self._recorded[path]])
            elif not self._is_ignored(path):
                self._recorded[path] = HashedFile(Path(read.name), remembered_hash(Path(path)), read.signature)
                new_files.append(self._recorded[path])
                if read_signature(path) != read.signature:
                    raise _build_change_error(read.name)
        outputs = [self._recorded.pop(path) for path in self._recorded.keys() & self._tracker.writes]
        if new_files or outputs:
            self._update_manifest([each for each in new_files if each not in outputs], outputs)

    def _is_output(self, path: str, read: FileRead, call_start_time_ns: int | None) -> bool:
        """Return whether the generator made the file itself, as a log or a temporary video."""
        if path in self._tracker.writes or not os.path.exists(path):
            return True
        if path in self._recorded:
            return False
        if call_start_time_ns is not None and os.stat(path).st_ctime_ns >= call_start_time_ns:
            return True
        return read.is_writable and read_signature(path) != read.signature

    def _is_ignored(self, path: str) -> bool:
        text = Path(path).as_posix()
        if _INCIDENTAL_PATH.search(text):
            return True
        is_installed_generator = _LIBRARY_PATH.search(self._recipe.generator_directory + "/")
        if is_installed_generator and Path(path).is_relative_to(self._recipe.generator_directory):
            return False
        # Libraries that inspect the stack read the script that started the run.
        is_library = _LIBRARY_PATH.search(text) or path in (sys.executable, os.path.abspath(sys.argv[0]))
        return bool(is_library) or any(Path(path).is_relative_to(each) for each in self._ignored_directories)

    def _update_manifest(self, new_files: Iterable[HashedFile], outputs: Iterable[HashedFile]) -> None:
        with edit_manifest(self._video_directory) as manifest:
            dependencies = manifest.dependencies = manifest.dependencies or {}
            for file in outputs:
                dependencies.pop(str(file.path), None)
            for file in new_files:
                if dependencies.setdefault(str(file.path), file.content_hash) != file.content_hash:
                    raise _build_change_error(file.path)

    @staticmethod
    def _require_unchanged(hashed_files: Iterable[HashedFile]) -> None:
        for file in hashed_files:
            if not file.is_unchanged(remembered_hash):
                raise _build_change_error(file.path)


def _is_within(absolute_path: str, parent: Path | str) -> bool:
    return Path(absolute_path).is_relative_to(os.path.abspath(parent))


def _build_change_error(path: Path | str) -> InputError:
    return InputError(
        f"{path} changed during the run, so further videos would come from another model. "
        "The videos made so far are kept. Evaluate a copy that nothing overwrites."
    )


def _list_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _list_strings(item)
