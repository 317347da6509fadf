"""Render HTML pages, and recognise them later. Each is one file that works offline, with all text escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from vbench.results.tables import shown

# Every release's page.html has had these lines.
_PAGE_SIGNATURE = b'<link rel="icon" href="data:,">\n<style>\n  body { font: 15px/1.45 system-ui'
_VERDICT_SIGNATURE = b'<p class="verdict '
_HEAD_BYTES = 1 << 16


def render_page(template: str, **values: Any) -> str:
    """Fill one of the files in templates/."""
    environment = Environment(
        loader=PackageLoader("vbench.results"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["shown"] = shown
    return environment.get_template(template).render(**values)


def is_own_page(path: Path) -> bool:
    """Return whether this program wrote the file, and so may replace it."""
    return _PAGE_SIGNATURE in _read_head(path)


def shows_verdict(path: Path) -> bool:
    """Return whether the file is a page of ours with a verdict, or with the notice of an unfinished gate."""
    return path.is_file() and _VERDICT_SIGNATURE in _read_head(path)


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).replace(b"\r\n", b"\n")
