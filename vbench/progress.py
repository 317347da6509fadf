"""Progress bars that suit a terminal, a job's log and a closed stderr."""

import sys
import threading

from tqdm import tqdm

_TERMINAL_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 30  # a job's log needs few lines


class ProgressBar(tqdm):
    """A tqdm with a thread lock. Its default lock is a named semaphore, which leaks if the process is killed."""


ProgressBar.set_lock(threading.RLock())


def create_progress_bar(
    label: str, total: int | None, unit: str, unit_scale: bool = False, hidden: bool = False
) -> ProgressBar:
    """Return a bar on stderr, which is disabled if `hidden` or if stderr is closed."""
    is_open = sys.stderr is not None and not getattr(sys.stderr, "closed", False)
    is_terminal = is_open and sys.stderr.isatty()
    return ProgressBar(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=unit_scale,
        disable=hidden or not is_open,
        mininterval=_TERMINAL_INTERVAL_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS,
    )
