"""VBench's own protocol: a video is scored whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vbench import files
from vbench.dimensions.base import Dimension
from vbench.dimensions.frame_summary import FRAME_SUMMARY
from vbench.errors import VideoError
from vbench.measuring import Footage, Measurer
from vbench.results.records import Measurement, Method, Record, VideoFormat
from vbench.scorer import Question
from vbench.suite.samples import Sample
from vbench.video.source import VideoInfo


@dataclass(frozen=True)
class Part:
    """What a dimension scores: a sample's video or a clip of it, or else the reason that there is none."""

    sample: Sample
    footage: Footage | Measurement
    clip: str = ""
    weight: float = 1  # of a clip

    def record(self, dimension: str, measurement: Measurement, target_hash: str | None) -> Record:
        footage = self.footage if isinstance(self.footage, Footage) else None
        return Record(
            **vars(measurement),
            dimension=dimension,
            prompt=self.sample.prompt.text,
            index=self.sample.index,
            video=str(self.sample.path),
            content=footage.content if footage else "",
            seconds=footage.seconds if footage else 0,
            clip=self.clip,
            input_hashes=self.sample.input_hashes,
            target_hash=target_hash,
            video_format=_get_video_format(footage.source.info) if footage else None,
        )


def _get_video_format(info: VideoInfo) -> VideoFormat:
    return VideoFormat(info.width, info.height, info.fps, info.frames, info.codec)


class ShortProtocol:
    name = "short"

    def __init__(self, measurer: Measurer, dimensions: dict[str, Dimension]) -> None:
        self.measurer, self.dimensions = measurer, dimensions

    def needs(self, names: Sequence[str]) -> list[Dimension]:
        """All that is measured for these dimensions."""
        return [self.dimensions[name] for name in names]

    def method(self, name: str) -> Method:
        return self.measurer.method(self.dimensions[name])

    def parts(self, samples: Sequence[Sample], failures: dict[Path, str]) -> list[Part]:
        """`failures` names the videos that could not be generated."""
        there = [sample.path for sample in samples if not sample.absence and sample.path not in failures]
        inspected = self.measurer.inspect(there)

        def footage(sample: Sample) -> Footage | Measurement:
            if sample.absence:
                return Measurement.without_value("missing", sample.absence)
            found = VideoError(failures[sample.path]) if sample.path in failures else inspected[sample.path]
            return found if isinstance(found, Footage) else Measurement.without_value("failed", str(found))

        return [Part(sample, footage(sample)) for sample in samples]

    def checked(self, parts: Sequence[Part]) -> list[Part]:
        """The parts as decoding their videos to the end shows them to be, for when only some will be looked at."""
        return list(parts)

    def measure(self, asked: Sequence[tuple[Part, Dimension]], label: str = "Scoring") -> list[Measurement]:
        tasks = [
            (part.footage, Question(dimension, dimension.target(part.sample.prompt)))
            for part, dimension in asked
            if isinstance(part.footage, Footage)
        ]
        answers = iter(self.measurer.measure(tasks, label))
        return [next(answers) if isinstance(part.footage, Footage) else part.footage for part, _ in asked]

    def records(self, parts: Sequence[Part]) -> list[Record]:
        """Score each part on its sample's dimensions."""
        return [record for _, record in self._score_parts(parts, [])[0]]

    def _score_parts(
        self, parts: Sequence[Part], extra_tasks: Sequence[tuple[Part, Dimension]]
    ) -> tuple[list[tuple[Part, Record]], list[Measurement]]:
        """Return each record with its part, and the measurements of `extra_tasks`, all from one round of work."""
        tasks = [
            (part, dimension)
            for part in parts
            for dimension in (FRAME_SUMMARY, *(self.dimensions[name] for name in part.sample.dimensions))
        ]
        measurements = iter(self.measure([*tasks, *extra_tasks]))
        records = []
        for part in parts:
            summary = next(measurements)
            for name in part.sample.dimensions:
                record = replace(
                    self.build_record(part, name, next(measurements)),
                    frames_hash=summary.details.get("frames_hash", ""),
                    is_blank=bool(summary.value),
                )
                records.append((part, record))
        return records, list(measurements)

    def build_record(self, part: Part, dimension: str, measurement: Measurement) -> Record:
        """Return the record of a part, with the hash of the target that the dimension looks for."""
        target = self.dimensions[dimension].target(part.sample.prompt)
        target_hash = None if target is None else files.value_hash(target)[:16]
        return part.record(dimension, measurement, target_hash)

    def videos_to_try(self, lacking: int) -> int:
        """How many more videos the static filter should look at for `lacking` more parts."""
        return lacking

    def after_filter(self, kept: list[Part]) -> list[Part]:
        """One prompt's static parts, numbered from 0 as VBench numbers its copies."""
        return [replace(part, sample=replace(part.sample, index=index)) for index, part in enumerate(kept)]
