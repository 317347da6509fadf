"""What every record keeps of the frames that were scored: their hash, and whether they are blank."""

from collections.abc import Sequence

import cv2
import numpy as np
import xxhash

from vbench.dimensions.base import Dimension, Pass
from vbench.results.records import Measurement
from vbench.video.source import Pixels

_CODEC_NOISE_LEVELS = 4


class FrameSummaryPass(Pass):
    """Hashes all frames. They are blank if each keeps the first one's mean colour, with nothing but codec noise."""

    def start(self) -> None:
        """Reset the state for a new video."""
        self.hash = xxhash.xxh3_128()
        self.is_blank = True
        self._colour: np.ndarray | None = None

    def feed(self, frames: Sequence[Pixels]) -> None:
        """Add the next frames."""
        for frame in frames:
            self.hash.update(repr(frame.shape).encode())
            self.hash.update(np.ascontiguousarray(frame).data)
            self.is_blank = self.is_blank and self._matches_colour(frame)

    def _matches_colour(self, frame: Pixels) -> bool:
        mean = np.array(cv2.mean(frame))
        self._colour = mean if self._colour is None else self._colour
        keeps_colour = np.abs(mean - self._colour).max() < 1
        return bool(keeps_colour and cv2.absdiff(frame, mean).max() <= _CODEC_NOISE_LEVELS)


def summarize_frames(extractor: FrameSummaryPass, _: None) -> Measurement:
    """Return 1 for a blank video and 0 for any other, with the hash in the details."""
    return Measurement(float(extractor.is_blank), details={"frames_hash": extractor.hash.hexdigest()})


FRAME_SUMMARY = Dimension("frame_summary", FrameSummaryPass, summarize_frames)
