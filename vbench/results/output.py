"""Write a finished run into the output directory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path

from vbench import files
from vbench.names import DIMENSIONS, title
from vbench.results import merging, pages, run_files, tables, vbench_files
from vbench.results.gate import Verdict
from vbench.results.records import Run
from vbench.results.report import report_page
from vbench.results.run_files import RunFile
from vbench.results.totals import TOTALS, totals
from vbench.suite.samples import Sample

COLUMNS = ("Model Name", *TOTALS, *map(title, DIMENSIONS), "Profile", "Protocol", "Videos", "Coverage")


@dataclass(frozen=True)
class Saved:
    """What one call wrote."""

    run: Run  # this call
    whole: Run  # with the dimensions that earlier calls scored under the same name
    results_file: Path
    report_file: Path


def save(output_path: Path, run: Run, samples: list[Sample], *, named: bool, stem: str | None = None) -> Saved:
    """Write the records, VBench's two files and the leaderboard. `named` says that the user chose the run's name."""
    with files.lock(output_path / "leaderboard.csv"):
        calls = run_files.run_files(output_path)
        stored_runs = run_files.group_runs(calls)
        if not named:
            run = replace(run, name=merging.choose_default_name(run, stored_runs))
        whole, notes = merging.merge_call(run, stored_runs)
        stem = stem or f"results_{datetime.now():%Y-%m-%d-%H-%M-%S-%f}"
        results_file = output_path / f"{stem}{vbench_files.RESULTS_SUFFIX}"
        run_file = run_files.write_run_file(output_path, whole, [*run.methods], results_file.name, _build_row(whole))
        vbench_files.write_json(output_path / f"{stem}{vbench_files.INFO_SUFFIX}", vbench_files.full_info(samples))
        vbench_files.write_json(results_file, vbench_files.eval_results(run))
        leaderboard_file = _write_leaderboard(output_path, [*calls, run_file])
    report_file = choose_report_path(output_path)
    for path, usual_name in ((leaderboard_file, "leaderboard.csv"), (report_file, "report.html")):
        if path.name != usual_name:
            notes.append(f"{output_path / usual_name} is not as this program wrote it, so it was kept. See {path}.")
    return Saved(run, replace(whole, notes=(*whole.notes, *notes)), results_file, report_file)


def predict_default_name(output_path: Path, run: Run) -> str:
    """Return the name under which `save` would now store a run that has no --name."""
    stored_runs = run_files.group_runs(run_files.run_files(output_path))
    return merging.choose_default_name(run, stored_runs)


def choose_report_path(output_path: Path) -> Path:
    """Return the path of report.html, or another one if that file is the user's own."""
    return _choose_path(output_path / "report.html", pages.is_own_page)


def write_report(saved: Saved, verdict: Verdict | None, comparability_error: Exception | None) -> None:
    """Write the report of the run that was just saved."""
    files.write_text(saved.report_file, report_page(saved.whole, verdict, str(comparability_error or "")))


def _write_leaderboard(output_path: Path, calls: Sequence[RunFile]) -> Path:
    """Rewrite the leaderboard from the run files. A file with any row or cell of the user's own is left alone."""
    receipt = output_path / "records" / ".leaderboard.sha256"
    own_hashes = set(receipt.read_text().split()) if receipt.exists() else set()
    own_hashes.add(_hash_lines(_format_leaderboard(calls[:-1]).encode(errors="backslashreplace")))
    path = _choose_path(output_path / "leaderboard.csv", lambda each: _hash_lines(each.read_bytes()) in own_hashes)
    text = _format_leaderboard(calls)
    # The receipt comes first and keeps the old file's hash, so that a kill between the two writes loses neither.
    versions = [text.encode(errors="backslashreplace"), *([path.read_bytes()] if path.exists() else [])]
    files.write_text(receipt, " ".join(map(_hash_lines, versions)))
    files.write_text(path, text)
    return path


def _format_leaderboard(calls: Sequence[RunFile]) -> str:
    runs = [stored for stored in run_files.group_runs(calls) if stored.is_listed]
    rows = [stored.calls[-1].row | {"Model Name": stored.name} for stored in runs]
    return tables.as_csv(COLUMNS, ([*map(row.get, COLUMNS)] for row in rows))


def _hash_lines(data: bytes) -> str:
    """git may change the line endings of a committed file."""
    return files.value_hash(data.decode(errors="replace").splitlines())


def _choose_path(path: Path, is_own_file: Callable[[Path], bool]) -> Path:
    candidates = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(each for each in candidates if not each.exists() or (each.is_file() and is_own_file(each)))


def _build_row(run: Run) -> dict[str, tables.Cell]:
    scores = totals(run.scores) | {title(dimension): score for dimension, score in run.scores.items()}
    return {
        "Model Name": run.name,
        **{column: 100 * score for column, score in scores.items()},
        "Profile": run.labelled_profile,
        "Protocol": run.labelled_protocol,
        "Videos": len({record.video for record in run.records if record.covered}),
        "Coverage": run.coverage,
    }
