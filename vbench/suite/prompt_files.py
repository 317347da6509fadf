"""Read prompts from the files that users write. prompt_formats.py has the formats, and prompt_fields.py the fields."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vbench.errors import InputError
from vbench.suite.notes import format_note
from vbench.suite.prompt_fields import build_prompt, get_field_name, has_listed_prompt_key
from vbench.suite.prompt_formats import Document, list_entries, parse_json, read_document
from vbench.suite.samples import Prompt


def read_prompts(path: Path) -> list[Prompt]:
    """Return the prompts in the file at `path`, in order."""
    return _build_prompts(read_document(path), str(path))


def read_tasks(path: Path) -> list[Prompt]:
    """Prompts for a generator. The files to condition on are named from the task file's folder, or else from here."""

    def locate_file(name: str | None) -> str | None:
        return str(path.parent / name) if name and os.path.exists(path.parent / name) else name

    return [replace(task, image=locate_file(task.image), video=locate_file(task.video)) for task in read_prompts(path)]


def prompts_from(value: Any, origin: str) -> list[Prompt]:
    """Return the prompts in `value`, which is what a JSON prompt file would hold. `origin` names it in errors."""
    try:
        document = Document(list(list_entries(value)))
    except InputError as error:
        raise InputError(f"{origin}, {error}") from None
    return _build_prompts(document, origin)


def _build_prompts(document: Document, origin: str) -> list[Prompt]:
    prompts = []
    unknown_dimensions: dict[str, None] = {}
    # A row whose prompt is empty must not fall back on its description.
    listed_keys_only = any(has_listed_prompt_key(entry) for _, entry in document.entries)
    for location, entry in document.entries:
        try:
            prompts.append(build_prompt(_parse_json_cells(entry), listed_keys_only, unknown_dimensions))
        except ValueError as error:
            raise InputError(f"{origin}, {location}: {error}") from None
    if not prompts:
        raise InputError(f"{origin} holds no prompts.")
    notes = (*document.notes, *format_note(f"Unknown dimensions in {origin}, ignored", unknown_dimensions))
    return [replace(prompt, notes=notes) for prompt in prompts] if notes else prompts


def _parse_json_cells(entry: Any) -> Any:
    """A table holds `auxiliary_info` as JSON text."""
    if not isinstance(entry, Mapping):
        return entry
    keys = [key for key in entry if get_field_name(key) == "auxiliary_info" and isinstance(entry[key], str)]
    return {**entry, **{key: parse_json(entry[key], "auxiliary_info") for key in keys}}
