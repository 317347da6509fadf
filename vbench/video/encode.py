"""Encode frames with PyAV. Generated videos are written without loss, so that the codec has no part in a score."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
from av.container import OutputContainer

from vbench import files
from vbench.errors import VideoError
from vbench.video.source import Pixels

CODEC = "libx264rgb"
# x264's bytes otherwise depend on the CPU and the number of threads, and records are keyed by those bytes.
CODEC_OPTIONS = {"qp": "0", "preset": "ultrafast", "threads": "1", "x264-params": "cpu-independent=1"}
_CONTAINER_OPTIONS = {"fflags": "+bitexact"}  # keeps FFmpeg's version out of the file


def add_video_stream(
    container: OutputContainer, codec: str, options: dict[str, str], pixel_format: str, first: Pixels, fps: float
) -> av.VideoStream:
    stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), dict(options))
    assert isinstance(stream, av.VideoStream)
    stream.codec_context.height, stream.codec_context.width = first.shape[:2]
    stream.codec_context.pix_fmt = pixel_format
    return stream


class VideoWriter:
    """Encodes frames as they come. The file appears only when it is whole."""

    def __init__(self, path: Path, fps: float, comment: str = "") -> None:
        self._path, self._fps, self._comment = path, fps, comment
        self._stream: av.VideoStream | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # A symlink's target may be another run's video.
            partial = stack.enter_context(files.atomic(self._path, follow_symlinks=False))
            self._container = stack.enter_context(
                av.open(f"file:{partial}", "w", format="mp4", container_options=dict(_CONTAINER_OPTIONS))
            )
            self._container.metadata["comment"] = self._comment
            stack.push(self._finish)
            self._closing = stack.pop_all()
        return self

    def write(self, pixels: Pixels) -> None:
        self._stream = self._stream or add_video_stream(
            self._container, CODEC, CODEC_OPTIONS, "rgb24", pixels, self._fps
        )
        size = self._stream.codec_context.height, self._stream.codec_context.width
        if pixels.shape[:2] != size:
            raise VideoError(f"its frames differ in size: {size} and {pixels.shape[:2]}")
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

    def _finish(self, kind: type[BaseException] | None, *_: Any) -> None:
        if kind is None:
            if self._stream is None:
                raise VideoError("it has no frames")
            self._container.mux(self._stream.encode())

    def __exit__(self, *error: Any) -> None:
        self._closing.__exit__(*error)
