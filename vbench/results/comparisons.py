"""The rows of a gate: how each score, and each rate of defects, changed from the baseline to the candidate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.names import DIMENSIONS, title
from vbench.results import defects, statistics
from vbench.results.comparable import drops_omitted_rows
from vbench.results.defects import PromptRates, RecordsByDimension
from vbench.results.gate_options import ALPHA, Margins
from vbench.results.records import Record, Run
from vbench.results.statistics import Estimate, PromptMeans
from vbench.results.totals import RATE_DIMENSIONS, normalised

HEADLINE = "headline"

_DUPLICATES_MARGIN = 10  # points; an ignored seed makes at least 50% of the videos duplicates
_WORST_PROMPT_COUNT = 3


@dataclass(frozen=True)
class ScoreComparison:
    """One row of the gate. All figures are in points, and a fall is bad."""

    name: str
    label: str
    baseline: Estimate
    candidate: Estimate
    difference: Estimate
    margin: float
    prompt_count: int  # in the run that has fewer
    worst_prompts: list[tuple[str, float]]
    needs_bound: bool = False  # a pass requires `lower_bound` to be within the margin
    objection: str = ""  # why the candidate cannot pass, even if the fall is not significant

    @property
    def lower_bound(self) -> float:
        """The one-sided 95% bound on the change: the largest fall that is not ruled out."""
        return self.difference.compute_bounds(ALPHA)[0]

    @property
    def exceeds_margin(self) -> bool:
        """Whether the measured fall is larger than the margin."""
        return self.difference.value < -self.margin


def compare_dimension(
    name: str, before: Sequence[Record], after: Sequence[Record], margins: Margins, is_same_output: bool
) -> ScoreComparison | None:
    """Compare one dimension's paired records. Return None if either run has no score."""
    means = statistics.compute_prompt_means(before), statistics.compute_prompt_means(after)
    if not all(means):
        return None
    is_rate = name in RATE_DIMENSIONS and not is_same_output
    old, new = (statistics.convert_to_points(name, statistics.estimate_mean(each, is_rate)) for each in means)
    return ScoreComparison(
        name=name,
        label=title(name),
        baseline=old,
        candidate=new,
        difference=new - old,
        margin=margins.get_margin(name),
        prompt_count=min(map(len, means)),
        worst_prompts=_find_worst_prompts(*means, 100 * (normalised(name, 1) - normalised(name, 0))),
        needs_bound=name in margins.by_dimension,
    )


def compare_headline(parts: Sequence[ScoreComparison], margins: Margins) -> ScoreComparison:
    """Combine dimensions with the Total's weights."""
    label = "Total" if len(parts) == len(DIMENSIONS) else "Weighted mean"
    if len(parts) == 1:
        return replace(parts[0], name=HEADLINE, label=label, worst_prompts=[], needs_bound=True)
    difference = statistics.estimate_aggregate({part.name: part.difference for part in parts})
    return ScoreComparison(
        name=HEADLINE,
        label=label,
        baseline=statistics.estimate_aggregate({part.name: part.baseline for part in parts}),
        candidate=statistics.estimate_aggregate({part.name: part.candidate for part in parts}),
        difference=replace(difference, rate_range=0),  # the binomial bound holds for one rate, not for a mean of scores
        margin=margins.default,
        prompt_count=min(part.prompt_count for part in parts),
        worst_prompts=[],
        needs_bound=True,
    )


def compare_defects(
    baseline: Run, candidate: Run, before: RecordsByDimension, after: RecordsByDimension, margins: Margins
) -> Iterator[ScoreComparison]:
    """Yield a row for each defect that either run has. Its score is the percentage of videos without the defect."""
    for name in before:
        rates = defects.compute_exclusion_rates(
            before[name], after[name], drops_omitted_rows(name, baseline, candidate)
        )
        if row := _compare_rates(f"{name}_included", f"{title(name)}: not excluded", *rates, margins.get_margin(name)):
            is_suspect = row.exceeds_margin and row.difference.p_below_zero < ALPHA
            yield replace(row, objection=f"{name} excludes more of the candidate's videos" if is_suspect else "")
    prompts = sorted({record.prompt for records in before.values() for record in records})
    videos = defects.list_scored_videos(before), defects.list_scored_videos(after)

    old, new = (defects.compute_prompt_rates(((v.prompt, v.is_blank) for v in each), prompts) for each in videos)
    if row := _compare_rates("videos_not_blank", "videos: not blank", old, new, margin=0):
        is_suspect = any(new[prompt] > old[prompt] for prompt in prompts)
        objection = "some videos are one colour throughout, where the baseline's are not"
        yield replace(row, objection=objection if is_suspect else "")

    old, new = (defects.compute_prompt_rates(((v.prompt, v.is_duplicate) for v in each), prompts) for each in videos)
    if row := _compare_rates("videos_not_duplicate", "videos: not duplicates", old, new, _DUPLICATES_MARGIN):
        objection = "the candidate has far more duplicate videos, as if it ignored the seed or the prompt"
        yield replace(row, objection=objection if row.exceeds_margin else "")


def _compare_rates(name: str, label: str, old: PromptRates, new: PromptRates, margin: float) -> ScoreComparison | None:
    if not any(old.values()) and not any(new.values()):
        return None  # a test that cannot reject would only dilute the others
    means = [{prompt: (1 - rate, 1.0) for prompt, rate in rates.items()} for rates in (old, new)]
    baseline, candidate = (statistics.estimate_mean(each).scale(100) for each in means)
    worst_prompts = _find_worst_prompts(means[0], means[1], 100)
    return ScoreComparison(name, label, baseline, candidate, candidate - baseline, margin, len(old), worst_prompts)


def _find_worst_prompts(before: PromptMeans, after: PromptMeans, scale: float) -> list[tuple[str, float]]:
    changes: Mapping[str, float] = {
        prompt: scale * (after[prompt][0] - mean) for prompt, (mean, _) in before.items() if prompt in after
    }
    falls = [(prompt, change) for prompt, change in changes.items() if round(change, 2) < 0]
    return sorted(falls, key=lambda fall: fall[1])[:_WORST_PROMPT_COUNT]
