"""Find each prompt's first static videos, looking at, and generating, no more than it takes."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from vbench.dimensions.motion import STATIC_FILTER
from vbench.protocols.short import Part, ShortProtocol
from vbench.results.records import Measurement
from vbench.suite.samples import Sample
from vbench.suite.suites import by_prompt


@dataclass
class Search:
    """One prompt's."""

    quota: int
    candidates: list[Sample]
    opened: int = 0
    waiting: list[Part] = field(default_factory=list)
    static: list[Part] = field(default_factory=list)
    moving: list[Part] = field(default_factory=list)
    broken: list[Part] = field(default_factory=list)  # with the reason in place of the footage

    @property
    def lacking(self) -> int:
        return self.quota - len(self.static)


def find_static(
    candidates: Sequence[Sample],
    quota: int | None,
    protocol: ShortProtocol,
    open_parts: Callable[[list[Sample]], list[Part]],
) -> list[Search]:
    """With no quota, every candidate is tried."""
    searches = {group[0].prompt.text: Search(quota or sys.maxsize, group) for group in by_prompt(candidates)}
    while active := [s for s in searches.values() if s.lacking and (s.waiting or s.opened < len(s.candidates))]:
        fresh = []
        for search in active:
            if not search.waiting:
                fresh += (more := search.candidates[search.opened :][: protocol.videos_to_try(search.lacking)])
                search.opened += len(more)
        for part in protocol.checked(open_parts(fresh)):
            searches[part.sample.prompt.text].waiting.append(part)
        trying = [part for search in active for part in search.waiting[: search.lacking]]
        verdicts = protocol.measure([(part, protocol.dimensions[STATIC_FILTER]) for part in trying], "Static filter")
        for part, verdict in zip(trying, verdicts, strict=True):
            search = searches[part.sample.prompt.text]
            search.waiting.pop(0)
            if verdict.value is None:
                search.broken.append(replace(part, footage=verdict))
            else:
                (search.static if verdict.value else search.moving).append(part)
    return list(searches.values())


def filtered_parts(searches: Sequence[Search], protocol: ShortProtocol) -> list[Part]:
    """The static parts, and then a stand-in for each that a prompt is short of."""
    parts = []
    for search in searches:
        not_static = Measurement.without_value("omitted", "too few videos passed the static filter")
        short_of = [
            replace(part, footage=not_static) for part in search.moving[: max(0, search.lacking - len(search.broken))]
        ]
        parts += protocol.after_filter([*search.static, *short_of, *search.broken])
    return parts
