"""How each lite score answers to more and more of its own defect, added to real clips."""

import argparse
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import vbench
from vbench.results.tables import as_markdown
from vbench.video.decode import VideoFile

AMOUNTS = (0, 0.25, 0.5, 0.75, 1)
_FRAMES, _SIZE = 16, (384, 256)

# Of a clip of 48 frames, another clip, and an amount.
Defect = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def flicker(clip: np.ndarray, _: np.ndarray, amount: float) -> np.ndarray:
    gains = 1 + 0.2 * amount * (-1) ** np.arange(_FRAMES)
    return (clip[:_FRAMES] * gains[:, None, None, None]).clip(0, 255).astype(np.uint8)


def _swapped(clip: np.ndarray, other: np.ndarray, amount: float, middle: bool) -> np.ndarray:
    """Up to half of the frames get the middle, or all but the middle, of the other clip."""
    inside = np.zeros((*clip.shape[1:3], 1), bool)
    inside[32:-32, 80:-80] = True
    changed = np.arange(_FRAMES) >= _FRAMES * (1 - amount / 2)
    return np.where(changed[:, None, None, None] & (inside == middle), other[:_FRAMES], clip[:_FRAMES])


def swapped_subject(clip: np.ndarray, other: np.ndarray, amount: float) -> np.ndarray:
    return _swapped(clip, other, amount, middle=True)


def swapped_background(clip: np.ndarray, other: np.ndarray, amount: float) -> np.ndarray:
    return _swapped(clip, other, amount, middle=False)


def dropped_frames(clip: np.ndarray, _: np.ndarray, amount: float) -> np.ndarray:
    """After every second frame, up to four are skipped."""
    places = np.arange(_FRAMES)
    return clip[places + places // 2 * round(4 * amount)]


def freezing(clip: np.ndarray, _: np.ndarray, amount: float) -> np.ndarray:
    """A share of the frames repeat the one before."""
    return clip[(np.arange(_FRAMES) * (1 - amount)).astype(int)]


DEFECTS: dict[str, Defect] = {
    "temporal_flickering": flicker,
    "subject_consistency": swapped_subject,
    "background_consistency": swapped_background,
    "motion_smoothness": dropped_frames,
    "dynamic_degree": freezing,
}


def sweep(dimension: str, videos: Sequence[Path]) -> list[float]:
    clips = [
        np.stack(
            [cv2.resize(f.pixels(), _SIZE, interpolation=cv2.INTER_AREA) for f in islice(VideoFile(path).frames(), 48)]
        )
        for path in videos
    ]
    if dimension == "dynamic_degree":  # a yes or a no for each clip, so it takes more of them to show a trend
        clips = [clip[start:] for clip in clips for start in range(0, 33, 8)]
    pairs = list(zip(clips, [*clips[1:], clips[0]], strict=True))
    return [
        vbench.score([DEFECTS[dimension](*pair, amount) for pair in pairs], dimension, profile="lite")[dimension]
        for amount in AMOUNTS
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, help="two or more, of at least 48 frames")
    videos = parser.parse_args().videos
    rows = [
        [name, defect.__name__.replace("_", " "), *(100 * score for score in sweep(name, videos))]
        for name, defect in DEFECTS.items()
    ]
    print(as_markdown(["Dimension", "Defect", *map(str, AMOUNTS)], rows))  # type: ignore[arg-type]
