"""The footage that the long protocol scores, and how it is read from the whole video."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from vbench.measuring import Footage
from vbench.video.clips import Reader, Span, Stream, reencoded
from vbench.video.source import Frame, Video

_FIRST_FRAMES_COST = 1 / 4  # of scoring the clips: each is read and analysed, but only one frame is encoded


@dataclass(frozen=True)
class Clips(Footage):
    """One clip of a video or, with several spans, the first frames of its clips."""

    whole: Footage
    scene: Span | None
    spans: tuple[Span, ...]  # within the scene, if there is one
    reencode: bool

    def identity(self) -> Hashable:
        # An answer for the last clip also vouches that the video ends there.
        ends = ["ends"] if not self.scene and self.spans[-1][1] == self.whole.info.frames else []
        return self.whole.identity(), self.scene, self.spans, self.reencode, *ends

    @property
    def source(self) -> Footage:
        """The whole video that these frames come from."""
        return self.whole

    @property
    def stream(self) -> Hashable:
        return self.whole, len(self.spans) > 1

    @property
    def cost(self) -> float:
        if len(self.spans) == 1:
            return super().cost
        return _FIRST_FRAMES_COST * self.spans[-1][1] * self.info.width * self.info.height

    def open(self, reader: Reader) -> Video:
        def clip(span: Span, first_only: bool = False) -> Iterator[Frame]:
            return self._coded(reader.take((self.whole, self.scene), self._source(reader), span), first_only)

        def first_frames() -> Iterator[Frame]:
            for start, stop in self.spans:
                yield from clip((start, stop if self.reencode else start + 1), first_only=True)

        return Stream(self.info, lambda: clip(self.spans[0]) if len(self.spans) == 1 else self._coded(first_frames()))

    def _source(self, reader: Reader) -> Stream:
        """What the spans are cut from."""
        video, scene = Stream(self.whole.info, self.whole.open(reader).frames), self.scene
        if not scene:
            return video
        info = replace(video.info, frames=scene[1] - scene[0])
        return Stream(info, lambda: self._coded(reader.upstream.take(self.whole, video, scene)))

    def _coded(self, frames: Iterator[Frame], first_only: bool = False) -> Iterator[Frame]:
        return reencoded(frames, int(self.info.fps), first_only) if self.reencode else frames
