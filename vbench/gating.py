"""Gate a run as it is made, and stop generating once it has regressed."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

from vbench.results import gate
from vbench.results.gate_options import ALPHA, ALPHA_SPENDING, MIN_PROMPTS, GateOptions
from vbench.results.records import Run
from vbench.suite.samples import Sample
from vbench.suite.suites import narrowed, prompt_order


@dataclass(frozen=True)
class Stage:
    """The samples to add before one look at the run, and the error rate that the look may spend."""

    samples: list[Sample]
    alpha: float
    is_last: bool


def plan_stages(samples: list[Sample], stop_early: bool) -> list[Stage]:
    """Split the samples into the looks of ALPHA_SPENDING, or keep them as one stage."""
    if not stop_early:
        return [Stage(samples, ALPHA, is_last=True)]
    order = prompt_order(samples)

    def is_first_look(look: float, sample: Sample, dimension: str) -> bool:
        """Each look takes enough prompts of a dimension to test it."""
        index, prompt_count = order[dimension][sample.prompt.text], len(order[dimension])
        return look == next(
            fraction for fraction in ALPHA_SPENDING if index < max(MIN_PROMPTS, math.floor(fraction * prompt_count))
        )

    samples_by_look = {look: narrowed(samples, partial(is_first_look, look)) for look in ALPHA_SPENDING}
    looks = [look for look in samples_by_look if samples_by_look[look]]
    # A look that adds nothing leaves its part of the error rate to the next; the last has all that is left.
    alphas: dict[float, float] = defaultdict(float)
    for look, alpha in ALPHA_SPENDING.items():
        alphas[next((later for later in looks if later >= look), looks[-1])] += alpha
    return [Stage(samples_by_look[look], alphas[look], look == looks[-1]) for look in looks]


@dataclass(frozen=True)
class Gate:
    """The baseline of a run that is being made."""

    baseline: Run
    options: GateOptions

    def require_comparable(self, expected_run: Run) -> None:
        """Refuse before the work a run that could not be compared after it."""
        gate.require_comparable(self.baseline, expected_run, self._get_options(expected_run, ALPHA))

    def compare_stage(self, run: Run, stage: Stage) -> gate.Verdict | None:
        """Return the verdict after `stage`, or None if the run must go on."""
        options = self._get_options(run, stage.alpha)
        if stage.is_last:
            return gate.compare_runs(self.baseline, run, options)
        return gate.find_early_regression(self.baseline, replace(run, early_stop=options), options)

    def _get_options(self, run: Run, alpha: float) -> GateOptions:
        """--dimension may also name dimensions that the baseline lacks. They are scored, but not gated."""
        if self.options.dimensions is None:
            return replace(self.options, alpha=alpha)
        shared_dimensions = tuple(name for name in run.methods if name in self.baseline.methods)
        return replace(self.options, alpha=alpha, dimensions=shared_dimensions or tuple(run.methods))
