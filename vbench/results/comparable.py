"""Whether two runs measure the same thing. Merging, ranking, gating and submitting all ask `find_differences`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Flag, auto
from pathlib import PurePath

from vbench import files
from vbench.errors import InputError
from vbench.names import DEFAULT_CLIP_LENGTHS
from vbench.results.records import ANY_PROTOCOL, Method, Record, Run, VideoFormat, group_by_prompt

type Labels = tuple[str, str]  # what messages call the two runs

# What a published row is assumed to have been scored by.
_LEADERBOARD_OPTIONS = {"imaging_mode": "longer", "clip_lengths": DEFAULT_CLIP_LENGTHS, "split_scenes": False}
_LEADERBOARD_METHOD = Method(rule="", weights={}, options=_LEADERBOARD_OPTIONS, verified=True)
_MAX_DIFFERENCES_SHOWN = 5


class NotComparableError(InputError):
    """The runs differ in a way that would make a verdict meaningless."""


class Aspect(Flag):
    """A way in which two runs can differ. Each caller names those that it cannot accept."""

    PROFILE = auto()  # with the protocol
    SUITE = auto()  # by its name; CASES compares the prompts themselves
    GENERATOR = auto()
    SCORES = auto()  # only one run has a score for a dimension
    METHODS = auto()  # a dimension's presence, rule, metric weights and options
    CASES = auto()  # prompts, their targets and their input images
    COVERAGE = auto()  # the second run lacks or failed videos of the first
    FORMAT = auto()  # resolution, frame rate and frame count
    CODEC = auto()

    KIND = PROFILE | SUITE
    MEASUREMENT = PROFILE | METHODS | CASES | COVERAGE


def find_differences(
    first: Run,
    second: Run,
    aspects: Aspect,
    dimensions: Sequence[str] = (),
    labels: Labels = ("the baseline", "the candidate"),
) -> list[str]:
    """Return a clause for each difference in `aspects`, over `dimensions`."""
    if Aspect.PROFILE in aspects and (differences := list(_compare_profiles(first, second, labels))):
        return differences  # every method would differ too
    differences = []
    if Aspect.SUITE in aspects and first.suite != second.suite:
        differences.append(f"{labels[0]} has the {first.suite_name} suite, and {labels[1]} the {second.suite_name} one")
    if Aspect.GENERATOR in aspects and _get_fingerprint(first) != _get_fingerprint(second):
        differences.append("the generator, its weights or its settings differ")
    for dimension in dimensions:
        differences += _compare_dimension(first, second, aspects, dimension, labels)
    if aspects & (Aspect.FORMAT | Aspect.CODEC):
        differences += _compare_formats(first, second, aspects, dimensions, labels)
    return list(dict.fromkeys(differences))


def join_differences(differences: Sequence[str]) -> str:
    """Return the first few differences as one clause."""
    hidden_count = len(differences) - _MAX_DIFFERENCES_SHOWN
    remainder = [f"and {hidden_count} more"] if hidden_count > 0 else []
    return "; ".join([*differences[:_MAX_DIFFERENCES_SHOWN], *remainder])


def pair_records(baseline: Run, candidate: Run, dimension: str) -> tuple[list[Record], list[Record]]:
    """Return both runs' records, without the videos that the baseline has no result for."""
    before = [record for record in baseline.by_dimension[dimension] if record.covered]
    after = candidate.by_dimension[dimension]
    if _selects_own_videos(dimension, baseline, candidate):
        return before, after
    expected_samples = _get_samples(before)
    return before, [record for record in after if (record.prompt, record.index) in expected_samples]


def hash_generation_inputs(fingerprint: str, prompt: str, input_hashes: dict[str, str]) -> str:
    """Return the hash that a generated video carries of what it was made from."""
    return files.value_hash([fingerprint, prompt, input_hashes])[:16]


