"""Decide whether a candidate is worse than a baseline, or differs only by noise."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from vbench.names import DIMENSIONS
from vbench.results import defects, statistics
from vbench.results.comparable import Aspect, NotComparableError, find_differences, join_differences, pair_records
from vbench.results.comparisons import ScoreComparison, compare_defects, compare_dimension, compare_headline
from vbench.results.gate_options import ALPHA, MIN_PROMPTS, GateOptions
from vbench.results.records import STOPPED_EARLY, Run

_MAX_SAMPLE_FACTOR = 900  # more prompts than this many times today's are not practical


class Outcome(Enum):
    """The values are exit codes."""

    PASSED = 0
    REGRESSED = 1
    INCONCLUSIVE = 3


@dataclass(frozen=True)
class Verdict:
    """The outcome of a gate, with all that it rests on."""

    outcome: Outcome
    reason: str
    comparisons: list[ScoreComparison]  # the headline, the dimensions, then the defects
    regressed: set[str]
    baseline: Run
    candidate: Run
    options: GateOptions


def require_comparable(baseline: Run, candidate: Run, options: GateOptions) -> None:
    """Raise NotComparableError unless the candidate measures all that the gate must test, as the baseline did."""
    if options.dimensions is None and baseline.unknown_dimensions:
        raise NotComparableError(
            f"Not comparable: the baseline has {', '.join(baseline.unknown_dimensions)}, which this release cannot "
            "test. Name the dimensions to gate with --dimension."
        )
    dimensions = _get_tested_dimensions(baseline, candidate, options)
    if differences := find_differences(baseline, candidate, Aspect.MEASUREMENT, dimensions):
        lacks_dimensions = options.dimensions is None and not baseline.methods.keys() <= candidate.methods.keys()
        hint = " To gate fewer dimensions, name them with --dimension." if lacks_dimensions else ""
        raise NotComparableError(f"Not comparable: {join_differences(differences)}.{hint}")
    differences = find_differences(baseline, candidate, Aspect.FORMAT, dimensions)
    if differences and not options.allow_format_change:
        raise NotComparableError(
            f"Not comparable: {join_differences(differences)}. "
            "That moves scores by itself; add --allow_format_change if it is intended."
        )


def compare_runs(baseline: Run, candidate: Run, options: GateOptions) -> Verdict:
    """Return the verdict on a complete candidate."""
    require_comparable(baseline, candidate, options)
    dimensions = _get_tested_dimensions(baseline, candidate, options)
    before, after = {}, {}
    for name in dimensions:
        before[name], after[name] = pair_records(baseline, candidate, name)
    _require_checkpoint_effect(baseline, candidate, before, after)
    is_same_output = defects.have_equal_scores(before, after) and defects.have_equal_frames(before, after) is not False
    scores = [
        compare_dimension(name, before[name], after[name], options.margins, is_same_output) for name in dimensions
    ]
    rows = [row for row in scores if row]
    headline_parts = [row for row in rows if row.name in (options.dimensions or baseline.methods)]
    unscored = [name for name, row in zip(dimensions, scores, strict=True) if not row]
    if headline_parts:
        rows.insert(0, compare_headline(headline_parts, options.margins))
        unscored = [name for name in unscored if name in baseline.scores]
    rows += compare_defects(baseline, candidate, before, after, options.margins)
    p_values = {row.name: row.difference.p_below_zero for row in rows if row.prompt_count >= MIN_PROMPTS}
    significant = statistics.select_significant_holm(p_values, options.alpha)
    regressed = {row.name for row in rows if row.name in significant and row.exceeds_margin}
    outcome, reason = _decide_outcome(rows, regressed, unscored, options.alpha)
    return Verdict(outcome, reason, rows, regressed, baseline, candidate, options)


def find_early_regression(baseline: Run, candidate: Run, options: GateOptions) -> Verdict | None:
    """Return the verdict on the prompts that an unfinished candidate has reached, if that is Regressed."""
    unreached = {(record.dimension, record.prompt) for record in candidate.records if record.reason == STOPPED_EARLY}
    partial_runs = [
        replace(run, records=[record for record in run.records if (record.dimension, record.prompt) not in unreached])
        for run in (baseline, candidate)
    ]
    try:
        verdict = compare_runs(partial_runs[0], partial_runs[1], options)
    except NotComparableError:
        return None  # the comparison of the whole runs gives the reason
    return replace(verdict, baseline=baseline, candidate=candidate) if verdict.outcome is Outcome.REGRESSED else None


def _get_tested_dimensions(baseline: Run, candidate: Run, options: GateOptions) -> list[str]:
    """A frozen video improves most scores, so dynamic_degree is tested whenever both runs have it."""
    names = set(options.dimensions or baseline.methods)
    names |= {"dynamic_degree"} & baseline.methods.keys() & candidate.methods.keys()
    return [name for name in DIMENSIONS if name in names]


def _require_checkpoint_effect(
    baseline: Run, candidate: Run, before: defects.RecordsByDimension, after: defects.RecordsByDimension
) -> None:
    if not baseline.generation or not candidate.generation:
        return
    if baseline.checkpoint_hashes != candidate.checkpoint_hashes and defects.have_equal_videos(before, after):
        raise NotComparableError(
            "Not comparable: the checkpoint differs from the baseline's, but every video is identical to the "
            "baseline's. The generator probably ignores its checkpoint."
        )


def _decide_outcome(
    rows: Sequence[ScoreComparison], regressed: set[str], unscored: Sequence[str], alpha: float
) -> tuple[Outcome, str]:
    objections = [row.objection for row in rows if row.objection]
    if regressed:
        names = ", ".join(row.name for row in rows if row.name in regressed)
        causes = "".join(f"; {objection}" for objection in objections)
        return Outcome.REGRESSED, f"{names} fell by more than the margin, and by more than noise{causes}."
    if unscored:
        return Outcome.INCONCLUSIVE, f"no pair of videos could be scored on {', '.join(unscored)}."
    if objections:
        return Outcome.INCONCLUSIVE, f"{'; '.join(objections)}."
    smallest = min(reversed(rows), key=lambda row: (row.prompt_count, row.name not in DIMENSIONS))
    if smallest.prompt_count < MIN_PROMPTS:
        return Outcome.INCONCLUSIVE, (
            f"{smallest.name} has {smallest.prompt_count} prompts. At least {MIN_PROMPTS - smallest.prompt_count} "
            "more are needed, in both the baseline and the candidate."
        )
    if unsettled := [row for row in rows if row.needs_bound and row.lower_bound < -row.margin]:
        falls = "; ".join(f"{row.name} may have fallen by up to {-row.lower_bound:.2f} points" for row in unsettled)
        return Outcome.INCONCLUSIVE, f"{falls}. {_format_sample_size_hint(rows, unsettled, alpha)}"
    return (
        Outcome.PASSED,
        f"nothing regressed, and the headline's 95% bound, {rows[0].lower_bound:+.2f}, is within the margin.",
    )


def _format_sample_size_hint(
    rows: Sequence[ScoreComparison], unsettled: Sequence[ScoreComparison], alpha: float
) -> str:
    """Name the nearer verdict: any one row showing a regression, or all the unsettled bounds within their margins."""
    factors = [_find_sample_factor(row, -row.difference.value, alpha / len(rows)) for row in rows if row.exceeds_margin]
    factors.append(max(_find_sample_factor(row, row.difference.value + row.margin, ALPHA) for row in unsettled))
    if min(factors) >= _MAX_SAMPLE_FACTOR:
        return "The change is so near the margin that no practical number of prompts would settle it."
    extra_prompts = max(1, round(rows[0].difference.prompt_count * (min(factors) - 1)))
    return f"About {extra_prompts:,} more prompts, in both the baseline and the candidate, would settle it."


def _find_sample_factor(row: ScoreComparison, half_width: float, alpha: float) -> float:
    """Return how many times the prompts it takes to narrow the row's bound to `half_width`."""
    prompt_count = row.difference.prompt_count
    required_count = bisect_left(
        range(_MAX_SAMPLE_FACTOR * prompt_count),
        True,
        lo=prompt_count,
        key=lambda count: row.difference.compute_half_width(alpha, count / prompt_count) <= half_width,
    )
    return required_count / prompt_count
