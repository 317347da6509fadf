"""An animated WebP or PNG file, read as a video."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from PIL import Image

from vbench.errors import VideoError
from vbench.video.pillow_images import image_pixels, open_image
from vbench.video.source import DEFAULT_FPS, Frame, StillFrame, VideoInfo
from vbench.video.timing import compute_repeat_counts, round_frame_rate

ANIMATION_SUFFIXES = (".webp", ".png", ".apng")

_WEBP_ANIMATION_FLAG = 0x02


def is_animation(path: Path) -> bool:
    """Return whether the header of a WebP or PNG file announces an animation, even if the rest is damaged."""
    if path.suffix.lower() not in ANIMATION_SUFFIXES or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            header = file.read(21)
        if header.startswith(b"RIFF"):  # Pillow would read the whole file, and refuse a truncated one
            return header[12:16] == b"VP8X" and bool(header[-1] & _WEBP_ANIMATION_FLAG)
        with open_image(path) as image:
            return image.format == "PNG" and "loop" in image.info
    except (OSError, VideoError):
        return False


@dataclass(frozen=True)
class AnimatedImage:
    """Both formats' encoders merge identical frames, so each frame is repeated by its duration."""

    path: Path

    def probe(self) -> VideoInfo:
        """Decode every frame, since Pillow gives a frame's duration only with its pixels."""
        with open_image(self.path) as image:
            (width, height), codec = image.size, "webp" if image.format == "WEBP" else "apng"
            VideoInfo(width, height, getattr(image, "n_frames", 1), DEFAULT_FPS)  # checks the limits before decoding
        durations = self._read_durations()
        shortest = min(filter(None, durations), default=0)
        fps = round_frame_rate(1, shortest / 1000, 0.001) if shortest else DEFAULT_FPS
        return VideoInfo(width, height, sum(compute_repeat_counts(durations)), fps, codec)

    def frames(self) -> Iterator[Frame]:
        """Yield the frames at a constant rate."""
        repeat_counts = compute_repeat_counts(self._read_durations())
        for image, count in zip(self._iterate_images(), repeat_counts, strict=True):
            yield from repeat(StillFrame(image_pixels(image)), count)

    def _read_durations(self) -> list[int]:
        """Return each stored frame's duration in milliseconds."""
        return [round(image.info.get("duration", 0)) for image in self._iterate_images()]

    def _iterate_images(self) -> Iterator[Image.Image]:
        with open_image(self.path) as image:
            first_index = 1 if image.info.get("default_image") else 0  # a PNG's poster is not part of the animation
            for index in range(first_index, getattr(image, "n_frames", 1)):
                image.seek(index)
                image.load()
                yield image
