"""The record of one video on one dimension, and a run: the records of one leaderboard row."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from vbench.results.gate_options import GateOptions

ANY_PROTOCOL = "published"  # the public leaderboard picks one by the length of each model's videos
STOPPED_EARLY = "the run stopped early"  # the reason in the records of the videos that it did not reach
# What reading a damaged JSON file can raise.
PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

_MAX_SCORE = 2  # scores lie between -1 and 1, apart from rounding

# "omitted" is a dimension's own choice to leave a video out of its mean; "missing" is a video that was not there.
Status = Literal["scored", "omitted", "failed", "missing"]


@dataclass(frozen=True)
class Measurement:
    value: float | None  # on the scale of the dimension's score
    weight: float = 1
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the video's row in the result file
    status: Status = "scored"
    reason: str = ""

    @staticmethod
    def without_value(status: Status, reason: str) -> "Measurement":
        return Measurement(None, 0, {}, status, reason)


@dataclass(frozen=True)
class VideoFormat:
    """How a video is stored. None stands for what format 1 did not record."""

    width: int | None
    height: int | None
    fps: float
    frame_count: int
    codec: str | None

    def describe_properties(self) -> dict[str, str]:
        """Return the known properties as text. The frame rate is rounded, since containers round it differently."""
        properties = {
            "resolution": f"{self.width}x{self.height}" if self.width else None,
            "frame rate": f"{self.fps:.4g} fps",
            "frame count": f"{self.frame_count} frames",
            "codec": self.codec,
        }
        return {name: text for name, text in properties.items() if text}


@dataclass(frozen=True, kw_only=True)
class Record(Measurement):
    dimension: str
    prompt: str
    index: int  # which of the prompt's samples
    video: str
    content: str = ""  # the video's SHA-256
    clip: str = ""  # which part of the video, in the long protocol
    seconds: float = 0  # of the whole video
    input_hashes: dict[str, str] | None = None  # of the image or video that it was generated from; None if unknown
    target_hash: str | None = None  # of what the dimension looked for; None if unknown
    video_format: VideoFormat | None = None  # of the whole video
    frames_hash: str = ""  # of the decoded frames that were scored
    is_blank: bool = False  # one colour throughout

    @property
    def covered(self) -> bool:
        return self.status in ("scored", "omitted")


@dataclass(frozen=True)
class Method:
    """All that affects a dimension's scores, apart from the videos and their prompts."""

    rule: str
    weights: dict[str, str]  # asset name: SHA-256
    options: dict[str, Any]
    verified: bool  # every asset has its published hash


@dataclass(frozen=True)
class Run:
    name: str
    profile: str
    protocol: str
    suite: str
    source: str  # the folder or the generator that the videos came from
    methods: dict[str, Method]
    records: list[Record]
    generation: dict[str, Any] | None = None
    stated: dict[str, float] = field(default_factory=dict)  # scores that another program worked out
    run_id: str = ""  # shared by the calls that add up to this run
    suite_label: str = ""
    working_directories: dict[str, str] = field(default_factory=dict)  # by dimension; video paths start there
    libraries: dict[str, str] = field(default_factory=dict)  # name: version
    early_stop: GateOptions | None = None  # of the look at which the run stopped
    notes: tuple[str, ...] = ()  # how the input was interpreted
    unknown_dimensions: tuple[str, ...] = ()  # in the file that was read, but not in this release

    @cached_property
    def by_dimension(self) -> dict[str, list[Record]]:
        groups = defaultdict(list)
        for record in self.records:
            groups[record.dimension].append(record)
        return {dimension: groups[dimension] for dimension in self.methods}

    @cached_property
    def scores(self) -> dict[str, float]:
        """Of the dimensions that have a scored video."""
        means = {dimension: weighted_mean(records) for dimension, records in self.by_dimension.items()}
        return {dimension: mean for dimension, mean in means.items() if mean is not None} | self.stated

    @property
    def verified(self) -> bool:
        return all(method.verified for method in self.methods.values())

    @property
    def labelled_profile(self) -> str:
        return self.profile if self.verified else f"{self.profile} (unverified weights)"

    @property
    def labelled_protocol(self) -> str:
        """Tiling changes the videos, so tiled runs stand apart."""
        tiles = (self.generation or {}).get("label")
        return f"{self.protocol}, {tiles}" if tiles else self.protocol

    @property
    def coverage(self) -> float | None:
        """The percentage of the videos that were asked for, over all dimensions, that have an answer."""
        return compute_coverage(self.records)

    @property
    def suite_name(self) -> str:
        """The suite as it is shown."""
        return self.suite_label or self.suite

    @property
    def checkpoint_hashes(self) -> tuple[str | None, str | None]:
        """The content hashes of --checkpoint and --lora."""
        hashes = self.get_generation_value("hashes") or {}
        return hashes.get("checkpoint"), hashes.get("lora")

    def get_generation_value(self, key: str) -> Any:
        """Return one of the generation settings, or None if the videos were not generated."""
        return (self.generation or {}).get(key)

    def with_status(self, status: Status) -> list[Record]:
        return [record for record in self.records if record.status == status]


def compute_coverage(records: Iterable[Record]) -> float | None:
    """Return the percentage of the videos, counted once for each dimension, that were scored or omitted."""
    videos = {(record.dimension, record.video, record.index): record.covered for record in records}
    return 100 * sum(videos.values()) / len(videos) if videos else None


def group_by_prompt(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Return each prompt's records, in their order."""
    groups = defaultdict(list)
    for record in records:
        groups[record.prompt].append(record)
    return dict(groups)


def validate_number(value: Any, limit: float = _MAX_SCORE) -> float:
    """Return a number from a result file, or raise ValueError if its magnitude is not at most `limit`."""
    if not isinstance(value, int | float) or not abs(value) <= limit:
        raise ValueError(f"{value!r:.20} is not a number between {-limit:g} and {limit:g}")
    return value


def weighted_mean(measurements: Iterable[Measurement]) -> float | None:
    """Every dimension's score. `fsum` rounds only once, so the order cannot matter."""
    scored = [(m.value, m.weight) for m in measurements if m.value is not None]
    if not scored:
        return None
    return math.fsum(value * weight for value, weight in scored) / math.fsum(weight for _, weight in scored)
