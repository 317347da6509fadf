"""What a reader must know beside a verdict: what was not tested, and what else differs between the runs."""

import json
from collections.abc import Iterator
from typing import Any

from vbench.names import DIMENSIONS
from vbench.redaction import redact_value
from vbench.results.comparable import Aspect, find_differences, join_differences
from vbench.results.gate import Outcome, Verdict
from vbench.results.records import STOPPED_EARLY, Run

_SETTING_KEYS = ("seed", "fps", "rewrite_model")
_MAX_VALUE_LENGTH = 60


def list_verdict_notes(verdict: Verdict) -> Iterator[str]:
    """Yield one sentence for each fact."""
    baseline, candidate = verdict.baseline, verdict.candidate
    rows = [row for row in verdict.comparisons if row.name in DIMENSIONS]
    tested = [row.name for row in rows]
    if verdict.outcome is Outcome.PASSED:
        falls = ", ".join(f"{row.label} {max(0, -row.lower_bound):.2f}" for row in rows)
        yield f"Largest fall not ruled out, in points: {falls}."
    mentioned = [*baseline.methods, *candidate.methods, *baseline.unknown_dimensions, *candidate.unknown_dimensions]
    if len(verdict.options.margins.by_dimension) < len(DIMENSIONS):  # otherwise the margin was given as all=POINTS
        mentioned += verdict.options.margins.by_dimension
    if untested := [name for name in dict.fromkeys(mentioned) if name not in tested]:
        yield f"Not tested: {', '.join(untested)}."
    yield from _describe_gaps("baseline", baseline)
    yield from _describe_gaps("candidate", candidate)
    if differences := find_differences(baseline, candidate, Aspect.FORMAT | Aspect.CODEC, tested):
        yield f"The video formats differ, which moves scores by itself: {join_differences(differences)}."
    if baseline.generation and candidate.generation:
        yield from _describe_changes("Generation settings", _get_settings(baseline), _get_settings(candidate))
    if baseline.libraries and candidate.libraries:
        shared_names = baseline.libraries.keys() & candidate.libraries.keys()
        old, new = ({name: run.libraries[name] for name in shared_names} for run in (baseline, candidate))
        yield from _describe_changes("Library versions", old, new)


def _describe_gaps(label: str, run: Run) -> Iterator[str]:
    gaps = [record for record in run.records if not record.covered]
    if unreached := {record.video for record in gaps if record.reason == STOPPED_EARLY}:
        yield f"The {label} stopped early, and did not reach {len(unreached)} of its videos."
    if videos := list(dict.fromkeys(record.video for record in gaps if record.reason != STOPPED_EARLY)):
        yield f"The {label} lacks or failed {len(videos)} of its videos, which were not compared, such as {videos[0]}."


def _get_settings(run: Run) -> dict[str, Any]:
    settings = {key: run.get_generation_value(key) for key in _SETTING_KEYS}
    for key in ("sampler", "arguments"):
        if isinstance(values := run.get_generation_value(key), dict):
            settings |= values
    return redact_value(settings)  # format 1 stored secrets as they were given


def _describe_changes(subject: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    changes = [
        f"{name} is {_format_value(old.get(name))} in the baseline and {_format_value(new.get(name))} in the candidate"
        for name in dict.fromkeys([*old, *new])
        if old.get(name) != new.get(name)
    ]
    if changes:
        yield f"{subject} differ: {join_differences(changes)}."


def _format_value(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."
