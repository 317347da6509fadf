"""Read a CSV, TSV or Excel table as spreadsheets and people write them."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vbench.errors import InputError

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 10
_MAX_WORKBOOK_BYTES = 1 << 28

type Rows = Iterator[tuple[str, dict[str, str]]]  # each row's location, and its filled cells by column name


class MissingHeaderError(InputError):
    """No line of a table names its key column."""


def column_key(name: str) -> str:
    """One spelling for "File Name", "file-name" and "file_name"."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


@dataclass(frozen=True)
class _Header:
    """A line that may be the header."""

    line_number: int
    names: list[str]
    separator: str

    def count_cells(self) -> int:
        """Return the number of cells that are filled."""
        return sum(map(bool, self.names))


def read_rows(
    text: str,
    is_key_column: Callable[[str], bool],
    key: str,
    is_known_column: Callable[[str], bool] | None = None,
    default_separator: str = ",",
) -> Rows:
    """Yield the rows below the header, which is the first line with a key column that is not a title.

    The header shows the separator. `default_separator` applies if it has one column.
    """
    lines = io.StringIO(text).readlines()
    parsed_lines = (_parse_header(number, line, default_separator) for number, line in enumerate(lines, 1))
    candidates = filter(_Header.count_cells, parsed_lines)
    first_names: list[str] = []
    for header in candidates:
        first_names = first_names or header.names
        if any(map(is_key_column, header.names)):
            following = list(islice(candidates, _MAX_TITLE_LINES))
            header = _skip_title(header, following, is_key_column, is_known_column or is_key_column)
            yield from _parse_rows(lines[header.line_number :], header)
            return
    raise MissingHeaderError(f"line 1: no header names a {key} column. Found {', '.join(first_names)[:100]!r}.")


def _parse_header(line_number: int, line: str, default_separator: str) -> _Header:
    unquoted = re.sub(r'"[^"]*"', "", line)
    separator = max(default_separator + _SEPARATORS, key=unquoted.count)
    try:
        cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = []
    return _Header(line_number, [cell.strip().strip('"') for cell in cells], separator)


def _skip_title(
    first: _Header,
    following: list[_Header],
    is_key_column: Callable[[str], bool],
    is_known_column: Callable[[str], bool],
) -> _Header:
    """Return the header, given that `first` may be a title such as "Prompts", which is itself a column's name."""
    known_count = sum(map(is_known_column, first.names))
    for other in following:
        if not any(map(is_key_column, other.names)):
            continue
        other_known_count = sum(map(is_known_column, other.names))
        is_lone_header = other is following[0] and other_known_count > 0
        is_below_title = first.count_cells() == 1 and (other.count_cells() > 1 or is_lone_header)
        if is_below_title or other_known_count > known_count:
            return other
    return first


def _parse_rows(lines: list[str], header: _Header) -> Rows:
    names, separator = header.names, header.separator
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"line {header.line_number}: two columns are called {repeated[0]!r}.")
    is_literal = separator == "\t" and not _has_spreadsheet_quotes(lines)
    reader = csv.reader(
        [*lines, "\n", "\n"],  # a quote that is never closed swallows these too
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL,
    )
    start = 0
    try:
        for row in reader:
            location = f"line {header.line_number + start + 1}"
            cells = [cell.strip() for cell in row]
            spans_lines = reader.line_num > start + 1
            if spans_lines and any(cells) and not _is_well_quoted(lines[start : reader.line_num], separator):
                raise InputError(f"{location}: a quote is opened and never closed.")
            if any(cells[len(names) :]):
                raise InputError(
                    f"{location}: more cells than columns. Put quotes round a text that holds {separator!r}."
                )
            if any(cells) and cells[: len(names)] != names:
                yield location, {name: cell for name, cell in zip(names, cells, strict=False) if cell}
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {header.line_number + start + 1}: {error}.") from None


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    # Spaces may pad a closing quote.
    trimmed = [re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line) for line in lines]
    try:
        list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _has_spreadsheet_quotes(lines: list[str]) -> bool:
    """Return whether a TSV's quotation marks delimit cells. Scripts write them as plain text."""
    if not _is_well_quoted(lines, "\t"):
        return False
    rows = csv.reader(lines, delimiter="\t", skipinitialspace=True)
    return not any("\t" in cell and "\n" in cell for row in rows for cell in row)


def read_workbook(path: Path) -> dict[str, str]:
    """Return each sheet of an Excel workbook as CSV text, by its name."""
    import pandas as pd  # slow to import, and only workbooks need it

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > _MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to more than {_MAX_WORKBOOK_BYTES >> 20} MiB")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except Exception as error:  # openpyxl passes on the errors of zipfile, zlib and the XML parser
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}.") from None
    return {
        str(name): sheet.to_csv(header=False, index=False, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for name, sheet in sheets.items()
    }
