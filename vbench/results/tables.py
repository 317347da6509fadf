"""Rows of cells as CSV, Markdown and terminal text. A cell that is a string stays plain text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

Cell = str | int | float | None
Rows = Iterable[Sequence[Cell]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(header: Sequence[str], rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_csv_cell(cell) for cell in row] for row in [header, *rows])
    return text.getvalue()


def _csv_cell(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return round(cell, 4)
    # A spreadsheet would run the rest as a formula.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def as_text(header: Sequence[str], rows: Rows) -> str:
    table = [[shown(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for first, *rest in table
    )


def as_markdown(header: Sequence[str], rows: Rows) -> str:
    table = [[markdown_text(shown(cell)) for cell in row] for row in [header, *rows]]
    table.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(row)} |\n" for row in table)


def markdown_text(text: str) -> str:
    """A backslash before all that could start markup, a link or a mention. Inside a word, "_" starts nothing."""
    return re.sub(r"[\\`*\[\]<>|&#~!@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def shown(cell: Cell) -> str:
    """One line, with nothing that a terminal would act on."""
    text = f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell)
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
