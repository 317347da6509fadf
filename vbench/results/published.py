"""Read rows of published scores from a CSV file."""

import math
import re
from pathlib import Path

from vbench import files
from vbench.errors import InputError
from vbench.names import DIMENSIONS
from vbench.results.records import ANY_PROTOCOL, Run
from vbench.suite.suites import OFFICIAL
from vbench.tabular import column_key, read_rows

_NAME_COLUMNS = ("model_name", "model_name_(clickable)", "model", "name", "run")
_EMPTY = ("-", "--", "n/a", "na", "nan", "null", "none")
_MAX_FRACTION = 1.01
# No model is below 1% on this many dimensions and above it on none, so such a row was pasted in as fractions.
_MIN_FRACTION_ROW_SCORES = 4


def read_published(path: Path) -> list[Run]:
    """Return a run for each row of the table at `path`."""
    text = files.read_text(path)
    try:
        rows = list(read_rows(text, _is_dimension_column, "dimension", _is_known_column))
        has_percentages = any(_has_percentage(location, cells) for location, cells in rows)
        runs = [_build_run(location, cells, has_percentages) for location, cells in rows]
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if not runs:
        raise InputError(f"{path} holds no rows.")
    return runs


def build_published_run(name: str, scores: dict[str, object]) -> Run:
    """Return the row of a summary file, which has a score for each dimension and no videos."""
    cells = {column: str(score) for column, score in scores.items()} | {"model_name": name}
    return _build_run(name, cells, _has_percentage(name, cells))


def _normalize_column(column: str) -> str:
    return column_key(column.removesuffix("(%)"))


def _is_dimension_column(column: str) -> bool:
    return _normalize_column(column) in DIMENSIONS


def _is_known_column(column: str) -> bool:
    return _normalize_column(column) in (*DIMENSIONS, *_NAME_COLUMNS)


def _get_score_cells(cells: dict[str, str]) -> dict[str, str]:
    return {
        column: cell for column, cell in cells.items() if _is_dimension_column(column) and cell.lower() not in _EMPTY
    }


def _has_percentage(location: str, cells: dict[str, str]) -> bool:
    return any(
        "%" in column + cell or _parse_number(location, cell) > _MAX_FRACTION
        for column, cell in _get_score_cells(cells).items()
    )


def _build_run(location: str, raw_cells: dict[str, str], has_percentages: bool) -> Run:
    """`has_percentages` says that some row of the table is in percent."""
    cells = {_normalize_column(column): cell for column, cell in raw_cells.items()}
    name = next((cells[column] for column in _NAME_COLUMNS if column in cells), None)
    score_cells = _get_score_cells(cells)
    scores = {column: _parse_number(location, score_cells[column]) for column in DIMENSIONS if column in score_cells}
    if name is None or not scores:
        raise InputError(f"{location}: a row needs a model's name and at least one score.")
    is_ours = "profile" in cells
    is_fraction_row = len(scores) >= _MIN_FRACTION_ROW_SCORES and not _has_percentage(location, raw_cells)
    if is_ours or (has_percentages and not is_fraction_row):
        scores = {dimension: score / 100 for dimension, score in scores.items()}
    # One of our own leaderboards names the profile and the protocol, but not the suite.
    suite = cells.get("suite", "unknown" if is_ours else OFFICIAL)
    if (
        cells.get("coverage", "-").lower() not in _EMPTY
        and (coverage := _parse_number(location, cells["coverage"])) < 100
    ):
        suite += f", {coverage:g}% covered"  # such a row must not be ranked among complete ones
    name = name[1:] if re.match(r"'[=+@-]", name) else name
    return Run(
        name, cells.get("profile", "official"), cells.get("protocol", ANY_PROTOCOL), suite, name, {}, [], stated=scores
    )


def _parse_number(location: str, text: str) -> float:
    try:
        number = float(text.removesuffix("%").replace(",", "."))  # no score reaches a thousand, so a comma is decimal
    except ValueError:
        number = math.nan
    if not -100 <= number <= 101:
        raise InputError(f"{location}: {text[:40]!r} is not a score.")
    return number
