"""Which videos decode to the pixels that they had when version 1 of the journal scored them."""

from pathlib import Path

from vbench.errors import VideoError
from vbench.video.conversion import DecodedFrame
from vbench.video.decode import VideoFile

_CAPTION_FRAME_SIDE = 384  # resizing to this side changed for videos that already have this height


def decodes_as_in_version_1(path: Path) -> bool:
    """Return False for frame directories, and for mirrored, odd-height, 384-high and deeper than 8-bit video."""
    try:
        first = None if path.is_dir() else next(VideoFile(path).frames(), None)
    except VideoError:
        return False
    if not isinstance(first, DecodedFrame):
        return first is not None  # a GIF
    height, bit_depth = first.frame.height, first.frame.format.components[0].bits
    return bit_depth <= 8 and height % 2 == 0 and height != _CAPTION_FRAME_SIDE and not first.converter.is_mirrored
