"""Find each sample of a suite's prompts, in one directory or in VBench's directory for each dimension."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from vbench.errors import InputError
from vbench.suite.folders import folders_for, scan_directory
from vbench.suite.notes import format_note, quote
from vbench.suite.rules import ROW_NUMBER_RULE, Match, Pairing, format_match_notes, pair_videos
from vbench.suite.samples import Prompt, Sample, SampleSet, file_stem
from vbench.suite.suites import dimensions_of


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Matching keeps several acyclic objects for each video, and the collector would scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def match_suite(
    prompts: Sequence[Prompt], root: Path, counts: Mapping[str, int | None], read_frame: bool = False
) -> list[Sample]:
    """Return the samples of `find_suite_samples`, without its notes."""
    return find_suite_samples(prompts, root, counts, read_frame).samples


@_pause_garbage_collection()
def find_suite_samples(
    prompts: Sequence[Prompt], root: Path, counts: Mapping[str, int | None], read_frame: bool = False
) -> SampleSet:
    """Return each dimension's count of samples for every prompt, with the absent ones marked.

    A count of None takes all that are there, in the order of their names as VBench's static filter does.
    """
    search_paths = {dimension: folders_for(root, dimension) for dimension in counts}
    directories = {
        path: _VideoDirectory(path, prompts, tuple(counts), read_frame)
        for path in dict.fromkeys(path for paths in search_paths.values() for path in paths)
    }
    candidates = {dimension: [directories[path] for path in paths] for dimension, paths in search_paths.items()}
    samples = []
    for prompt in prompts:
        dimension_groups = defaultdict(list)
        for dimension in dimensions_of(prompt, tuple(counts)):
            holders = (directory for directory in candidates[dimension] if directory.get_claims(prompt))
            dimension_groups[next(holders, candidates[dimension][0]), counts[dimension]].append(dimension)
        for (directory, count), dimensions in dimension_groups.items():
            samples += directory.build_samples(prompt, count, tuple(dimensions))
    if samples and all(sample.absence for sample in samples):
        raise InputError(
            f"No video in {root} matches the prompts{directories[samples[0].path.parent].explain_mismatch(samples[0])} "
            "To score videos of your own prompts, add --mode custom_input."
        )
    return SampleSet(samples, _format_notes(list(directories.values())))


class _VideoDirectory:
    """The videos of one directory, by the sample that each claims to be."""

    def __init__(self, path: Path, prompts: Sequence[Prompt], dimensions: tuple[str, ...], read_frame: bool) -> None:
        self.path, self.listing = path, scan_directory(path, read_frame)
        self.pairing = _check_row_numbers(pair_videos(self.listing.videos, prompts), prompts, dimensions)
        self.used_names: dict[str, None] = {}
        self.requested_names: set[str] = set()
        self._claims: dict[Prompt | str, dict[int, list[str]]] = {}
        for name, match in self.pairing.matches.items():
            self._claims.setdefault(match.get_owner(), {}).setdefault(match.sample_index or 0, []).append(name)

    def get_claims(self, prompt: Prompt) -> dict[int, list[str]]:
        """Return the names of the prompt's videos, by sample index."""
        return self._claims.get(prompt.text, {}) | self._claims.get(prompt, {})

    def build_samples(self, prompt: Prompt, count: int | None, dimensions: tuple[str, ...]) -> list[Sample]:
        """Return the first `count` samples of `prompt`, or all that are there if `count` is None."""
        claims, samples = self.get_claims(prompt), []
        for names in claims.values():
            self.requested_names.update(names)
        for index in range(count) if count else sorted(claims, key=str) or [0]:
            if index in claims:
                name, absence = self._choose_file(claims[index]), ""
                self.used_names[name] = None
            else:
                name, absence = f"{file_stem(prompt.text)}-{index}.mp4", "not found"
            samples.append(Sample(prompt, index, self.path / name, dimensions, absence))
        return samples

    def _choose_file(self, names: list[str]) -> str:
        if len(names) == 1:
            return names[0]
        priorities = {name: self.pairing.matches[name].get_priority() for name in names}
        best, second, *_ = sorted(names, key=priorities.__getitem__)
        if priorities[best] == priorities[second]:
            raise InputError(f"Two videos in {self.path} claim one sample: {best!r} and {second!r}.")
        return best

    def explain_mismatch(self, sample: Sample) -> str:
        """Return the end of a sentence on why no video matched, given a sample that was expected."""
        problem = f": {self.pairing.numbering_problem}" if self.pairing.numbering_problem else ""
        example = quote(next(iter(self.listing.videos))) if self.listing.videos else "no videos"
        return f"{problem}. Expected a name like {quote(sample.path.name)}, and found {example}."


def _check_row_numbers(pairing: Pairing, prompts: Sequence[Prompt], dimensions: tuple[str, ...]) -> Pairing:
    """Reject row numbers that may count another list than the suite: the user's own, or one dimension's."""
    numbered = {match.prompt for match in pairing.matches.values() if match.rule is ROW_NUMBER_RULE}
    if not numbered:
        return pairing
    last_row = max(row for row, prompt in enumerate(prompts) if prompt in numbered)
    is_half_covered = False
    for dimension in dimensions:
        dimension_prompts = [prompt for prompt in prompts if dimensions_of(prompt, (dimension,))]
        is_half_covered |= 2 * len(numbered.intersection(dimension_prompts)) > len(dimension_prompts)
        if last_row < len(dimension_prompts) and dimension_prompts[: last_row + 1] != list(prompts[: last_row + 1]):
            return Pairing({}, f"their numbers could count the whole suite or only its {dimension} prompts")
    return pairing if is_half_covered else Pairing({}, "they are numbered, but cover at most half of the prompts")


def _format_notes(directories: list[_VideoDirectory]) -> list[str]:
    matches: list[tuple[str, Match]] = []
    unmatched_names, surplus_names, listing_notes = [], [], []
    for directory in directories:
        listing_notes += directory.listing.format_notes()
        if len(directory.used_names) == len(directory.listing.videos):  # the usual case needs no look-ups
            matches += directory.pairing.matches.items()
            continue
        matches += [(name, directory.pairing.matches[name]) for name in directory.used_names]
        unmatched_names += [name for name in directory.listing.videos if name not in directory.pairing.matches]
        surplus_names += sorted(directory.requested_names - directory.used_names.keys())
    return [
        *format_match_notes(matches, unmatched_names),
        *format_note("Videos beyond --samples_per_prompt, or of a sample that has one, not scored", surplus_names),
        *listing_notes,
    ]
