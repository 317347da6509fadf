"""Open image files with Pillow, and convert images and arrays to 8-bit RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from vbench.errors import VideoError
from vbench.video.source import Pixels

# Decoders overshoot 0..1 a little. More than this means another range, which only the caller can name.
_OVERSHOOT = 0.2


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image. Pillow's errors within the block become VideoError."""
    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF", "WEBP"]) as image:
            yield image
    except (OSError, SyntaxError, EOFError, ValueError, Image.DecompressionBombError) as error:
        raise VideoError(f"the image {path.name} cannot be read ({error})") from None


def image_pixels(image: Image.Image) -> Pixels:
    """Return `image` as RGB. Pillow would clip 16-bit, 32-bit and float levels instead of scaling them."""
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        image = Image.fromarray(convert_to_uint8(np.asarray(image)))
    return np.array(image.convert("RGB"))


def convert_to_uint8(array: np.ndarray) -> Pixels:
    """Convert integers in 0..255 or floats in 0..1, and refuse any other range."""
    if array.dtype == np.uint8:
        return array
    low, high = array.min(), array.max()
    if array.dtype.kind in "iu" and low >= 0 and high <= 255:
        return array.astype(np.uint8)
    if array.dtype.kind == "f" and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return np.rint(array.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    raise VideoError(f"frames must be integers in 0..255 or floats in 0..1, got {array.dtype} in {low:g}..{high:g}")
