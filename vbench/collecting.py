"""Take planned samples through generation, the static filter and scoring, and keep their records."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vbench.dimensions import BY_PROFILE
from vbench.dimensions.motion import STATIC_FILTER
from vbench.generation.producer import Producer
from vbench.measuring import Footage, Measurer
from vbench.names import LONG_FROM_SECONDS
from vbench.planning import FLICKERING, Plan, fetch_assets
from vbench.protocols.long import LongProtocol
from vbench.protocols.short import Part, ShortProtocol
from vbench.request import Request
from vbench.results.libraries import get_library_versions
from vbench.results.records import STOPPED_EARLY, Measurement, Method, Record, Run
from vbench.scheduling import Team
from vbench.scorers import device_for_rank
from vbench.static_filter import filtered_parts, find_static
from vbench.suite.samples import Sample
from vbench.suite.suites import by_prompt, in_shuffled_order, narrowed


class Collector:
    def __init__(self, request: Request, plan: Plan, team: Team) -> None:
        self._request, self._plan, self._team = request, plan, team
        self._measurer = Measurer(request, team)
        self._records: list[Record] = []
        self.samples: list[Sample] = []  # those that were scored, or should have been
        self._protocol = self._ready(long=(request.mode or "").startswith("long_"))
        self._producer = None
        if plan.recipe:
            video_directory, device = plan.samples[0].path.parent, device_for_rank(request.device)
            self._producer = Producer(plan.recipe, video_directory, request.output_path, device, team)
            if request.mode is None and self._makes_long_videos(self._producer):
                self._protocol = self._ready(long=True)

    def _ready(self, long: bool) -> ShortProtocol:
        """A protocol, with all its files at hand."""
        request, plan = self._request, self._plan
        if long:
            protocol: ShortProtocol = LongProtocol(self._measurer, request, plan.suite.prompts)
        else:
            protocol = ShortProtocol(self._measurer, BY_PROFILE[request.profile])
        needed = protocol.needs([*plan.dimensions, *[STATIC_FILTER] * plan.static_filter])
        self._team.each(lambda: fetch_assets(needed, request.profile, self._team.beat))
        return protocol

    def _makes_long_videos(self, producer: Producer) -> bool:
        """By the first video that can be made, in an order that is the same on any number of ranks."""
        firsts = in_shuffled_order([sample for sample in self._plan.samples if sample.index == 0])
        for start in range(0, len(firsts), producer.groups):
            for part in self._parts(firsts[start : start + producer.groups]):
                if isinstance(part.footage, Footage):
                    return part.footage.seconds >= LONG_FROM_SECONDS
        return False

    def collect(self, samples: list[Sample], last: bool) -> None:
        """`last` says that no more will be generated."""
        plain, candidates = self._split(samples)
        parts = self._parts(plain)
        if candidates:
            parts += filtered_parts(find_static(candidates, self._quota, self._protocol, self._parts), self._protocol)
        if self._producer:
            self._producer.make_room(for_good=last)
        self._records += self._protocol.records(parts)
        self.samples += dict.fromkeys(part.sample for part in parts)

    @property
    def _quota(self) -> int | None:
        return None if self._request.is_custom and not self._producer else self._request.count

    def _split(self, samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
        """Into those that are scored as they are, and the static filter's candidates."""
        filtered = FLICKERING if self._plan.static_filter else None
        return narrowed(samples, lambda _, name: name != filtered), narrowed(samples, lambda _, name: name == filtered)

    def _parts(self, samples: Sequence[Sample]) -> list[Part]:
        failures: dict[Path, str] = self._producer.produce(samples) if self._producer else {}
        return self._protocol.parts(samples, failures)

    def build_run(self) -> Run:
        """Return the run as it would stand if it stopped now."""
        return self._build_run(Measurement.without_value("missing", STOPPED_EARLY))

    def build_expected_run(self) -> Run:
        """Return the run's shape if every video that can be there is: a record without a value for each."""
        return self._build_run(Measurement.without_value("omitted", ""))

    def _build_run(self, placeholder: Measurement) -> Run:
        plan = self._plan
        limit_suffix = f", limit {self._request.limit}" if self._request.limit else ""
        return Run(
            name=plan.name,
            profile=self._request.profile,
            protocol=self._protocol.name,
            suite=f"{plan.suite.name}{limit_suffix}",
            source=plan.source,
            methods={name: self._method(name) for name in plan.dimensions},
            records=self._records + self._build_placeholder_records(placeholder),
            generation=self._producer.report() if self._producer else None,
            suite_label=f"{plan.suite.label}{limit_suffix}" if plan.suite.label else "",
            working_directories=dict.fromkeys(plan.dimensions, str(Path.cwd())),
            libraries=get_library_versions(),
            notes=plan.notes,
        )

    def _build_placeholder_records(self, placeholder: Measurement) -> list[Record]:
        reached = {(record.dimension, record.prompt) for record in self._records}
        plain, candidates = self._split(
            narrowed(self._plan.samples, lambda s, name: (name, s.prompt.text) not in reached)
        )
        numbered = [replace(s, index=i) for group in by_prompt(candidates) for i, s in enumerate(group[: self._quota])]
        return [
            self._protocol.build_record(
                Part(sample, placeholder),
                name,
                Measurement.without_value("missing", sample.absence) if sample.absence else placeholder,
            )
            for sample in plain + numbered
            for name in sample.dimensions
        ]

    def _method(self, name: str) -> Method:
        method = self._protocol.method(name)
        if name == FLICKERING and self._plan.static_filter:
            by = self._measurer.method(self._protocol.dimensions[STATIC_FILTER])
            return Method(method.rule, by.weights, method.options | {"static_filter": by.rule}, by.verified)
        return method
