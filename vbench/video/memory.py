"""Frames that are already in memory: arrays, tensors, PIL images and decord readers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from vbench.errors import VideoError
from vbench.video.pillow_images import convert_to_uint8, image_pixels
from vbench.video.source import Frame, Pixels, StillFrame, VideoInfo

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class MemoryVideo:
    source: Any
    fps: float

    def probe(self) -> VideoInfo:
        frames = _by_frame(self.source)
        if not len(frames):
            raise VideoError("it holds no frames")
        height, width, _ = _rgb(frames[0]).shape
        return VideoInfo(width, height, len(frames), self.fps)

    def frames(self) -> Iterator[Frame]:
        shape = None
        for frame in rgb_frames(self.source):
            if frame.shape != (shape := shape or frame.shape):
                raise VideoError(f"its frames differ in size: {shape[:2]} and {frame.shape[:2]}")
            yield StillFrame(frame)


def rgb_frames(source: Any) -> Iterator[Pixels]:
    frames = _by_frame(source)
    return (_rgb(frames[index]) for index in range(len(frames)))


class ChunkReader:
    """Converts a generator's chunks to frames, in order.

    A shape such as (3, 3, H, W) may be time-first or channel-first, so it takes the layout of the other chunks,
    unless `is_channel_first` gives it.
    """

    def __init__(self, is_channel_first: bool | None = None) -> None:
        self._is_channel_first = is_channel_first
        self._pending: list[np.ndarray] = []

    def read_chunk(self, chunk: Any) -> Iterator[Pixels]:
        """Yield the frames of `chunk`, after those of earlier chunks that waited for a known layout."""
        source = _remove_batch_axis([chunk] if is_frame(chunk) else chunk)
        shape = tuple(getattr(source, "shape", ()))
        is_ambiguous = len(shape) == 4 and shape[0] == 3 and shape[1] in _CHANNELS and shape[3] not in _CHANNELS
        if is_ambiguous:
            self._pending.append(_convert_to_array(source).copy())  # the generator may reuse its buffer
        elif len(shape) == 4 and shape[3] not in _CHANNELS:
            self._is_channel_first = shape[0] == 3
        if self._is_channel_first is not None:
            while self._pending:
                array = self._pending.pop(0)
                yield from map(_rgb, array.swapaxes(0, 1) if self._is_channel_first else array)
        if not is_ambiguous:
            self.check_finished()
            yield from rgb_frames(source)

    def check_finished(self) -> None:
        """Raise VideoError if a chunk still waits for its layout."""
        if self._pending:
            raise _create_layout_error(self._pending[0].shape, "(T, H, W, 3) or a list of frames")


def is_frame(value: Any) -> bool:
    return isinstance(value, Image.Image) or len(getattr(value, "shape", ())) in (2, 3)


def _remove_batch_axis(source: Any) -> Any:
    """Return the only video of a pipeline's batch of one, or else `source`."""
    if isinstance(source, list | tuple) and len(source) == 1 and not is_frame(source[0]):
        return _remove_batch_axis(source[0])
    is_batch = len(getattr(source, "shape", ())) == 5
    return source[0] if is_batch and len(source) == 1 else source


def _by_frame(source: Any) -> Any:
    """`source` as a sequence whose items are frames."""
    source = _remove_batch_axis(source)
    if not hasattr(source, "shape"):
        if not (hasattr(source, "__len__") and hasattr(source, "__getitem__")) or isinstance(source, str | dict):
            raise VideoError(f"expected frames, got {type(source).__name__}")
        return source
    shape = tuple(source.shape)
    if len(shape) == 4 and (shape[3] in _CHANNELS or shape[1] == 3):
        return source
    if len(shape) == 4 and shape[0] == 3 and shape[1] not in _CHANNELS:
        return source.swapaxes(0, 1)
    if len(shape) == 4 and shape[0] != 3 and shape[1] in _CHANNELS:
        return source
    raise _create_layout_error(shape, "(T, H, W, 3) or (T, 3, H, W)")


def _create_layout_error(shape: tuple[int, ...], alternatives: str) -> VideoError:
    return VideoError(f"cannot tell frames from channels in the shape {shape}; use {alternatives}")


def _convert_to_array(value: Any) -> np.ndarray:
    if hasattr(value, "asnumpy"):
        value = value.asnumpy()
    elif hasattr(value, "detach"):
        value = (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
    return np.asarray(value)


def _rgb(frame: Any) -> Pixels:
    if isinstance(frame, Image.Image):
        return image_pixels(frame)
    array = _convert_to_array(frame)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] not in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _CHANNELS:
        raise VideoError(f"expected a frame of shape (H, W, 3) or (3, H, W), got {np.shape(frame)}")
    levels = convert_to_uint8(array[..., :3])
    return np.ascontiguousarray(levels.repeat(3, axis=2) if levels.shape[2] == 1 else levels)
