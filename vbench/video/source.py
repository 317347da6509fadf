"""What every kind of video offers: its shape, then its frames one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vbench.errors import VideoError

Pixels = NDArray[np.uint8]  # (height, width, 3), RGB

# For frames that carry no rate. At 8 fps dynamic_degree uses every frame, as VBench does for a folder of images.
DEFAULT_FPS = 8.0

MAX_SIDE = 16_384
MAX_ASPECT = 20
MAX_FRAMES = 2_000_000
MAX_BYTES = 1 << 39


@dataclass(frozen=True)
class VideoInfo:
    width: int  # as stored, before any rotation
    height: int
    frames: int
    fps: float
    codec: str = ""  # FFmpeg's name; empty for frames that are not in a video file
    has_repeated_frames: bool = False  # a GIF that is read with `repeat_gif_frames`, and differs for it

    def __post_init__(self) -> None:
        if not self.frames:
            raise VideoError("it holds no frames")
        if self.frames > MAX_FRAMES:
            raise TooLarge(f"it has more than {MAX_FRAMES:,} frames, which is the limit")
        short, long = sorted((self.width, self.height))
        if long > MAX_SIDE:
            raise TooLarge(f"it is {self.width}x{self.height}, and the limit is {MAX_SIDE:,} pixels a side")
        if not short or long > MAX_ASPECT * short:
            raise VideoError(f"it is {self.width}x{self.height}, and the limit on its shape is {MAX_ASPECT}:1")


class TooLarge(VideoError):
    """Past a stated limit, which a run refuses before it starts."""


class Frame(Protocol):
    def pixels(self, square: int | None = None) -> Pixels:
        """The whole frame, or the frame squashed to a square of this side."""


class Video(Protocol):
    def probe(self) -> VideoInfo: ...

    def frames(self) -> Iterator[Frame]: ...


@dataclass(frozen=True)
class StillFrame:
    rgb: Pixels

    def pixels(self, square: int | None = None) -> Pixels:
        if square is None:
            return self.rgb
        return np.array(Image.fromarray(self.rgb).resize((square, square), Image.Resampling.BILINEAR))
