"""Name the colour of an object from the pixels in its box."""

import cv2
import numpy as np

from vbench.models.detections import Box
from vbench.video.source import Pixels

# Each name runs up to this hue, in degrees.
_HUES = ((15, "red"), (42, "orange"), (70, "yellow"), (170, "green"), (255, "blue"), (300, "purple"), (342, "pink"))
COLOURS = (*(name for _, name in _HUES), "brown", "black", "gray", "white")

_GRID = 32
# The middle of a box is most likely to be the object.
_CENTRE_WEIGHTS = np.outer(*[np.hanning(_GRID)] * 2)


def main_colour(frame: Pixels, box: Box) -> str:
    crop = frame[box.top : box.bottom, box.left : box.right]
    if not crop.size:
        return ""
    small = cv2.resize(crop, (_GRID, _GRID), interpolation=cv2.INTER_NEAREST).astype(np.float32) / 255
    hue, saturation, value = cv2.split(cv2.cvtColor(small, cv2.COLOR_RGB2HSV))
    by_hue = np.array([*(name for _, name in _HUES), "red"])[np.searchsorted([end for end, _ in _HUES], hue)]
    greyish = (saturation < 0.18) | (saturation * value < 0.1)
    rules = [
        ((value < 0.15) | (greyish & (value < 0.3)), "black"),
        (greyish & (value > 0.7), "white"),
        (greyish, "gray"),
        ((by_hue == "red") & (saturation < 0.5) & (value > 0.7), "pink"),
        ((by_hue == "pink") & (value < 0.65), "purple"),
        ((by_hue == "orange") & (value < 0.55), "brown"),
    ]
    names = np.select([where for where, _ in rules], [name for _, name in rules], by_hue)
    return max(COLOURS, key=lambda name: _CENTRE_WEIGHTS[names == name].sum())
