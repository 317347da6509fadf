"""Convert FFmpeg's decoded frames to upright RGB pixels that match decord's."""

import struct
from dataclasses import dataclass

import av
import av.filter
import numpy as np
from av.video.reformatter import VideoReformatter

from vbench.errors import VideoError
from vbench.video.source import Pixels

# Values of FFmpeg's enums.
_UNSPECIFIED = 2
_CHROMA_BOTTOM = 6
_BT2020_NON_CONSTANT, _BT2020_CONSTANT = 9, 10
_SUPPORTED_COLORSPACES = frozenset({0, 1, 2, 4, 5, 6, 7, _BT2020_NON_CONSTANT})
_LOGARITHMIC_TRANSFERS = (9, 10)


class FrameConverter:
    """Keeps FFmpeg's scalers from one frame to the next.

    decord ignores the chroma location tag. Its scaler acts as if chroma were at the bottom if it keeps the height,
    and at the center otherwise.
    """

    def __init__(self, first: av.VideoFrame) -> None:
        self._size, self._format, self._time_base = (first.width, first.height), first.format, first.time_base
        self._display_matrix = _read_display_matrix(first)
        self._reformatter = VideoReformatter()
        self._graphs: dict[int, av.filter.Graph] = {}

    def convert_frame(self, frame: av.VideoFrame, square: int | None) -> Pixels:
        """Return the whole frame, or the frame resized to a square of side `square`."""
        _set_decord_tags(frame)
        try:
            if square:
                rgb = self._resize_frame(frame, square)
            else:  # the decoder's threads already fill the cores
                rgb = self._reformatter.reformat(frame, *self._size, format="rgb24", threads=1)
        except (av.FFmpegError, OSError) as error:
            raise VideoError(f"its {frame.format.name} frames cannot be converted to RGB ({error.strerror})") from None
        return np.ascontiguousarray(self._orient_pixels(rgb.to_ndarray()), dtype=np.uint8)

    @property
    def is_mirrored(self) -> bool:
        """Whether the display matrix flips the picture."""
        a, b, c, d = self._display_matrix
        return a * d < b * c

    def _resize_frame(self, frame: av.VideoFrame, side: int) -> av.VideoFrame:
        # A filter graph gives decord's bytes; the reformatter does not.
        if side not in self._graphs:
            chroma_location = "bottom" if side == self._size[1] else "center"
            graph = self._graphs[side] = av.filter.Graph()
            graph.link_nodes(
                graph.add_buffer(None, *self._size, self._format, time_base=self._time_base),
                graph.add("scale", f"{side}:{side}:flags=bilinear:in_chroma_loc={chroma_location}"),
                graph.add("format", "rgb24"),
                graph.add("buffersink"),
            ).configure()
        self._graphs[side].vpush(frame)
        return self._graphs[side].vpull()

    def _orient_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Apply the display matrix, which shows (x, y) at (a x + c y, b x + d y), to the nearest quarter turn."""
        a, b, c, d = self._display_matrix
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


@dataclass(frozen=True)
class DecodedFrame:
    """A frame that is converted to RGB only if some dimension needs it."""

    frame: av.VideoFrame
    converter: FrameConverter

    def pixels(self, square: int | None = None) -> Pixels:
        """Return the whole frame, or the frame resized to a square of side `square`."""
        return self.converter.convert_frame(self.frame, square)


def _read_display_matrix(frame: av.VideoFrame) -> tuple[int, ...]:
    """Return a, b, c and d, the entries that rotate and flip."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    return struct.unpack_from("=2i4x2i", bytes(side_data)) if side_data else (1, 0, 0, 1)


def _set_decord_tags(frame: av.VideoFrame) -> None:
    """Replace the color tags that FFmpeg's scaler refuses with those that decord assumes."""
    frame.chroma_location = _CHROMA_BOTTOM
    if frame.colorspace not in _SUPPORTED_COLORSPACES:
        frame.colorspace = _BT2020_NON_CONSTANT if frame.colorspace == _BT2020_CONSTANT else _UNSPECIFIED
    if frame.color_trc in _LOGARITHMIC_TRANSFERS:
        frame.color_trc = _UNSPECIFIED