def _compare_profiles(first: Run, second: Run, labels: Labels) -> Iterator[str]:
    protocols = first.labelled_protocol, second.labelled_protocol
    if first.profile != second.profile:
        yield f"{labels[0]}'s profile is {first.profile}, and {labels[1]}'s profile is {second.profile}"
    elif protocols[0] != protocols[1] and ANY_PROTOCOL not in protocols:
        yield f"{labels[0]}'s protocol is {protocols[0]}, and {labels[1]}'s protocol is {protocols[1]}"


def _get_fingerprint(run: Run) -> str | None:
    return run.source if run.generation else None


def _compare_dimension(first: Run, second: Run, aspects: Aspect, dimension: str, labels: Labels) -> Iterator[str]:
    if Aspect.SCORES in aspects and (dimension in first.scores) != (dimension in second.scores):
        yield f"{labels[dimension in first.scores]} has no score for {dimension}"
        return
    first_method, second_method = _get_method(first, dimension), _get_method(second, dimension)
    if first_method is None or second_method is None:
        if Aspect.METHODS in aspects:
            yield f"{labels[first_method is not None]} has no {dimension}"
        return
    if Aspect.METHODS in aspects:
        yield from _compare_methods(first_method, second_method, dimension, labels)
    if dimension not in first.methods or dimension not in second.methods:  # a published row has no records
        if Aspect.COVERAGE in aspects and not all(record.covered for record in second.by_dimension.get(dimension, ())):
            yield f"videos of {labels[1]} for {dimension} are missing or failed"
        return
    case_differences = list(_compare_cases(first, second, dimension, labels)) if Aspect.CASES in aspects else []
    yield from case_differences
    if Aspect.COVERAGE in aspects and not case_differences:
        yield from _compare_coverage(first, second, dimension, labels)


def _get_method(run: Run, dimension: str) -> Method | None:
    return run.methods.get(dimension, _LEADERBOARD_METHOD if dimension in run.stated else None)


def _compare_methods(first: Method, second: Method, dimension: str, labels: Labels) -> Iterator[str]:
    if first.rule and second.rule:
        option_names = first.options.keys() | second.options.keys()
        if first.rule != second.rule:
            yield f"{dimension} was computed by {first.rule} and by {second.rule}"
        for asset in sorted({name for name, _ in first.weights.items() ^ second.weights.items()}):
            yield f"the metric weights in {asset} differ"
    else:  # another program's results name no method, so they count as the published one
        option_names = first.options.keys() & second.options.keys()
        if not (first.verified and second.verified):
            yield f"{labels[first.verified]}'s metric weights are not the published ones"
    for name in sorted(option_names - {"precision"}):
        values = first.options.get(name), second.options.get(name)
        if values[0] != values[1]:
            yield f"{name} for {dimension} is {values[0]} in {labels[0]} and {values[1]} in {labels[1]}"


def _compare_cases(first: Run, second: Run, dimension: str, labels: Labels) -> Iterator[str]:
    before, after = group_by_prompt(first.by_dimension[dimension]), group_by_prompt(second.by_dimension[dimension])
    shared_prompts = [prompt for prompt in before if prompt in after]
    if before.keys() != after.keys() and not (shared_prompts and drops_omitted_rows(dimension, first, second)):
        example = min(before.keys() ^ after.keys())
        yield f"the prompts for {dimension} differ: only {labels[example in after]} has {example!r}"
        return
    for prompt in shared_prompts:
        targets = [{record.target_hash for record in records[prompt]} - {None} for records in (before, after)]
        if targets[0] and targets[1] and targets[0].isdisjoint(targets[1]):
            yield f"the targets (auxiliary_info) for {dimension} differ, as for {prompt!r}"
            return
        if not _have_same_inputs(first, before[prompt], second, after[prompt]):
            yield f"the input images or videos for {dimension} differ, as for {prompt!r}"
            return


def _have_same_inputs(first: Run, first_records: list[Record], second: Run, second_records: list[Record]) -> bool:
    """Return whether one prompt's videos were conditioned on the same files. Unknown inputs count as the same."""
    first_inputs, second_inputs = _get_inputs(first_records), _get_inputs(second_records)
    if first_inputs and second_inputs:
        return first_inputs == second_inputs
    if first_inputs:
        return _match_generation_hashes(second, second_records, first_inputs)
    return not second_inputs or _match_generation_hashes(first, first_records, second_inputs)


