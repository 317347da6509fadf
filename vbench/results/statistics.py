"""Standard errors that take the prompt as the unit of noise: samples of one prompt are correlated."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from scipy.special import stdtr, stdtrit

from vbench.results.records import Record, Run
from vbench.results.totals import RATE_DIMENSIONS, normalised, shares

type PromptMeans = Mapping[str, tuple[float, float]]  # prompt: mean and weight

_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A mean, with each prompt's influence on it. Sums and differences add the influences, which pairs the prompts."""

    value: float
    influence: dict[str, float]  # scaled so that the squares add up to the variance
    degrees_of_freedom: float
    limits: tuple[float, float]  # the lowest and highest possible values
    rate_range: float = 0  # how far a rate moves between all no and all yes; 0 for a continuous score

    @property
    def prompt_count(self) -> int:
        """The number of prompts behind the estimate."""
        return len(self.influence)

    @cached_property
    def standard_error(self) -> float:
        """Infinite for a single prompt."""
        if not self.degrees_of_freedom:
            return math.inf
        return math.sqrt(math.fsum(each * each for each in self.influence.values()))

    def compute_half_width(self, alpha: float, sample_factor: float = 1) -> float:
        """Return the distance to the one-sided bound at `alpha`, for `sample_factor` times the prompts."""
        if not self.degrees_of_freedom:
            return math.inf
        if self.standard_error < _ROUNDING_ERROR:
            # Student's t has no width when all prompts agree. This is the exact binomial bound for that case.
            return self.rate_range * (1 - alpha ** (1 / (self.prompt_count * sample_factor)))
        quantile = float(stdtrit(self.degrees_of_freedom * sample_factor, 1 - alpha))
        return quantile * self.standard_error / math.sqrt(sample_factor)

    def compute_bounds(self, alpha: float = 0.025) -> tuple[float, float]:
        """Return the lower and upper bounds, each one-sided at `alpha`. The default gives the 95% interval."""
        half_width = self.compute_half_width(alpha)
        lowest, highest = min(self.limits[0], self.value), max(self.limits[1], self.value)
        return max(lowest, self.value - half_width), min(highest, self.value + half_width)

    @property
    def p_below_zero(self) -> float:
        """The one-sided p-value of a fall."""
        if not self.degrees_of_freedom:
            return 1.0
        if not self.standard_error:
            return float(self.value >= 0)
        return float(stdtr(self.degrees_of_freedom, self.value / self.standard_error))

    def scale(self, factor: float, shift: float = 0) -> "Estimate":
        """Return the estimate of `value * factor + shift`."""
        low, high = sorted(limit * factor + shift for limit in self.limits)
        return Estimate(
            self.value * factor + shift,
            {prompt: each * factor for prompt, each in self.influence.items()},
            self.degrees_of_freedom,
            (low, high),
            self.rate_range * abs(factor),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return _add_estimates(
            [self, other.scale(-1)],
            min(self.degrees_of_freedom, other.degrees_of_freedom),
            max(self.rate_range, other.rate_range),
        )


def compute_prompt_means(records: Iterable[Record]) -> PromptMeans:
    """Return each prompt's weighted mean and total weight."""
    sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for record in records:
        if record.value is not None:
            entry = sums[record.prompt]
            entry[0] += record.value * record.weight
            entry[1] += record.weight
    return {prompt: (total / weight, weight) for prompt, (total, weight) in sums.items()}


def estimate_mean(means: PromptMeans, is_rate: bool = False) -> Estimate:
    """Return the weighted mean of the prompts' means, on the scale from 0 to 1."""
    prompt_count = len(means)
    total_weight = math.fsum(weight for _, weight in means.values())
    value = math.fsum(mean * weight for mean, weight in means.values()) / total_weight
    factor = math.sqrt(prompt_count / max(1, prompt_count - 1)) / total_weight
    influence = {prompt: (mean - value) * weight * factor for prompt, (mean, weight) in means.items()}
    return Estimate(value, influence, prompt_count - 1, (0, 1), float(is_rate))


def estimate_dimensions(run: Run) -> dict[str, Estimate]:
    """Return the raw score of each dimension that has one."""
    means = {name: compute_prompt_means(records) for name, records in run.by_dimension.items()}
    return {name: estimate_mean(means[name], name in RATE_DIMENSIONS) for name in means if means[name]}


def convert_to_points(dimension: str, raw: Estimate) -> Estimate:
    """Return a raw score as percent on the leaderboard's normalised scale."""
    zero = normalised(dimension, 0)
    return raw.scale(100 * (normalised(dimension, 1) - zero), 100 * zero)


def estimate_aggregate(points: Mapping[str, Estimate]) -> Estimate:
    """Return the Total or, for fewer dimensions, their mean with the Total's weights."""
    parts = [points[dimension].scale(share) for dimension, share in shares(points).items()]
    degrees_of_freedom = min(part.degrees_of_freedom for part in parts)
    if degrees_of_freedom and (spread := sum(part.standard_error**4 / part.degrees_of_freedom for part in parts)):
        # Satterthwaite's rule, which would overcount prompts that several dimensions share.
        prompt_count = len({prompt for part in parts for prompt in part.influence})
        degrees_of_freedom = min(prompt_count - 1, sum(part.standard_error**2 for part in parts) ** 2 / spread)
    return _add_estimates(parts, degrees_of_freedom, sum(part.rate_range for part in parts))


def select_significant_holm(p_values: Mapping[str, float], alpha: float) -> set[str]:
    """Return the names that Holm's method rejects at the family-wise error rate `alpha`."""
    significant = set()
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[name] > alpha / (len(p_values) - rank):
            break
        significant.add(name)
    return significant


def _add_estimates(parts: list[Estimate], degrees_of_freedom: float, rate_range: float) -> Estimate:
    influence: dict[str, float] = defaultdict(float)
    for part in parts:
        for prompt, each in part.influence.items():
            influence[prompt] += each
    limits = math.fsum(part.limits[0] for part in parts), math.fsum(part.limits[1] for part in parts)
    return Estimate(math.fsum(part.value for part in parts), dict(influence), degrees_of_freedom, limits, rate_range)
