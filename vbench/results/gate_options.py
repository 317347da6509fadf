"""What the user can set about a gate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from vbench.errors import InputError
from vbench.names import DIMENSIONS, parse_dimensions

ALPHA = 0.05
MIN_PROMPTS = 10
# With early stopping: the fraction of the prompts at each look, and the part of ALPHA that the look may spend.
ALPHA_SPENDING = {1 / 8: 0.15 * ALPHA, 1 / 4: 0.15 * ALPHA, 1 / 2: 0.1 * ALPHA, 1.0: 0.6 * ALPHA}


@dataclass(frozen=True)
class Margins:
    """How many points a score may fall."""

    default: float = 1
    by_dimension: dict[str, float] = field(default_factory=dict)

    def get_margin(self, dimension: str) -> float:
        """Return the dimension's explicit margin, or the default."""
        return self.by_dimension.get(dimension, self.default)

    @classmethod
    def parse(cls, words: Iterable[str]) -> Self:
        """Build margins from values of --margin, such as "0.5" and "imaging_quality=2"."""
        default = 1.0
        by_dimension: dict[str, float] = {}
        for word in words:
            names, _, number = word.rpartition("=")
            try:
                points = float(number)
            except ValueError:
                points = math.nan
            if not 0 <= points < math.inf:
                raise InputError(f"A margin is a number of points, such as 1 or imaging_quality=2, not {word!r}.")
            if names:
                by_dimension |= dict.fromkeys(parse_dimensions(names) or DIMENSIONS, points)
            else:
                default = points
        return cls(default, by_dimension)


@dataclass(frozen=True)
class GateOptions:
    """The settings of one comparison of a candidate with its baseline."""

    margins: Margins = field(default_factory=Margins)
    dimensions: tuple[str, ...] | None = None  # None: all that the baseline has
    allow_format_change: bool = False
    alpha: float = ALPHA  # the error rate of the tests for a regression
