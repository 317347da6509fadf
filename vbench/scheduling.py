"""Share work among ranks so that none sits idle, none waits for ever, and an error reaches all."""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Protocol

from vbench import distributed
from vbench.errors import VBenchError, reason_for
from vbench.group import Group
from vbench.lanes import in_lanes
from vbench.progress import create_progress_bar
from vbench.watchdog import exit_on_stall

STALL_TIMEOUT = 3600.0
# A hung rank exits this much later than the ranks that wait for it, since it may host the store that they poll.
_EXIT_DELAY_SECONDS = 3.0


class Counters(Protocol):
    def add(self, key: str, value: int, /) -> int: ...


class LocalCounters:
    """What the rendezvous store is to ranks, for the threads of one process."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, key: str, value: int, /) -> int:
        with self._lock:
            self._counts[key] += value
            return self._counts[key]


def claim(count: int, worker: int, workers: int, counters: Counters, prefix: str = "") -> Iterator[int]:
    """Yield the positions below `count` that this worker wins: from its own share first, then from the others'."""
    for offset in range(workers):
        owner = (worker + offset) % workers
        share = distributed.distribute_list_to_rank(range(count), owner, workers)
        while (taken := counters.add(f"{prefix}/claimed/{owner}", 1)) <= len(share):
            yield share[taken - 1]


class Team:
    """The ranks of one run. Every rank calls the same methods in the same order."""

    def __init__(self, stall_timeout: float = STALL_TIMEOUT) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self._counters: Counters = distributed.get_store() if self.size > 1 else LocalCounters()
        # The store outlives a run, and a restart too.
        self._run = distributed.broadcast(uuid.uuid4().hex)
        self._steps = 0
        self.stall_timeout = stall_timeout

    def beat(self) -> None:
        """Report progress, which restarts the stall timeout on every rank."""
        self._counters.add(f"{self._run}/beats", 1)

    def each[R](self, work: Callable[[], R]) -> list[R]:
        """Run `work` on every rank, and return all the results."""
        return self._gather(self._next_step(), lambda: [work()])

    def first[R](self, work: Callable[[], R]) -> R:
        """Run `work` on rank 0, and return its result on every rank."""
        result: list[R] = []
        self.each(lambda: result.append(work()) if self.rank == 0 else None)
        return distributed.broadcast(result)[0]

    def map[T, R](
        self, work: Callable[[T], R], items: Sequence[T], label: str = "", group: Group | None = None
    ) -> list[R]:
        """Run `work` once for each item, on whichever rank is free. Results keep the items' order.

        With a `group`, all its ranks work on the item that its first rank claims, and that rank's result counts.
        """
        return self.share([work], items, [[index] for index in range(len(items))], label, group)

    def share[T, R](
        self,
        lanes: Sequence[Callable[[T], R]],
        items: Sequence[T],
        stretches: Sequence[Sequence[int]],
        label: str = "",
        group: Group | None = None,
    ) -> list[R]:
        """Like `map`, but whichever lane of any rank is free claims the next stretch of positions in `items`."""
        group = group or Group()
        step = self._next_step()
        hidden = bool(self.rank) or not (label and items)
        with create_progress_bar(label, len(items), unit="video", hidden=hidden) as bar:

            def show(finished: int = 0) -> None:
                bar.update(self._counters.add(f"{step}/done", finished) - bar.n)

            def unless_failing(numbers: Iterable[int]) -> Iterator[int]:
                return takewhile(lambda _: not self._counters.add(f"{step}/errors", 0), numbers)

            def take_part() -> list[tuple[int, R]]:
                worker, workers = self.rank // group.size, self.size // group.size
                claims = unless_failing(claim(len(stretches), worker, workers, self._counters, step))
                won = (stretches[at] for at in iter(lambda: group.first(lambda: next(claims, None)), None))
                stoppable = (chain([first], unless_failing(rest)) for first, *rest in won)
                done = []
                for index, result in in_lanes(lanes, items, stoppable):
                    if group.rank == 0:
                        done.append((index, result))
                        self.beat()
                        show(1)
                return done

            results = dict(self._gather(step, take_part, show))
            show()
        return [results[index] for index in range(len(items))]

    def _next_step(self) -> str:
        self._steps += 1
        return f"{self._run}/{self._steps}"

    def _gather[R](self, step: str, work: Callable[[], list[R]], on_wait: Callable[[], None] = lambda: None) -> list[R]:
        if self.size == 1:
            return self._run_with_watchdog(work)
        results: list[R] = []
        problem = None
        try:
            results = self._run_with_watchdog(work)
        except (VBenchError, OSError) as error:
            problem = error if isinstance(error, VBenchError) else VBenchError(reason_for(error))
            self._counters.add(f"{step}/errors", 1)
        self._wait_for_all(step, on_wait)
        for raised in distributed.all_gather(problem):
            if raised:
                raise raised
        return distributed.gather_list_of_dict(results)

    def _run_with_watchdog[R](self, work: Callable[[], R]) -> R:
        """Run `work`, and end the process if no rank reports progress for `stall_timeout` seconds meanwhile."""
        timeout = self.stall_timeout + (_EXIT_DELAY_SECONDS if self.size > 1 else 0)
        message = f"vbench: {self._format_stall_message([self.rank])}"
        with exit_on_stall(timeout, self._get_heartbeat_count, message):
            return work()

    def _get_heartbeat_count(self) -> int:
        return self._counters.add(f"{self._run}/beats", 0)

    def _format_stall_message(self, ranks: Iterable[int]) -> str:
        return (
            f"Rank {', '.join(map(str, ranks))} made no progress for {self.stall_timeout:g} s. "
            "Run the command again to resume, with a larger --stall_timeout if one step, "
            "such as loading a model or generating a video, takes longer than that."
        )

    def _wait_for_all(self, step: str, on_wait: Callable[[], None]) -> None:
        """Wait on the store: a collective's time-out cannot tell a slow rank from a hung one."""
        count = self._counters.add
        count(f"{step}/arrived/{self.rank}", 1)
        count(f"{step}/arrived", 1)
        beats, since, pause = -1, time.monotonic(), 0.001
        while count(f"{step}/arrived", 0) < self.size:
            if (latest := self._get_heartbeat_count()) != beats:
                beats, since = latest, time.monotonic()
                on_wait()
            elif time.monotonic() - since > self.stall_timeout:
                hung = [rank for rank in range(self.size) if not count(f"{step}/arrived/{rank}", 0)]
                raise TimeoutError(self._format_stall_message(hung))
            time.sleep(pause)
            pause = min(2 * pause, 0.1)
