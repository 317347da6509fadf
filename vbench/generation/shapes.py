"""A generator that draws the moving shapes that a prompt names, with defects on demand."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from vbench.errors import InputError
from vbench.video.source import Pixels

_COLOURS = {
    "red": (220, 45, 40),
    "orange": (240, 140, 30),
    "yellow": (235, 215, 50),
    "green": (50, 170, 70),
    "blue": (45, 90, 220),
    "purple": (140, 60, 190),
    "pink": (240, 130, 180),
    "white": (235, 235, 235),
    "black": (30, 30, 30),
}
# Each corner's distance from the centre, round the outline.
_OUTLINES = {
    "circle": [1.0],
    "square": [1.15] * 4,
    "triangle": [1.3] * 3,
    "hexagon": [1.05] * 6,
    "star": [1.3, 0.65] * 5,
}
_POINTS = 120


@dataclass(frozen=True)
class Defects:
    """Each from 0 to 1."""

    flicker: float = 0  # the brightness jumps between frames
    drift: float = 0  # the shapes turn into others, of other colours
    jitter: float = 0  # the picture shakes
    freeze: float = 0  # the motion slows, at 1 to a stop


def factory(
    device: Any, checkpoint: str | None, frames: int = 16, width: int = 224, height: int = 160, **defects: float
) -> Callable[[str, int], Iterator[Pixels]]:
    if checkpoint is not None:
        raise InputError("shapes has no weights, so it takes no --checkpoint.")
    for name, amount in defects.items():
        if name not in vars(Defects()):
            raise InputError(f"shapes takes frames, width, height, {', '.join(vars(Defects()))}, but not {name!r}.")
        if not isinstance(amount, int | float) or not 0 <= amount <= 1:
            raise InputError(f"The {name} of shapes runs from 0 to 1, and cannot be {amount!r}.")
    if not all(isinstance(number, int) and number > 0 for number in (frames, width, height)):
        raise InputError("The frames, width and height of shapes must be whole numbers above 0.")
    return lambda prompt, seed: draw(prompt, seed, frames, width, height, Defects(**defects))


def draw(prompt: str, seed: int, frames: int, width: int, height: int, defects: Defects) -> Iterator[Pixels]:
    # Defects have a stream of their own, so a damaged video shows the same scene as the clean one.
    scene, noise = np.random.default_rng(seed).spawn(2)
    words = re.findall(r"[a-z]+", prompt.lower())
    speed = 0 if {"still", "static", "motionless"} & set(words) else 1 - defects.freeze
    wall = _mottled(scene, width, height, scene.uniform(90, 170, 3))
    shapes = [_Shape(scene, kind, colour, width, height) for kind, colour in _named(words, scene)]
    for frame in range(frames):
        picture = wall.copy()
        for shape in shapes:
            shape.paint(picture, frame * speed, defects.drift * frame / max(1, frames - 1))
        picture = _shifted(picture, noise.uniform(-1, 1, 2) * defects.jitter * 0.06 * height)
        picture *= 1 + defects.flicker * noise.uniform(0.1, 0.3) * (-1) ** frame
        yield np.rint(picture.clip(0, 255)).astype(np.uint8)


def _named(words: list[str], scene: np.random.Generator) -> list[tuple[str, str]]:
    """Each shape with the last colour before it. A prompt that names none gets one by chance."""
    found, colour = [], None
    for word in [
        *words,
        *([] if any(w.removesuffix("s") in _OUTLINES for w in words) else [scene.choice([*_OUTLINES])]),
    ]:
        if word in _COLOURS:
            colour = word
        elif (kind := word.removesuffix("s")) in _OUTLINES:
            found += [(kind, colour or scene.choice([*_COLOURS]))] * (1 if kind == word else 2)
            colour = None
    return found


class _Shape:
    def __init__(self, scene: np.random.Generator, kind: str, colour: str, width: int, height: int) -> None:
        other_kind = scene.choice([name for name in _OUTLINES if name != kind])
        self.radius = scene.uniform(0.19, 0.23) * min(width, height)
        self.outlines = _outline(kind), _outline(other_kind)
        tint = np.array(_COLOURS[colour], float)
        self.skins = _mottled(scene, width, height, tint), _mottled(scene, width, height, 255 - tint)
        self.middle = np.array([width, height]) / 2
        self.orbit = self.middle - self.radius * 1.1
        self.phase, self.turn = scene.uniform(0, 2 * np.pi), scene.choice([-1, 1]) * scene.uniform(0.13, 0.22)

    def paint(self, picture: np.ndarray, time: float, change: float) -> None:
        angle = self.phase + self.turn * time
        offset = self.orbit * [np.cos(angle), np.sin(angle)]
        corners = self.middle + offset + self.radius * ((1 - change) * self.outlines[0] + change * self.outlines[1])
        mask = cv2.fillPoly(
            np.zeros(picture.shape[:2], np.uint8), [np.rint(corners * 16).astype(np.int32)], (255,), cv2.LINE_AA, 4
        )
        skin = _shifted((1 - change) * self.skins[0] + change * self.skins[1], offset)
        picture += (skin - picture) * (mask[..., None].astype(np.float32) / 255)


def _outline(kind: str) -> np.ndarray:
    """The same number of points for every shape, so that one can turn into another."""
    radii = np.array(_OUTLINES[kind] * (_POINTS if kind == "circle" else 1))
    turns = np.arange(len(radii)) / len(radii)
    angles = 2 * np.pi * turns - (np.pi / 4 if kind == "square" else np.pi / 2)
    along = np.arange(_POINTS) / _POINTS
    return np.stack([np.interp(along, turns, radii * wave(angles), period=1) for wave in (np.cos, np.sin)], axis=1)


def _mottled(scene: np.random.Generator, width: int, height: int, tint: np.ndarray) -> np.ndarray:
    """Texture, without which optical flow would have nothing to follow."""
    spots = scene.normal(0, 14, (14, 14 * width // height + 1)).astype(np.float32)
    return cv2.resize(spots, (width, height), interpolation=cv2.INTER_CUBIC)[..., None] + tint.astype(np.float32)


def _shifted(picture: np.ndarray, offset: np.ndarray) -> np.ndarray:
    move = np.array([[1, 0, offset[0]], [0, 1, offset[1]]])
    return cv2.warpAffine(picture, move, picture.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
