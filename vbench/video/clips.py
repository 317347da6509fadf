"""Parts of a long video, as videos of their own, and the re-encoding that VBench-Long puts them through."""

import io
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import av
import numpy as np

from vbench.errors import VideoError
from vbench.video.decode import decode_stream, open_container
from vbench.video.encode import add_video_stream
from vbench.video.source import Frame, Pixels, StillFrame, VideoInfo

Span = tuple[int, int]  # the first frame, and the one after the last

# What VBench-Long's torchvision asks of x264, with the two options that make it repeatable.
_OPTIONS = {"b": "1024000", "threads": "2", "x264-params": "cpu-independent=1"}
_MOST_PIXELS_KEPT = 1 << 28  # past this, the last clip decodes the video again


def cut(frames: int, length: int) -> list[Span]:
    """Clips back to back. What is left over makes one more, which reaches back to be as long."""
    starts = [*range(0, frames - length, length), max(0, frames - length)]
    return [(start, min(frames, start + length)) for start in starts]


@dataclass(frozen=True)
class Stream:
    """A video that is whatever a function yields."""

    info: VideoInfo
    frames: Callable[[], Iterator[Frame]]

    def probe(self) -> VideoInfo:
        return self.info


class Reader:
    """Keeps its place in one video, so that clips taken in order cost one decode in all."""

    def __init__(self) -> None:
        self._key: Hashable = None
        self._frames: Iterator[Frame] = iter(())
        self._place = 0
        self._kept: list[Frame] = []  # those just before the place that a last clip would reach back to

    @cached_property
    def upstream(self) -> "Reader":
        """For the video that this one is cut from."""
        return Reader()

    def take(self, key: Hashable, video: Stream, span: Span) -> Iterator[Frame]:
        """A span that ends the video also checks that nothing follows."""
        (start, stop), info = span, video.info
        if key != self._key or start < self._place - len(self._kept):
            self._key, self._frames, self._place, self._kept = key, video.frames(), 0, []
        kept, first, self._kept = self._kept, self._place - len(self._kept), []
        yield from kept[start - first : stop - first]
        last_start = info.frames - (stop - start)
        keeps = stop < info.frames and (stop - last_start) * info.width * info.height <= _MOST_PIXELS_KEPT
        for frame in islice(self._frames, max(0, stop - self._place)):
            self._place += 1
            if keeps and self._place > last_start:
                self._kept.append(frame)
            if self._place > start:
                yield frame
        if self._place < stop or (stop == info.frames and next(self._frames, None) is not None):
            raise VideoError(f"it does not hold the {info.frames} frames that it lists")


def reencoded(frames: Iterator[Frame], fps: int, first_only: bool = False) -> Iterator[Frame]:
    """The frames after a trip through x264, in memory. For the first frame alone, the encoder is stopped early."""
    pixels = (frame.pixels() for frame in frames)
    first = next(pixels)
    height, width = first.shape[:2]
    data = io.BytesIO()
    # The container matters: in a raw stream the headers count against the bit rate, and the pixels change.
    with av.open(data, "w", format="mp4") as container:
        stream = add_video_stream(container, "libx264", _OPTIONS, "yuv420p", _even(first), fps)
        pictures = (av.VideoFrame.from_ndarray(_even(each), format="rgb24") for each in chain([first], pixels))
        for packet in islice(_packets(stream, pictures), 1 if first_only else None):
            container.mux(packet)
        for _ in pixels:
            pass  # the source is read to its end, so that a reader keeps its place
    data.seek(0)
    with open_container(data) as source:
        source.streams.video[0].codec_context.thread_count = 1  # on a clip, threads cost more than they gain
        for frame in decode_stream(source, source.streams.video[0]):
            yield StillFrame(frame.pixels()[:height, :width].copy()) if height % 2 or width % 2 else frame


def _packets(stream: av.VideoStream, pictures: Iterator[av.VideoFrame]) -> Iterator[av.Packet]:
    for picture in pictures:
        yield from stream.encode(picture)
    for packet in stream.codec_context.encode_lazy(None):
        packet.stream = stream
        yield packet


def _even(pixels: Pixels) -> Pixels:
    """4:2:0 needs even sides."""
    rows, columns = pixels.shape[0] % 2, pixels.shape[1] % 2
    return np.pad(pixels, ((0, rows), (0, columns), (0, 0)), mode="edge") if rows or columns else pixels
