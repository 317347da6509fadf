"""Open any path as a video, and read a directory of numbered images as one."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from vbench.errors import VideoError
from vbench.video.animation import ANIMATION_SUFFIXES, AnimatedImage
from vbench.video.decode import VideoFile
from vbench.video.pillow_images import image_pixels, open_image
from vbench.video.source import DEFAULT_FPS, Frame, StillFrame, Video, VideoInfo

# Of two copies of a frame, the one with the earlier suffix is read: lossless formats come first.
IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".webp", ".jpg", ".jpeg")

_DIGITS = re.compile(r"([0-9]+)")
_FRAME_STEM = re.compile(r"(?P<prefix>.*?)(?P<number>[0-9]+)(?P<ending>[^0-9]*)", re.DOTALL)

type FrameSequence = list[tuple[int, str]]  # each frame's number and file name, in order


def open_video(path: Path, fps: float | None = None, repeat_gif_frames: bool = False) -> Video:
    """Return the video at `path`. `fps` applies to a directory of images; a file has its own frame rate."""
    if path.is_dir():
        return ImageFolder(path, fps or DEFAULT_FPS)
    if path.suffix.lower() in ANIMATION_SUFFIXES:
        return AnimatedImage(path)
    return VideoFile(path, repeat_gif_frames)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts 2.png before 10.png."""
    return [int(part) if position % 2 else part for position, part in enumerate(_DIGITS.split(name))]


def is_image_name(name: str) -> bool:
    """Return whether `name` is that of a visible image file."""
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def find_frame_sequences(names: Iterable[str]) -> list[FrameSequence]:
    """Group image names that differ only by their last number. Copies in another format and lone images are omitted."""
    frames_by_prefix: dict[tuple[str | int, ...], list[tuple[int, str, str]]] = defaultdict(list)
    for name in filter(is_image_name, names):
        if match := _FRAME_STEM.fullmatch(os.path.splitext(name)[0]):
            frames_by_prefix[*natural_order(match["prefix"])].append((int(match["number"]), match["ending"], name))
    sequences = []
    for frames in frames_by_prefix.values():
        # Text after the number separates sequences only if numbers repeat, as in 1_rgb.png and 1_depth.png.
        has_variants = len({(number, ending) for number, ending, _ in frames}) > len({frame[0] for frame in frames})
        names_by_ending: dict[str, dict[int, str]] = defaultdict(dict)
        for number, ending, name in _sort_by_format(frames):
            names_by_ending[ending if has_variants else ""].setdefault(number, name)
        sequences += [sorted(numbered.items()) for numbered in names_by_ending.values() if len(numbered) > 1]
    return sorted(sequences)


def _sort_by_format(frames: list[tuple[int, str, str]]) -> list[tuple[int, str, str]]:
    """Put the frames of the most complete format first, and among equals those of a lossless one."""
    suffixes = {name: os.path.splitext(name)[1].lower() for _, _, name in frames}
    counts = Counter(suffixes.values())
    ranks = {name: (-counts[suffix], IMAGE_SUFFIXES.index(suffix), name) for name, suffix in suffixes.items()}
    return sorted(frames, key=lambda frame: ranks[frame[2]])


@dataclass(frozen=True)
class ImageFolder:
    """A directory that holds one sequence of numbered images."""

    path: Path
    fps: float

    def probe(self) -> VideoInfo:
        """Read each image's header, and check that all have one size."""
        paths, sizes = self._list_frame_paths(), set()
        for path in paths:
            with open_image(path) as image:
                sizes.add(image.size)
        if len(sizes) != 1:
            raise VideoError("its images differ in size")
        return VideoInfo(*sizes.pop(), len(paths), self.fps)

    def frames(self) -> Iterator[Frame]:
        """Yield the images in numeric order."""
        for path in self._list_frame_paths():
            with open_image(path) as image:
                pixels = image_pixels(image)
            yield StillFrame(pixels)

    def _list_frame_paths(self) -> list[Path]:
        names = sorted(filter(is_image_name, os.listdir(self.path)), key=natural_order)
        sequences = find_frame_sequences(names)
        if not names:
            raise VideoError("the folder holds no images")
        if not sequences:  # reached only through a path that the caller named as a video
            return [self.path / name for name in names]
        if len(sequences) > 1:
            raise VideoError(f"it holds several frame sequences: {sequences[0][0][1]!r} and {sequences[1][0][1]!r}")
        (sequence,) = sequences
        step = min(second[0] - first[0] for first, second in pairwise(sequence))
        for (number, name), (next_number, next_name) in pairwise(sequence):
            if next_number - number != step:
                raise VideoError(f"frames are missing between {name!r} and {next_name!r}")
        return [self.path / name for _, name in sequence]
