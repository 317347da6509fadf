"""Score one video on several dimensions with a single decode."""

import math
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from vbench.dimensions.base import Dimension, Options, Pass
from vbench.errors import InputError, VideoError, reason_for
from vbench.lanes import stop_if_abandoned
from vbench.models.store import ModelStore
from vbench.results.records import Measurement
from vbench.video.prefetch import prefetched
from vbench.video.source import Pixels, Video, VideoInfo

# These bound the decoded frames in memory, whatever the video's length.
_PIXELS_PER_BATCH = 1 << 24
_PIXELS_AHEAD = 1 << 24
_FRAMES_AHEAD = 32
_GPU_FACTOR = 8  # on all three, and on each pass's batch


@dataclass(frozen=True)
class Question:
    dimension: Dimension
    target: Any


class Scorer:
    """Several threads may score at once. They take turns at the models, and decode while they wait."""

    def __init__(self, models: ModelStore, options: Options, on_progress: Callable[[], None] = lambda: None) -> None:
        self.models, self.options, self.on_progress = models, options, on_progress
        self.batch_sizes: dict[type[Pass], int] = {}  # halved for good when memory runs out
        self._turn = threading.Lock()

    def uses_gpu(self, kinds: Iterable[type[Pass]]) -> bool:
        return any(model.assets for kind in kinds for model in kind.needs) and self.models.device.type != "cpu"

    def score(self, video: Video, questions: Sequence[Question], info: VideoInfo | None = None) -> list[Measurement]:
        """An answer to each question. What goes wrong with the video or a model gives a failed one, with the reason."""
        try:
            with self.models.running([model for question in questions for model in question.dimension.reads.needs]):
                return self._score(video, info or video.probe(), questions)
        except VideoError as error:
            return [Measurement.without_value("failed", str(error))] * len(questions)

    def _score(self, video: Video, info: VideoInfo, questions: Sequence[Question]) -> list[Measurement]:
        kinds = [question.dimension.reads.for_video(info) for question in questions]
        feeders = {kind: _Feeder(self, kind, info) for kind in kinds}
        self.models.preload(model for kind, feeder in feeders.items() if not feeder.failure for model in kind.needs)
        decoded = 0
        ahead = min(_FRAMES_AHEAD, _PIXELS_AHEAD / (info.width * info.height))
        depth = int(ahead * (_GPU_FACTOR if self.uses_gpu(kinds) else 1)) + 1
        turn = self._turn if any(kind.needs for kind in kinds) else nullcontext()
        # The decode runs to the end even when every verdict is settled, so that a damaged file never gets a score.
        with prefetched(_wanted_views(video, list(feeders.values())), depth) as frames, turn:
            for decoded, views in enumerate(frames, 1):
                stop_if_abandoned()
                for feeder, pixels in views.items():
                    feeder.offer(decoded - 1, pixels)
            if decoded == info.frames:
                return [feeders[kind].answer(question) for kind, question in zip(kinds, questions, strict=True)]
        # Some codecs have packets that hold no frame.
        return self._score(video, VideoInfo(info.width, info.height, decoded, info.fps), questions)


def _wanted_views(video: Video, feeders: list["_Feeder"]) -> Generator[dict["_Feeder", Pixels], None, None]:
    for index, frame in enumerate(video.frames()):
        wanting = [feeder for feeder in feeders if feeder.wants(index)]
        views = {square: frame.pixels(square) for square in {feeder.kind.square for feeder in wanting}}
        yield {feeder: feeder.work.prepared(views[feeder.kind.square]) for feeder in wanting}


class _Feeder:
    """Hands one pass its frames in batches, and keeps its failure from the other passes."""

    def __init__(self, scorer: Scorer, kind: type[Pass], info: VideoInfo) -> None:
        self.scorer, self.kind = scorer, kind
        self.failure = ""
        self._waiting: list[Pixels] = []
        with self._guard():
            self.work = kind(info, scorer.models, scorer.options)
            self._wanted = self.work.wanted()
            factor = _GPU_FACTOR if scorer.uses_gpu([kind]) else 1
            scorer.batch_sizes.setdefault(kind, kind.batch * factor)
            area = kind.square**2 if kind.square else info.width * info.height
            self._most = max(1, factor * _PIXELS_PER_BATCH // area)

    def wants(self, index: int) -> bool:
        return not self.failure and not self.work.settled and index in self._wanted

    def offer(self, index: int, pixels: Pixels) -> None:
        if not self.wants(index):
            return
        self._waiting.append(pixels)
        if len(self._waiting) >= min(self._most, self.scorer.batch_sizes[self.kind]) or index == self._wanted[-1]:
            with self._guard():
                self._feed()

    def _feed(self) -> None:
        while self._waiting:
            batch = self._waiting[: self.scorer.batch_sizes[self.kind]]
            try:
                self.work.feed(batch)
                del self._waiting[: len(batch)]
            except RuntimeError as error:
                if len(batch) == 1 or not _is_out_of_memory(error):
                    raise
                self.scorer.batch_sizes[self.kind] = len(batch) // 2

    def answer(self, question: Question) -> Measurement:
        failure = self.failure
        if not failure:
            with self._guard():
                measurement = question.dimension.rule(self.work, question.target)
                if not math.isfinite(measurement.value or 0):
                    raise VideoError("its score is not a number")
                return measurement
        # One rule's failure is not the pass's, which other rules may still read.
        reason, self.failure = self.failure, failure
        return Measurement.without_value("failed", reason)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            self.failure = reason_for(error)
        self.scorer.on_progress()


def _is_out_of_memory(error: RuntimeError) -> bool:
    return "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError)
