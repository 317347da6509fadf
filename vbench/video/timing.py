"""Derive frame rates from timestamps, and repeat counts from the durations of an animation's frames."""

import math
from collections.abc import Sequence

_NTSC_FACTOR = 1000 / 1001
# Durations are rounded, so two frames can last slightly less than twice the shortest one.
_REPEAT_TOLERANCE = 0.25


def choose_frame_rate(nominal_fps: float, frame_count: int, span_seconds: float, tick_seconds: float) -> float:
    """Return `nominal_fps` if it agrees with the timestamps to half a frame, and otherwise their mean rate.

    `span_seconds` runs from the first timestamp to the last, which are multiples of `tick_seconds`.
    """
    interval_count = frame_count - 1
    nominal_error = abs(interval_count / nominal_fps - span_seconds)
    if interval_count < 1 or span_seconds <= 0:
        return nominal_fps
    if nominal_error < tick_seconds + 0.5 * min(1 / nominal_fps, span_seconds / interval_count):
        return nominal_fps
    return round_frame_rate(interval_count, span_seconds, tick_seconds)


def round_frame_rate(interval_count: int, span_seconds: float, tick_seconds: float) -> float:
    """Return the mean rate, as an integer or NTSC rate if that is within one tick. Clip cutting truncates rates."""
    measured_fps = interval_count / span_seconds
    for fps in (round(measured_fps), round(measured_fps / _NTSC_FACTOR) * _NTSC_FACTOR):
        if fps and abs(interval_count / fps - span_seconds) < tick_seconds:
            return float(fps)
    return measured_fps


def compute_repeat_counts(durations: Sequence[int]) -> list[int]:
    """Return how many frames each stored frame stands for, since encoders merge identical frames into a longer one.

    The shortest duration is one frame.
    """
    shortest = min(filter(None, durations), default=1)
    return [max(1, math.floor(duration / shortest + _REPEAT_TOLERANCE)) for duration in durations]
