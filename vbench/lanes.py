"""Several items in hand at once in one process, each lane on a stretch of items that belong together."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from itertools import chain, islice

_SMALLEST_PIECE = 1 / 4  # of a stream, unless that would leave lanes idle

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def in_lanes[T, R](
    lanes: Sequence[Callable[[T], R]], items: Sequence[T], stretches: Iterator[Iterable[int]]
) -> Iterator[tuple[int, R]]:
    """Each position in `items` with its result, as they finish. A lane ends one stretch before it draws the next."""
    if len(lanes) == 1:
        yield from ((index, lanes[0](items[index])) for index in chain.from_iterable(stretches))
        return
    feeds = [chain.from_iterable(stretches) for _ in lanes]
    running: dict[Future[R], tuple[int, int]] = {}
    abandoned = threading.Event()

    def advance(lane: int) -> None:
        for index in islice(feeds[lane], 1):
            running[threads.submit(lanes[lane], items[index])] = lane, index

    with ThreadPoolExecutor(len(lanes), "vbench-lane", _abandoned.set, (abandoned,)) as threads:
        try:
            for lane in range(len(lanes)):
                advance(lane)
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    lane, index = running.pop(future)
                    yield index, future.result()
                    advance(lane)
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """Long work calls this now and then, so that Ctrl-C or another lane's error need not wait for it."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


def plan_stretches(streams: Sequence[Hashable], costs: Sequence[float], lanes: int) -> list[list[int]]:
    """The items' positions, by stream, costliest first.

    A lane that enters a stream half-way must first read up to there. So a stream is cut only where it outweighs one
    lane's share of the work that is left, as in guided self-scheduling.
    """
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, stream in enumerate(streams):
        members[stream].append(index)
    weighed = [(sum(costs[index] for index in indices), indices) for indices in members.values()]
    total = left = sum(costs)
    stretches: list[list[int]] = []
    for weight, indices in sorted(weighed, key=lambda each: -each[0]):
        room = 0.0
        for index in indices:
            if room <= 0:
                stretches.append([])
                room = max(left / lanes, min(total / lanes, _SMALLEST_PIECE * weight))
            stretches[-1].append(index)
            room -= costs[index]
            left -= costs[index]
    return stretches