def _match_generation_hashes(run: Run, records: list[Record], inputs: set[frozenset[tuple[str, str]]]) -> bool:
    """Format 1 keeps only a hash over the generator, the prompt and the inputs."""
    videos = run.get_generation_value("videos") or {}
    recorded = {videos[name]["inputs"] for record in records if (name := PurePath(record.video).name) in videos}
    return recorded <= {hash_generation_inputs(run.source, records[0].prompt, dict(each)) for each in inputs}


def _get_inputs(records: Iterable[Record]) -> set[frozenset[tuple[str, str]]]:
    return {frozenset(record.input_hashes.items()) for record in records if record.input_hashes is not None}


def _compare_coverage(first: Run, second: Run, dimension: str, labels: Labels) -> Iterator[str]:
    after = second.by_dimension[dimension]
    expected_samples = _get_samples(record for record in first.by_dimension[dimension] if record.covered)
    gaps = {
        "failed": _get_samples(record for record in after if record.status == "failed"),
        "lacks": _get_samples(record for record in after if record.status == "missing"),
    }
    if not _selects_own_videos(dimension, first, second):
        gaps["lacks"] |= expected_samples - _get_samples(after)
    for verb, samples in gaps.items():
        if lost := expected_samples & samples:
            prompt, index = min(lost)
            example = f"sample {index} of {prompt!r}"
            yield f"{labels[1]} {verb} {len(lost)} of {labels[0]}'s videos for {dimension}, such as {example}"


def _compare_formats(first: Run, second: Run, aspects: Aspect, dimensions: Sequence[str], labels: Labels) -> list[str]:
    """Return one clause for each property that differs between paired videos."""
    differences: dict[str, str] = {}
    for dimension in dimensions:
        if dimension not in first.methods or dimension not in second.methods:
            continue
        before, after = map(_get_formats_by_prompt, pair_records(first, second, dimension))
        format_pairs = dict.fromkeys((before[prompt], after[prompt]) for prompt in before if prompt in after)
        for formats in format_pairs:
            old, new = map(_describe_formats, formats)
            names = [name for name in old if name in new and old[name] != new[name]]
            for name in names:
                if (Aspect.CODEC if name == "codec" else Aspect.FORMAT) in aspects:
                    message = f"the {name} is {old[name]} in {labels[0]} and {new[name]} in {labels[1]}"
                    differences.setdefault(name, message)
    if differences.keys() & {"frame rate", "frame count"}:
        differences.pop("duration", None)
    return list(differences.values())


def _get_formats_by_prompt(records: Iterable[Record]) -> dict[str, frozenset[tuple[VideoFormat | None, float]]]:
    groups = group_by_prompt(record for record in records if record.content)
    return {prompt: frozenset((each.video_format, each.seconds) for each in group) for prompt, group in groups.items()}


def _describe_formats(formats: Iterable[tuple[VideoFormat | None, float]]) -> dict[str, str]:
    values = defaultdict(set)
    for video_format, seconds in formats:
        if seconds:  # all that format 1 records of a video that was not generated
            values["duration"].add(f"{seconds:.3g} s")
        for name, value in video_format.describe_properties().items() if video_format else ():
            values[name].add(value)
    return {name: " or ".join(sorted(texts)) for name, texts in values.items()}


def drops_omitted_rows(dimension: str, *runs: Run) -> bool:
    """Return whether a run comes from VBench's own files, which have no row for a video that color excludes."""
    return dimension == "color" and any(not run.methods[dimension].rule for run in runs)


def _selects_own_videos(dimension: str, *runs: Run) -> bool:
    is_filtered = any("static_filter" in run.methods[dimension].options for run in runs)
    return is_filtered or drops_omitted_rows(dimension, *runs)


def _get_samples(records: Iterable[Record]) -> set[tuple[str, int]]:
    return {(record.prompt, record.index) for record in records}
