"""Pair videos that are named by their prompt's number, such as `7.mp4`, `clip_007.mp4` or `rank0-7-1_ema.mp4`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vbench.suite.notes import quote
from vbench.suite.samples import Prompt, tidy

_PLAIN_STEM = re.compile(r"([0-9]+)\s*(?:-([0-9]+))?")
_DIGITS = re.compile(r"([0-9]{1,18})")
_PROCESS_LABEL = re.compile(r"(?<![a-z])(rank|gpu)[-_]?[0-9]+", re.IGNORECASE)
_SEED_LABEL = re.compile(r"seed[-_=]?$", re.IGNORECASE)

type NumberedSamples = dict[str, tuple[int, int]]  # {name: (prompt number, sample index)}


class NumberingError(ValueError):
    """The videos are numbered, but the numbers have no interpretation or several."""


@dataclass(frozen=True)
class Numbering:
    """Each numbered video's row in the prompt list, counted from 0, and its sample index."""

    samples: NumberedSamples
    uses_identifiers: bool = False


def match_numbers(videos: Mapping[str, str], prompts: Sequence[Prompt]) -> Numbering:
    """Pair `videos`, {name: stem}, by the prompts' ids or else by their rows. Empty if most are not numbered alike."""
    samples = _parse_plain_stems(videos) or _parse_affixed_stems(videos, len(prompts))
    if not samples:
        return Numbering({})
    numbers = {number for number, _ in samples.values()}
    rows = _index_identifiers(prompts)
    uses_identifiers = numbers <= rows.keys()
    if not uses_identifiers:
        base = _choose_base(numbers, len(prompts))
        # Only a video numbered 0, where no id is, shows that the numbers are not ids.
        if numbers & rows.keys() and 0 not in numbers - rows.keys():
            raise NumberingError("the video numbers match only some of the prompts' ids, which differ from their rows")
        rows = {number: number - base for number in numbers}
    return Numbering({name: (rows[number], index) for name, (number, index) in samples.items()}, uses_identifiers)


def _choose_base(numbers: set[int], prompt_count: int) -> int:
    bases = [base for base in (0, 1) if base <= min(numbers) and max(numbers) < base + prompt_count]
    if len(bases) != 1:
        problem = "could be counted from 0 or from 1" if bases else "do not fit"
        raise NumberingError(
            f"the videos are numbered {min(numbers)} to {max(numbers)}, and the {prompt_count} prompts {problem}"
        )
    return bases[0]


def _index_identifiers(prompts: Sequence[Prompt]) -> dict[int, int]:
    """Return {number: row} if every prompt's id holds one number of its own, as "7" and "p007" do."""
    rows: dict[int, int] = {}
    for row, prompt in enumerate(prompts):
        numbers = _DIGITS.findall(prompt.identifier or "")
        if len(numbers) != 1 or prompts[rows.setdefault(int(numbers[0]), row)].text != prompt.text:
            return {}
    return rows


def _parse_plain_stems(videos: Mapping[str, str]) -> NumberedSamples:
    """Parse `<number>` and `<number>-<index>`."""
    matches = {name: _PLAIN_STEM.fullmatch(tidy(stem)) for name, stem in videos.items()}
    samples = {name: (int(match[1]), int(match[2] or 0)) for name, match in matches.items() if match}
    return samples if 2 * len(samples) > len(videos) else {}


def _parse_affixed_stems(videos: Mapping[str, str], prompt_count: int) -> NumberedSamples:
    """Parse names that differ only in their numbers. A number that never changes is part of the prefix or suffix."""
    numbers_by_template: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(dict)
    for name, stem in videos.items():
        parts = _DIGITS.split(_PROCESS_LABEL.sub(r"\1", tidy(stem)))
        numbers_by_template[*parts[::2]][name] = list(map(int, parts[1::2]))
    template, numbers = max(numbers_by_template.items(), key=lambda item: len(item[1]))
    columns = [set(column) for column in zip(*numbers.values(), strict=True)]
    varying = [position for position, column in enumerate(columns) if len(column) > 1]
    candidates = [position for position in varying if not _SEED_LABEL.search(template[position])]
    if 2 * len(numbers) <= len(videos) or not candidates:
        return {}
    prompt_position = candidates[0]
    if len(varying) > 2 or _has_rival_column(template, columns, candidates, prompt_count):
        raise NumberingError(f"more than one number in {quote(next(iter(numbers)))} could be the prompt's")
    sample_position = next((position for position in varying if position != prompt_position), None)
    if sample_position is None:
        return {name: (values[prompt_position], 0) for name, values in numbers.items()}
    samples = {name: (values[prompt_position], values[sample_position]) for name, values in numbers.items()}
    is_index = sample_position in candidates and 0 in columns[sample_position]
    return samples if is_index else _renumber_samples(samples)


def _has_rival_column(
    template: tuple[str, ...], columns: list[set[int]], candidates: list[int], prompt_count: int
) -> bool:
    """Return whether the prompt's number may be another than the first that varies."""
    first = candidates[0]
    if len(candidates) == 2:  # the sample index may come first
        return len(columns[candidates[1]]) == prompt_count != len(columns[first])
    if first == 0 or template[first] not in ("-", "_"):
        return False
    # In clip_0_0 and clip_0_1, the videos may all be samples of the first prompt.
    prefix = template[first - 1]
    stands_alone = prefix.endswith(("-", "_", " ")) or (first == 1 and not prefix)
    return stands_alone and columns[first - 1] <= {0, 1} and not _SEED_LABEL.search(prefix)


def _renumber_samples(samples: NumberedSamples) -> NumberedSamples:
    """Replace seeds, or indices that start above 0, with their order among the prompt's videos."""
    counts: Counter[int] = Counter()
    renumbered = {}
    for name, (number, _) in sorted(samples.items(), key=lambda item: item[1]):
        renumbered[name] = number, counts[number]
        counts[number] += 1
    return {name: renumbered[name] for name in samples}
