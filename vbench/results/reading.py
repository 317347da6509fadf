"""Open a RUN: an output directory, a result file, a records file, a zip, or a file of published rows."""

import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path

from vbench.errors import InputError
from vbench.results import foreign
from vbench.results.published import read_published
from vbench.results.records import Run
from vbench.results.run_files import RunFile, StoredRun, group_runs, list_run_files, read_run_file, run_files
from vbench.results.vbench_files import RESULTS_SUFFIX
from vbench.tabular import column_key

MAX_BYTES = 1 << 30
MAX_MEMBER_BYTES = 1 << 28  # of one file in a zip; 70,000 records take a sixth of that


def split_location(location: str) -> tuple[Path, str]:
    """Split `PATH::NAME`. The name is empty if there is none."""
    text, separator, name = (location, "", "") if os.path.exists(location) else location.partition("::")
    if not text or (separator and not name):
        raise InputError(f"Expected PATH or PATH::NAME for a run, got {location!r}.")
    return Path(text).expanduser(), name


def includes_output_directory(path: Path, output_path: Path) -> bool:
    """Return whether opening `path` as a RUN would find what a run writes to `output_path`."""
    path, output_path = path.resolve(), output_path.resolve()
    return path in (output_path, output_path / "records") or (path == output_path.parent and not run_files(path))


def load_runs(location: str, include_superseded: bool = True) -> list[Run]:
    """Return the runs at `location`. `PATH::NAME` selects one of several."""
    path, name = split_location(location)
    try:
        if path.suffix.lower() == ".zip" and path.is_file():
            with zipfile.ZipFile(path) as archive:
                _require_bounded_archive(path, archive)
                return _select_runs(path, _find_runs(zipfile.Path(archive), path.stem), name, include_superseded)
        return _select_runs(path, _open_path(path), name, include_superseded)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or is not a zip ({error}).") from None


def load_run(location: str) -> Run:
    """Return the one run at `location`, which must have records."""
    runs = load_runs(location, include_superseded=False)
    if len(runs) > 1:
        names = ", ".join(repr(run.name) for run in runs)
        raise InputError(f"{location} holds several runs: {names}. Choose one, as in '{location}::{runs[-1].name}'.")
    if not runs[0].methods:
        raise InputError(f"{location} has totals only, and no records of single videos.")
    return runs[0]


type _FoundRun = tuple[str, Run | StoredRun]  # with the name of the subdirectory that holds it


def _select_runs(path: Path, found: Sequence[_FoundRun], name: str, include_superseded: bool) -> list[Run]:
    """Load only the runs that were asked for. Equal names in different subdirectories get those as a prefix."""
    name_counts = Counter(run.name for _, run in found)
    selected, known_names = [], []
    for directory, run in found:
        prefix = f"{directory}/" if directory and name_counts[run.name] > 1 else ""
        known_names.append(prefix + run.name)
        if name:
            is_selected = name in (prefix + run.name, run.name, getattr(run, "numbered_name", None))
        else:
            is_selected = isinstance(run, Run) or not run.successor or (include_superseded and run.is_listed)
        if is_selected:
            selected.append(replace(run if isinstance(run, Run) else run.load(), name=prefix + run.name))
    if not selected:
        raise InputError(f"{path} has no run called {name!r}. It has: {', '.join(map(repr, known_names))}.")
    return selected


def _open_path(path: Path) -> list[_FoundRun]:
    if path.is_dir():
        return _find_runs(path, Path(os.path.abspath(path)).name)
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}.")
    if path.suffix.lower() == ".jsonl":
        return [("", read_run_file(path).load())]
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES >> 30} GiB of results, which is the limit.")
    if path.suffix.lower() in (".csv", ".tsv"):
        return [("", run) for run in read_published(path)]
    if calls := [call for call in run_files(path.parent) if call.results_file == path.name]:
        return [("", _load_call(calls[-1]))]
    return [("", foreign.read_result_file(path, path.parent))]


def _load_call(call: RunFile) -> Run:
    """A result file has only the dimensions of its own call."""
    run = call.load()
    methods = {name: method for name, method in run.methods.items() if name in call.call_dimensions}
    return replace(run, methods=methods, records=[record for record in run.records if record.dimension in methods])


def _require_bounded_archive(path: Path, archive: zipfile.ZipFile) -> None:
    members = [member for member in archive.infolist() if member.filename.endswith((".json", ".jsonl"))]
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"{path} unpacks to {sum(sizes) >> 20:,} MiB of results. "
            f"The limit is {MAX_BYTES >> 20:,} MiB, and {MAX_MEMBER_BYTES >> 20} MiB for one file."
        )
    # zipfile bounds the output of no other method while it reads.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError(f"{path} uses a compression method other than deflate. Unpack it, and give the directory.")


def _find_runs(root: Traversable, name: str) -> list[_FoundRun]:
    """Like VBench's scripts, this looks in the directory and one level down."""
    if calls := run_files(root) or list_run_files(root):
        return [("", stored) for stored in group_runs(calls)]
    found: list[_FoundRun] = []
    imported = [("", run) for run in foreign.read_result_directory(root, name)]
    for directory in sorted(root.iterdir(), key=lambda path: path.name):
        if not directory.is_dir() or directory.name.startswith((".", "__")):
            continue
        if calls := run_files(directory):
            found += [(directory.name, stored) for stored in group_runs(calls)]
        else:
            imported += [(directory.name, run) for run in foreign.read_result_directory(directory, directory.name)]
    if _are_parts_of_one_run(imported):
        imported = [("", foreign.combine_runs([run for _, run in imported], name))]
    if not found and not imported:
        raise InputError(f"{root} holds no results: no records/ folder and no *{RESULTS_SUFFIX}.")
    return [*found, *imported]


def _are_parts_of_one_run(imported: Sequence[tuple[str, Run]]) -> bool:
    """Subdirectories hold either one dimension each or one model each."""
    runs = [run for _, run in imported]
    if not runs or foreign.repeats_dimension(runs):
        return False
    other_runs = [run for name, run in imported if not any(each in column_key(name) for each in run.scores)]
    return len({run.source for run in other_runs}) <= 1
