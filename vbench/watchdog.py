"""End a process that has stopped making progress. A hang in native code cannot be interrupted by an exception."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

EXIT_CODE = 2

_MAX_POLL_SECONDS = 1.0
_NATIVE_DELAY_SECONDS = 2.0  # the thread acts first if it can run
_MESSAGE_SECONDS = 0.5  # between the native message and the native exit
_MAX_TIMER_SECONDS = 2**31 - 1
_SIGEV_THREAD = 2


@contextmanager
def exit_on_stall(timeout: float, get_progress_count: Callable[[], int], message: str) -> Iterator[None]:
    """Within the block, print `message` and exit if `get_progress_count()` is constant for `timeout` seconds."""
    finished = threading.Event()

    def monitor_progress() -> None:
        last_count, deadline = initial_count, time.monotonic() + timeout
        while not finished.wait(min(timeout / 4, _MAX_POLL_SECONDS)):
            with suppress(RuntimeError):  # torch's store raises this once the rank that hosts it has exited
                if (count := get_progress_count()) != last_count:
                    last_count, deadline = count, time.monotonic() + timeout
                    schedule_exit(timeout + _NATIVE_DELAY_SECONDS)
            if time.monotonic() > deadline and not finished.is_set():
                _exit_with_message(message)

    initial_count = get_progress_count()
    with _create_native_exit(message) as schedule_exit:
        schedule_exit(timeout + _NATIVE_DELAY_SECONDS)
        thread = threading.Thread(target=monitor_progress, name="vbench-watchdog", daemon=True)
        try:
            thread.start()
            yield
        finally:
            finished.set()
            if thread.is_alive():
                thread.join()


def _exit_with_message(message: str) -> None:
    """Exit without cleanup, since the hung thread may hold any lock."""
    with suppress(OSError):
        if sys.__stderr__ is not None:  # otherwise descriptor 2 may be some other file
            os.write(2, f"\n{message}\n".encode())
    os._exit(EXIT_CODE)


@contextmanager
def _create_native_exit(message: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that schedules the message and the exit in a number of seconds, replacing the last schedule.

    No Python thread runs while native code holds the GIL, and faulthandler's timeout exits with 1, which means
    "regressed". So on Linux, POSIX timers call libc directly.
    """
    text = ctypes.create_string_buffer(message.replace("%", "%%").encode())
    calls = [("_exit", EXIT_CODE, _MESSAGE_SECONDS)]
    if sys.__stderr__ is not None:
        calls.append(("warnx", ctypes.addressof(text), 0))
    timers: list[tuple[_NativeTimer, float]] = []

    def schedule_exit(seconds: float) -> None:
        for timer, delay in timers:
            timer.schedule(seconds + delay)

    with ExitStack() as stack:
        if sys.platform == "linux":
            for function_name, argument, delay in calls:
                with suppress(OSError):  # a sandbox may allow no timers; the thread still works
                    timer = _NativeTimer(function_name, argument)
                    stack.callback(timer.delete)
                    timers.append((timer, delay))
        yield schedule_exit


class _SignalEvent(ctypes.Structure):
    """Linux's `struct sigevent`, padded to at least its 64 bytes."""

    _fields_ = (
        ("argument", ctypes.c_void_p),
        ("signal_number", ctypes.c_int),
        ("notification", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("thread_attributes", ctypes.c_void_p),
        ("padding", ctypes.c_byte * 48),
    )


class _NativeTimer:
    """A POSIX timer that calls a libc function with one argument, on a thread that needs no GIL."""

    def __init__(self, function_name: str, argument: int) -> None:
        function = ctypes.cast(getattr(_load_library(None), function_name), ctypes.c_void_p)
        event = _SignalEvent(argument=argument, notification=_SIGEV_THREAD, function=function)
        self._library = _load_library(None if hasattr(_load_library(None), "timer_create") else "librt.so.1")
        self._timer_id = ctypes.c_void_p()
        if self._library.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(self._timer_id)):
            raise OSError("timer_create failed")

    def schedule(self, seconds: float) -> None:
        """Fire once, `seconds` from now."""
        whole_seconds, fraction = divmod(min(seconds, _MAX_TIMER_SECONDS), 1)
        itimerspec = (ctypes.c_long * 4)(0, 0, int(whole_seconds), int(fraction * 1e9))
        self._library.timer_settime(self._timer_id, 0, itimerspec, None)

    def delete(self) -> None:
        """Cancel the timer and free it."""
        self._library.timer_delete(self._timer_id)


@cache
def _load_library(name: str | None) -> ctypes.CDLL:
    """Load a shared library. None stands for those that are loaded already, which include libc."""
    return ctypes.CDLL(name)
