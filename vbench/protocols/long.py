"""VBench-Long's protocol, as a layer over the same dimensions: cut into clips, score each, combine."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from vbench.dimensions import ACROSS_CLIPS, BY_PROFILE
from vbench.dimensions.across_clips import SURVEY, fused
from vbench.dimensions.base import Dimension
from vbench.measuring import Footage, Measurer
from vbench.protocols import scenes
from vbench.protocols.clip_footage import Clips
from vbench.protocols.clip_lengths import CUSTOM_SECONDS, read_clip_lengths, seconds_by_prompt
from vbench.protocols.short import Part, ShortProtocol
from vbench.request import Request
from vbench.results.records import Measurement, Method, Record
from vbench.suite.samples import Prompt, Sample
from vbench.video.clips import Span, cut


class LongProtocol(ShortProtocol):
    name = "long"

    def __init__(self, measurer: Measurer, request: Request, prompts: Sequence[Prompt]) -> None:
        super().__init__(measurer, BY_PROFILE[request.profile])
        self._request, self._across = request, ACROSS_CLIPS[request.profile]
        lengths = read_clip_lengths(request.clip_lengths)
        self._seconds = {} if request.is_custom else seconds_by_prompt(prompts, lengths)
        if request.split_scenes:
            scenes.scenedetect()

    def needs(self, names: Sequence[str]) -> list[Dimension]:
        return [*super().needs(names), *(self._across[name] for name in names if name in self._across)]

    def method(self, name: str) -> Method:
        parts = [self.measurer.method(dimension) for dimension in self.needs([name])]
        options = {"clip_lengths": self._request.clip_lengths, "split_scenes": self._request.split_scenes}
        weights = {asset: digest for part in parts for asset, digest in part.weights.items()}
        return Method(parts[0].rule, weights, parts[0].options | options, all(part.verified for part in parts))

    def parts(self, samples: Sequence[Sample], failures: dict[Path, str]) -> list[Part]:
        """Cut by the number of frames that each file lists, which is nearly always right and spares a decode."""
        videos = super().parts(samples, failures)
        if not self._request.split_scenes:
            return [clip for video in videos for clip in self._clips(video, [])]
        videos = self._surveyed(videos)
        counts = {each.sample.path: each.footage.info.frames for each in videos if isinstance(each.footage, Footage)}
        found = self.measurer.team.map(lambda path: scenes.find_scenes(path, counts[path]), [*counts], "Finding scenes")
        scenes_of = dict(zip(counts, found, strict=True))
        return [clip for video in videos for clip in self._clips(video, scenes_of.get(video.sample.path, []))]

    def checked(self, parts: Sequence[Part], doubted: Container[Path] | None = None) -> list[Part]:
        """A video that is damaged, or lists a wrong number of frames, has its clips replaced."""
        grouped = [(video, list(clips)) for video, clips in groupby(parts, _whole)]
        videos = [video for video, _ in grouped if doubted is None or video.sample.path in doubted]
        wrong = {real.sample: real for real, video in zip(self._surveyed(videos), videos, strict=True) if real != video}
        checked: list[Part] = []
        for video, clips in grouped:
            checked += self._clips(wrong[video.sample], []) if video.sample in wrong else clips
        return checked

    def _surveyed(self, videos: Sequence[Part]) -> list[Part]:
        """Each with the number of frames that it decodes to, or else the reason that it does not."""
        surveys = self.measure([(video, SURVEY) for video in videos], "Reading")
        return [
            replace(video, footage=replace(whole, info=replace(whole.info, frames=int(survey.value))))
            if isinstance(whole := video.footage, Footage) and survey.value
            else replace(video, footage=survey)
            for video, survey in zip(videos, surveys, strict=True)
        ]

    def _clips(self, video: Part, found: list[Span]) -> Iterator[Part]:
        sample, whole = video.sample, video.footage
        if not isinstance(whole, Footage):
            yield video
            return
        fps = max(1, int(whole.info.fps))
        length = max(1, int(fps * self._seconds.get(sample.prompt.text, CUSTOM_SECONDS)))
        for number, scene in enumerate(found or [None]):
            total = scene[1] - scene[0] if scene else whole.info.frames
            for index, span in enumerate(cut(total, length)):
                info = replace(whole.info, frames=span[1] - span[0], fps=fps)
                clip = Clips(
                    whole.path, whole.content, info, whole, scene, (span,), self._request.profile == "official"
                )
                label = (f"-Scene-{number}" if scene else "") + ("_full" if total < length else f"_{index:03d}")
                yield Part(sample, clip, label)

    def records(self, parts: Sequence[Part]) -> list[Record]:
        records = self._records(parts)
        checked = self.checked(parts, {Path(record.video) for record in records if record.status == "failed"})
        return records if checked == list(parts) else self._records(checked)

    def _records(self, parts: Sequence[Part]) -> list[Record]:
        across = self._across_clips(parts)
        across_tasks = [(part, self._across[name]) for (_, _, name), part in across.items()]
        clip_records, across_measurements = self._score_parts(parts, across_tasks)
        between = dict(zip(across, across_measurements, strict=True))
        records = []
        for part, record in clip_records:
            name = record.dimension
            if name in self._across and isinstance(part.footage, Clips) and record.value is not None:
                fusion = fused(record.value, between.get((part.sample, part.footage.scene, name)), self._across[name])
                record = replace(record, **vars(fusion))
            records.append(replace(record, weight=part.weight if record.value is not None else 0))
        return _failing_together(records)

    def _across_clips(self, parts: Sequence[Part]) -> dict[tuple[Sample, Span | None, str], Part]:
        """For each video or scene with several clips, their first frames as one more video."""
        groups = defaultdict(list)
        for part in parts:
            if isinstance(part.footage, Clips):
                groups[part.sample, part.footage.scene].append(part.footage)
        across: dict[tuple[Sample, Span | None, str], Part] = {}
        for (sample, scene), clips in groups.items():
            if len(clips) > 1:
                spans = tuple(clip.spans[0] for clip in clips)
                firsts = Part(sample, replace(clips[0], info=replace(clips[0].info, frames=len(clips)), spans=spans))
                across |= {(sample, scene, name): firsts for name in sample.dimensions if name in self._across}
        return across

    def videos_to_try(self, lacking: int) -> int:
        return 1

    def after_filter(self, kept: list[Part]) -> list[Part]:
        """Static clips are averaged within their video first. The videos are numbered from 0, to pair in a gate."""
        static = Counter(part.sample for part in kept if isinstance(part.footage, Footage))
        numbers = {sample: index for index, sample in enumerate(dict.fromkeys(part.sample for part in kept))}
        return [
            replace(p, sample=replace(p.sample, index=numbers[p.sample]), weight=1 / max(1, static[p.sample]))
            for p in kept
        ]


def _whole(part: Part) -> Part:
    return Part(part.sample, part.footage.whole) if isinstance(part.footage, Clips) else part


def _failing_together(records: list[Record]) -> list[Record]:
    """A video is never scored on only some of its clips."""
    failed = {(each.video, each.dimension): each.reason for each in reversed(records) if each.status == "failed"}
    return [
        replace(record, **vars(Measurement.without_value("failed", failed[key])))
        if (key := (record.video, record.dimension)) in failed
        else record
        for record in records
    ]
