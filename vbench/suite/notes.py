"""Wording for notes and refusals that quote a user's input."""

import reprlib
from collections.abc import Collection
from typing import Any

_QUOTER = reprlib.Repr(maxlevel=1, maxstring=80, maxother=80, maxdict=3, maxlist=6)


def quote(value: Any) -> str:
    """Return `repr(value)`, shortened to fit in a one-line message."""
    return _QUOTER.repr(value)


def format_note(description: str, examples: Collection[str]) -> list[str]:
    """Return one note that counts `examples` and names the first, or no note if there are none."""
    if not examples:
        return []
    return [f"{description}: {len(examples)}, such as {next(iter(examples))!r}."]
