"""Print on rank 0, with users' text kept as text, and without failing a run whose reader has gone."""

import os
import sys
from typing import TextIO

from vbench import distributed
from vbench.redaction import redact_text


def print_output(text: str = "") -> None:
    """Print to standard output."""
    if distributed.get_rank() == 0:
        _print_lines(text, sys.stdout)


def print_error(text: str) -> None:
    """Print to standard error, on any rank, with secrets hashed."""
    _print_lines(redact_text(text), sys.stderr)


def _print_lines(text: str, stream: TextIO | None) -> None:
    if stream is None:
        return
    printable = "".join(char if char.isprintable() or char == "\n" else " " for char in text)
    try:
        print(printable, file=stream, flush=True)
    except OSError:
        # Python flushes the stream again at exit, and would turn the verdict's exit code into 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
