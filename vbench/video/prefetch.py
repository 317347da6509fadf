"""Decode ahead of the models, in bounded memory."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

_END = object()


@contextmanager
def prefetched[T](items: Generator[T, None, None], depth: int) -> Iterator[Iterator[T]]:
    """Run `items` on another thread, at most `depth` items ahead. Its errors are raised here."""
    ready: queue.Queue[Any] = queue.Queue(depth)
    abandoned = threading.Event()
    errors: list[BaseException] = []

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    if abandoned.is_set():
                        break
                    ready.put(item)
        except BaseException as error:
            errors.append(error)
        if not abandoned.is_set():
            ready.put(_END)

    def consume() -> Iterator[T]:
        while (item := ready.get()) is not _END:
            yield item
        if errors:
            raise errors[0]

    thread = threading.Thread(target=produce, name="vbench-decode", daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        abandoned.set()
        while not ready.empty():  # frees a producer that waits for room
            ready.get()
        thread.join()
