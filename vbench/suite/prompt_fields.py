"""The fields of a prompt file's entry: their spellings, and the Prompt that they make."""

import difflib
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from vbench.errors import InputError
from vbench.names import DIMENSIONS, parse_dimensions
from vbench.suite.folders import remove_video_suffix
from vbench.suite.notes import quote
from vbench.suite.samples import Prompt, tidy
from vbench.tabular import column_key

# If an entry has several spellings of a field, the first listed here wins, or else the first in the entry.
_FIELDS = {
    "prompt": ("prompt", "prompt_en", "prompts", "caption", "text"),
    "video": ("video", "video_path", "video_name", "file", "filename", "file_name", "path"),
    "image": ("image", "image_path"),
    "output": ("output",),
    "identifier": ("video_id", "id", "prompt_id", "idx", "prompt_idx", "index", "prompt_index", "uid", "sample_id"),
    "rewritten": ("rewritten", "rewrite", "rewritten_prompt"),
    "dimension": ("dimension", "dimensions"),
    "auxiliary_info": ("auxiliary_info",),
}
_FIELD_OF = {spelling: name for name, spellings in _FIELDS.items() for spelling in spellings}

# An entry without one of those spellings may have one field with these words, such as video_prompt or media_path.
_PROMPT_WORDS = frozenset({"prompt", "caption", "captions", "cap", "description"})
_NOT_PROMPT_WORDS = frozenset({"negative", "neg", "id", "idx", "index", "file", "path", "type", "length", "embed"})
_MEDIA_FIELDS = ("video_file", "media_path", "media", "file_path", "filepath", "video_filename", "videos", "clip")
_CONDITION_WORDS = frozenset(
    {"ref", "reference", "control", "cond", "condition", "conditioning", "source", "src", "input", "gt", "mask", "pose"}
)
_TYPO_SIMILARITY = 0.88


@lru_cache(maxsize=1024)
def get_field_name(key: Any) -> str | None:
    """Return the field that `key` is a listed spelling of."""
    return _FIELD_OF.get(column_key(str(key)))


@lru_cache(maxsize=1024)
def is_prompt_key(key: Any) -> bool:
    """Return whether a field or column called `key` may hold a prompt."""
    words = column_key(str(key)).split("_")
    is_prompt_like = len(words) <= 3 and not _PROMPT_WORDS.isdisjoint(words) and _NOT_PROMPT_WORDS.isdisjoint(words)
    return get_field_name(key) == "prompt" or (is_prompt_like and get_field_name(key) is None)


def is_known_key(key: Any) -> bool:
    """Return whether `key` is a spelling of any field."""
    return get_field_name(key) is not None or column_key(str(key)) in _MEDIA_FIELDS


def has_listed_prompt_key(entry: Any) -> bool:
    """Return whether `entry` has a field with a listed spelling of `prompt`."""
    return isinstance(entry, Mapping) and any(get_field_name(key) == "prompt" for key in entry)


def get_fields(entry: Any, listed_keys_only: bool = False) -> dict[str, Any]:
    """Return the known fields of `entry` under their standard names. Anything but a mapping is the prompt itself."""
    if not isinstance(entry, Mapping):
        return {"prompt": entry}
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        name = get_field_name(key)
        if name and value is not None and (name not in fields or column_key(str(key)) == _FIELDS[name][0]):
            fields[name] = value
    if "prompt" not in fields:
        keys = [key for key in entry if is_prompt_key(key) and entry[key] is not None]
        if listed_keys_only or len(keys) != 1:
            filled_keys = [key for key, value in entry.items() if value is not None]
            spellings = ", ".join(_FIELDS["prompt"])
            raise ValueError(f"expected a prompt in one of the fields {spellings}; found {quote(filled_keys)}.")
        fields["prompt"] = entry[keys[0]]
    return fields


def build_prompt(entry: Any, listed_keys_only: bool, unknown_dimensions: dict[str, None]) -> Prompt:
    """Return the Prompt of `entry`, and add the dimensions that it lists and we lack to `unknown_dimensions`."""
    fields = get_fields(entry, listed_keys_only)
    text = fields["prompt"]
    if isinstance(text, list) and len(text) == 1:  # datasets keep captions in a list
        text = text[0]
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"expected a prompt, got {quote(text)}.")
    text.encode()  # refuses the lone surrogates that JSON can spell
    targets = fields.get("auxiliary_info", {})
    if not isinstance(targets, Mapping):
        raise ValueError(f"auxiliary_info must be a JSON object, got {quote(targets)}.")
    listed = fields.get("dimension", "all")
    if not isinstance(listed, str | list | tuple):
        raise ValueError(f"dimension must be a list of names, got {quote(listed)}.")
    dimensions, unknown = _parse_listed_dimensions(listed if isinstance(listed, str) else ",".join(map(str, listed)))
    unknown_dimensions.update(dict.fromkeys(unknown))
    video, image, output, identifier = (
        str(fields[name]).strip() if name in fields else None for name in ("video", "image", "output", "identifier")
    )
    identifier = identifier and re.sub(
        r"^([0-9]+)\.0+$", r"\1", identifier
    )  # pandas saves a column with gaps as floats
    media_path = _find_media_path(entry) if isinstance(entry, Mapping) else None
    if not identifier and (video_name := video or media_path):
        identifier = remove_video_suffix(PureWindowsPath(video_name).name)
    return Prompt(
        tidy(text), dimensions, dict(targets), video, image, output, identifier=identifier, media_path=media_path
    )


def _find_media_path(entry: Mapping[Any, Any]) -> str | None:
    """Return the field that names a video under a dataset's own spelling, if there is exactly one."""
    others = {
        column_key(str(key)): value.strip()
        for key, value in entry.items()
        if isinstance(value, str) and get_field_name(key) is None and not is_prompt_key(key)
    }
    if listed := [others[key] for key in _MEDIA_FIELDS if key in others]:
        return listed[0]
    paths = [
        value
        for key, value in others.items()
        if remove_video_suffix(value) != value
        and not value.lower().endswith((".png", ".webp"))
        and _CONDITION_WORDS.isdisjoint(key.split("_"))
    ]
    return paths[0] if len(paths) == 1 else None


@lru_cache(maxsize=1024)
def _parse_listed_dimensions(text: str) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """Return the known dimensions, or None for all, and the unknown names. A misspelled dimension is an error."""
    known, unknown = [], []
    for item in re.findall(r"""[^,;|\[\]'"]+""", text):
        # "Dynamic Spatial Relationship" is one name, and "i2v_subject scene" is two.
        for name in item.split() if "_" in item and not _is_known_dimension(item) else [item.strip()]:
            if _is_known_dimension(name):
                known.append(name)
            elif name:
                unknown.append(name)
    dimensions = parse_dimensions(known) if known else ()
    for name in unknown:
        key = column_key(name)
        for similar in difflib.get_close_matches(key, DIMENSIONS, n=1, cutoff=_TYPO_SIMILARITY):
            if dimensions is not None and similar not in dimensions and f"_{similar}_" not in f"_{key}_":
                raise ValueError(f"Unknown dimension {quote(name)}. Did you mean {similar}?")
    return dimensions, tuple(unknown)


def _is_known_dimension(name: str) -> bool:
    try:
        parse_dimensions(name)
    except InputError:
        return False
    return True
