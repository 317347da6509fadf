"""Errors whose message is written for users. The command line prints them without a traceback."""

from vbench.redaction import redact_text


class VBenchError(Exception):
    pass


class InputError(VBenchError, ValueError):
    """The flags, files or assets cannot be used, so the run stops."""


class VideoError(VBenchError):
    """One video cannot be made, read or scored. A run records the reason and goes on."""


def reason_for(error: BaseException) -> str:
    """Return an error as text that may be stored and shown."""
    return redact_text(str(error) if isinstance(error, VBenchError) else f"{type(error).__name__}: {error}")
