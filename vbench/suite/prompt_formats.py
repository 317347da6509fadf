"""Split a prompt file into entries, by the format that its suffix gives."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vbench import files
from vbench.errors import InputError
from vbench.suite.folders import remove_video_suffix
from vbench.suite.notes import format_note, quote
from vbench.suite.prompt_fields import get_field_name, has_listed_prompt_key, is_known_key, is_prompt_key
from vbench.tabular import MissingHeaderError, read_rows, read_workbook

MAX_BYTES = 1 << 28
KEYED = "(from a key)"  # marks an entry whose `video` was its key in a mapping

_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".numbers", ".parquet", ".toml", ".xml", ".docx", ".rtf", ".pdf")
_COMMENT = re.compile(r"\s*#(?![0-9])")  # "#1 fan" is a prompt
# The sampling options of kohya's and musubi's prompt files, and any other option that takes a number.
_OPTIONS = re.compile(r"\s--(?:(?:n|neg|negative_prompt|i|ei|ci|cn|v|ss)\s+\S|[a-z][a-z_-]*[\s=]+-?[0-9])")

type Entries = Iterator[tuple[str, Any]]  # each entry's location in the file, and its value


@dataclass
class Document:
    """The entries of a prompt file, and notes on what was left out."""

    entries: list[tuple[str, Any]]
    notes: list[str] = field(default_factory=list)


def read_document(path: Path) -> Document:
    """Read the prompt file at `path`. A file with an unlisted suffix has one prompt a line."""
    suffix = path.suffix.lower()
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a prompt file.")
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save it as .txt, .xlsx, {', '.join(_PARSERS)}.")
    if suffix in (".xlsx", ".xlsm"):
        return _read_sheets(path)
    text = files.read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if suffix not in _PARSERS:
        return _parse_text(text, path.name)
    try:
        return Document(list(_PARSERS[suffix](text)))
    except InputError as error:
        raise InputError(f"{path}, {error}") from None


def _iterate_lines(text: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"line {number}", line


def _parse_text(text: str, file_name: str) -> Document:
    entries, comments, options = [], [], []
    for location, line in _iterate_lines(text):
        if _COMMENT.match(line):
            comments.append(line.strip())
        elif option := _OPTIONS.search(line):
            options.append(line[option.start() :].strip())
            entries.append((location, line[: option.start()]))
        else:
            entries.append((location, line))
    notes = [
        *format_note(f"Comment lines in {file_name}, skipped", comments),
        *format_note(f"Lines in {file_name} whose trailing options were removed and not applied", options),
    ]
    return Document(entries, notes)


def _read_sheets(path: Path) -> Document:
    """Read the first sheet that has a prompt column."""
    sheets = {name: text for name, text in read_workbook(path).items() if text.strip()}
    errors = []
    for name, text in sheets.items():
        try:
            entries = list(_parse_table(text, ","))
        except MissingHeaderError as error:
            errors.append(f"{path}, sheet {name!r}, {error}")
            continue
        except InputError as error:
            raise InputError(f"{path}, sheet {name!r}, {error}") from None
        if entries:
            others = [other for other in sheets if other != name]
            return Document(entries, format_note(f"Sheets of {path.name} other than {name!r}, not read", others))
    raise InputError(errors[0] if errors else f"{path} holds no prompts.")


def _parse_table(text: str, default_separator: str) -> Entries:
    return read_rows(text, _is_prompt_column, "prompt", is_known_key, default_separator)


def _is_prompt_column(name: str) -> bool:
    """A title such as "Prompt list" has spaces, so only a listed spelling or one that ends in a prompt word may."""
    return get_field_name(name) == "prompt" or (is_prompt_key(name) and is_prompt_key(name.rpartition(" ")[2]))


def _parse_json_lines(text: str) -> Entries:
    for location, line in _iterate_lines(text):
        yield location, parse_json(line, location)


def parse_json(text: str, location: str = "") -> Any:
    """Parse JSON, and refuse a key that is given twice with different values."""
    try:
        return json.loads(text, object_pairs_hook=build_mapping)
    except json.JSONDecodeError as error:
        raise InputError(f"{location or f'line {error.lineno}'}: this is not JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{location or 'line 1'}: the JSON is nested too deeply.") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{location or 'line 1'}: a number in the JSON has too many digits.") from None


def build_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `dict(pairs)`, and refuse a key that is given twice with different values."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) != value:
            raise InputError(f"key {quote(key)}: it is given twice, with different values.")
    return mapping


def _parse_yaml(text: str) -> Entries:
    from vbench.suite.yaml_text import load_yaml  # PyYAML is slow to import

    documents = load_yaml(text, build_mapping)
    return list_entries(documents[0] if len(documents) == 1 else documents)


def list_entries(value: Any) -> Entries:
    """Yield the entries of a parsed JSON or YAML value: a list, a list under a key, or a mapping from videos."""
    value = _unwrap_list(value)
    if isinstance(value, Mapping) and not has_listed_prompt_key(value):
        for video, entry in value.items():
            fields = entry if isinstance(entry, Mapping) else {"prompt": entry}
            yield f"key {quote(str(video))}", {**fields, "video": str(video), KEYED: True}
    else:
        for number, entry in enumerate(value if isinstance(value, list | tuple) else [value], 1):
            yield f"entry {number}", entry


def _unwrap_list(value: Any) -> Any:
    """Return the list in a value such as {"version": 1, "data": [...]}, or else `value`."""
    if not isinstance(value, Mapping) or any(remove_video_suffix(str(key)) != str(key) for key in value):
        return value
    lists = {key: item for key, item in value.items() if isinstance(item, list) and item}
    if any(get_field_name(key) == "prompt" and isinstance(item, str) for key, item in value.items()):
        return value
    prompt_lists = [item for key, item in lists.items() if is_prompt_key(key) or isinstance(item[0], Mapping)]
    candidates = prompt_lists or list(lists.values())
    # Parallel lists, such as prompts and videos, are columns of one table.
    columns = {key: item for key, item in lists.items() if is_known_key(key) or is_prompt_key(key)}
    if len(columns) > 1 and len(set(map(len, columns.values()))) == 1 and any(map(is_prompt_key, columns)):
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if len(candidates) > 1 or (candidates and len(columns) > 1):
        raise InputError(f"keys {quote(list(lists))}: expected one list of prompts, found several.")
    return candidates[0] if candidates else value


_PARSERS: dict[str, Callable[[str], Entries]] = {
    ".json": lambda text: list_entries(parse_json(text)),
    ".jsonl": _parse_json_lines,
    ".ndjson": _parse_json_lines,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
    ".csv": lambda text: _parse_table(text, ","),
    ".tsv": lambda text: _parse_table(text, "\t"),
}
