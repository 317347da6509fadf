"""Read ready rewrites of prompts: pairs, a copy of the suite with one more field, or one line for each prompt."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vbench.errors import InputError
from vbench.suite.notes import format_note, quote
from vbench.suite.prompt_fields import get_field_name, get_fields, is_prompt_key
from vbench.suite.prompt_formats import KEYED, read_document
from vbench.suite.samples import Prompt, tidy


@dataclass(frozen=True)
class Rewrites:
    """The content of a rewrite file."""

    texts: dict[str, str]  # by the original prompt
    is_positional: bool  # paired by row, so `texts` also depends on the order of the prompts
    notes: list[str]


def read_rewrites(path: Path, prompts: Sequence[Prompt] = ()) -> Rewrites:
    """Read the file at `path`. If it holds only the rewrites, row N rewrites `prompts[N]`."""
    document = read_document(path)
    if not document.entries:
        raise InputError(f"{path} holds no prompts.")
    entries = [entry for _, entry in document.entries]
    is_positional = all(isinstance(entry, str) for entry in entries)
    if is_positional and len(entries) != len(prompts):
        raise InputError(
            f"{path} has {len(entries)} rewrites for {len(prompts)} prompts. "
            'Give one for each prompt, in order, or pair them in the fields "prompt" and "rewritten".'
        )
    extra_key = None if is_positional else _find_rewrite_key(entries)
    texts: dict[str, str] = {}
    repeated = []
    for row, (location, entry) in enumerate(document.entries):
        try:
            original, rewrite = (prompts[row].text, entry) if is_positional else _get_pair(entry, extra_key)
            if texts.setdefault(tidy(original), tidy(rewrite)) != tidy(rewrite):
                # A suite may list a prompt twice, and its samples are generated once.
                if not is_positional and "dimension" not in get_fields(entry):
                    raise ValueError(f"{quote(original)} has two different rewrites.")
                repeated.append(original)
        except ValueError as error:
            raise InputError(f"{path}, {location}: {error}") from None
    notes = [*document.notes, *format_note("Prompts that are listed twice and take their first rewrite", repeated)]
    if is_positional:
        notes.append(f"Row N of {path.name} was taken for the rewrite of prompt N.")
    elif extra_key is not None:
        notes.append(f"The rewrites are the field {extra_key!r} of {path.name}.")
    return Rewrites(texts, is_positional, notes)


def _find_rewrite_key(entries: list[Any]) -> Any:
    """Return the one unlisted field that holds the rewrites: it is named like a prompt, or is longer than them."""
    lengths: Counter[Any] = Counter()
    for entry in entries:
        if isinstance(entry, Mapping):
            lengths.update({key: len(value) for key, value in entry.items() if isinstance(value, str)})
    if any(get_field_name(key) == "rewritten" for key in lengths):
        return None
    prompt_length = max((lengths[key] for key in lengths if get_field_name(key) == "prompt"), default=0)
    extra_keys = [key for key in lengths if get_field_name(key) is None and "neg" not in str(key).lower()]
    longer_keys = [key for key in extra_keys if lengths[key] > prompt_length]
    named_keys = [key for key in extra_keys if is_prompt_key(key) and "orig" not in str(key).lower()]
    candidates = named_keys or [key for key in longer_keys if not str(key).lower().endswith(("path", "file", "url"))]
    return candidates[0] if len(candidates) == 1 else None


def _get_pair(entry: Any, extra_key: Any) -> tuple[str, str]:
    fields = get_fields(entry)
    if not isinstance(entry, Mapping):
        original, rewrite = entry, None
    elif KEYED in entry:  # in {"prompt": "rewrite"}, the key stands where a video's name would
        original, rewrite = fields["video"], fields["prompt"]
    else:
        original, rewrite = fields["prompt"], fields.get("rewritten", entry.get(extra_key))
    if not isinstance(original, str) or not isinstance(rewrite, str) or not rewrite.strip():
        found = quote(list(entry) if isinstance(entry, Mapping) else entry)
        raise ValueError(f'expected a "prompt" and its "rewritten" text; found {found}.')
    return original, rewrite
