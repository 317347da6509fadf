"""How the process may end early: on SIGTERM, which schedulers and torchrun send, or from the user's code."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

_exit_immediately = os._exit


class _Terminated(KeyboardInterrupt):
    pass


def set_forced_exit_code(code: int) -> None:
    """Make `os._exit(0)` end this process with `code`. Generators call it to get past threads that never end."""
    process_id = os.getpid()

    def exit_with_code(status: int) -> NoReturn:
        _exit_immediately(status or code if os.getpid() == process_id else status)

    os._exit = exit_with_code


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """On SIGTERM, unwind the block so that partial files are removed, and then end by that signal."""
    if threading.current_thread() is not threading.main_thread():  # only that thread can handle signals
        yield
        return
    process_id = os.getpid()

    def handle_signal(*_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != process_id:  # a generator's forked worker
            signal.raise_signal(signal.SIGTERM)
        raise _Terminated

    previous_handler = signal.signal(signal.SIGTERM, handle_signal)
    try:
        yield
    except _Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
