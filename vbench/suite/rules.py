"""The rules that pair a video's name with a prompt. A name that fits several prompts is paired with none.

`pair_videos` tries NAME_RULES in order, and then the videos' numbers. A prompt file that names its videos needs no
rule: see listed_videos.py.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vbench.suite.folders import remove_video_suffix
from vbench.suite.notes import format_note
from vbench.suite.numbering import NumberingError, match_numbers
from vbench.suite.samples import Prompt, hashed_stem, tidy

MIN_CUT_LENGTH = 20  # a shorter name is more likely a whole prompt that the list lacks

_SAMPLE_INDEX = re.compile(r"(.*)([-_])([0-9]+)\s*", re.DOTALL)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_SEPARATORS = ("-", "", "_")  # before a sample index, most conventional first


def _normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _replace_underscores(text: str) -> str:
    return _normalize_unicode(text).replace("_", " ")


def _remove_punctuation(text: str) -> str:
    if text.isascii():  # several times faster than the regular expression
        return text.encode().translate(None, _ASCII_PUNCTUATION).decode().lower()
    return _NOT_ALPHANUMERIC.sub("", _normalize_unicode(text)).casefold()


def _get_text(prompt: Prompt) -> Iterable[str]:
    return (prompt.text,)


def _get_file_stems(prompt: Prompt) -> Iterable[str]:
    return prompt.text, hashed_stem(prompt.text)


def _get_identifiers(prompt: Prompt) -> Iterable[str]:
    return [remove_video_suffix(name) for name in (prompt.identifier, prompt.output) if name]


@dataclass(frozen=True, eq=False)
class Rule:
    """A name fits a prompt if it equals one of `get_names(prompt)` after `normalize` is applied to both."""

    description: str  # for the summary; empty if the name is the prompt itself
    normalize: Callable[[str], str] = tidy
    get_names: Callable[[Prompt], Iterable[str]] = _get_text
    # If set, the name need only start the prompt, and may be this much shorter than the directory's names were cut.
    cut_tolerance: int | None = None
    selects_row: bool = False  # tells apart two rows with the same text


NAME_RULES = (
    Rule("", _normalize_unicode),
    # Before the looser rules, since a cut name may be another prompt plus a space or a comma.
    Rule("the start of the prompt", _replace_underscores, cut_tolerance=0),
    Rule("", tidy, _get_file_stems),
    Rule("the prompt's id", tidy, _get_identifiers, selects_row=True),
    Rule("the prompt in another letter case", lambda text: tidy(text).casefold()),
    Rule("the prompt with underscores for spaces", lambda text: tidy(_replace_underscores(text))),
    Rule("the prompt without its last dot", lambda text: tidy(_replace_underscores(text)).rstrip(". ")),
    Rule("the prompt without its punctuation", _remove_punctuation),
    Rule("the start of the prompt", _remove_punctuation, cut_tolerance=2),
)
ROW_NUMBER_RULE = Rule("the prompt's number in the list", selects_row=True)
ID_NUMBER_RULE = Rule("the number in the prompt's id", selects_row=True)

# Of two files for one sample, or two readings of one name, the lower rank wins. A whole prompt outranks a cut one.
_RANKS = {
    rule: position if rule.cut_tolerance is None else position + len(NAME_RULES)
    for position, rule in enumerate(NAME_RULES)
}


class Match(NamedTuple):
    """A video's prompt, and the rule that found it."""

    prompt: Prompt
    rule: Rule
    sample_index: int | None  # None if the name has none
    separator: str = "-"  # before the index; empty without one

    def get_owner(self) -> Prompt | str:
        """Return the row that the video belongs to, or the text if it belongs to every row with that text."""
        return self.prompt if self.rule.selects_row else self.prompt.text

    def get_priority(self) -> tuple[int, int]:
        """Return a sort key that puts the best of several files for one sample first."""
        return _RANKS.get(self.rule, 0), _SEPARATORS.index(self.separator)


@dataclass(frozen=True)
class Pairing:
    """The matches of one directory, by file name."""

    matches: dict[str, Match]
    numbering_problem: str = ""  # why numbered videos could not be paired


def pair_videos(videos: Mapping[str, str], prompts: Sequence[Prompt]) -> Pairing:
    """Pair each of `videos`, {name: stem}, with its prompt, where only one prompt is possible."""
    matches = _remove_outranked(_NameMatcher(videos, prompts).match_all())
    if len(matches) == len(videos):
        return Pairing(matches)
    try:
        numbering = match_numbers(videos, prompts)
    except NumberingError as error:
        return Pairing(matches, str(error))
    if not matches.keys() < numbering.samples.keys():  # a stray numbered file does not belong among named ones
        return Pairing(matches)
    rule = ID_NUMBER_RULE if numbering.uses_identifiers else ROW_NUMBER_RULE
    return Pairing({name: Match(prompts[row], rule, index) for name, (row, index) in numbering.samples.items()})


def format_match_notes(matches: Iterable[tuple[str, Match]], unmatched_names: Sequence[str]) -> list[str]:
    """Return a note for each rule that matched a name that is not the prompt itself, and one for the unmatched."""
    matches_by_rule: dict[str, list[tuple[str, Match]]] = defaultdict(list)
    for name, match in matches:
        matches_by_rule[match.rule.description].append((name, match))
    notes = []
    for description, group in matches_by_rule.items():
        name, match = group[0]
        if description:
            notes.append(f"Videos matched by {description}: {len(group)}, such as {name!r} to {match.prompt.text!r}.")
    return notes + format_note("Videos that matched no prompt, or several, not scored", unmatched_names)


def _remove_outranked(matches: dict[str, Match]) -> dict[str, Match]:
    """Keep for each sample only the files that the earliest rule matched."""
    if len({match.rule for match in matches.values()}) < 2:
        return matches
    claims = {
        name: ((match.get_owner(), match.sample_index or 0), _RANKS[match.rule]) for name, match in matches.items()
    }
    best_ranks: dict[tuple[Prompt | str, int], int] = {}
    for sample, rank in claims.values():
        best_ranks[sample] = min(rank, best_ranks.get(sample, rank))
    return {name: matches[name] for name, (sample, rank) in claims.items() if rank == best_ranks[sample]}


class _RuleIndex:
    """The prompts by their normalized names under one rule. A name that several prompts share maps to None."""

    def __init__(self, rule: Rule, prompts: Sequence[Prompt]) -> None:
        self.rule, self._prompts = rule, prompts

    @cached_property
    def prompts_by_key(self) -> dict[str, Prompt | None]:
        """Built on first use, since most directories need few of the rules."""
        prompts_by_key: dict[str, Prompt | None] = {}
        for prompt in self._prompts:
            for name in self.rule.get_names(prompt):
                key = self.rule.normalize(name)
                earlier = prompts_by_key.get(key, prompt)
                prompts_by_key[key] = prompt if earlier is not None and earlier.text == prompt.text else None
        prompts_by_key.pop("", None)
        return prompts_by_key

    @cached_property
    def _sorted_keys(self) -> list[str]:
        return sorted(self.prompts_by_key)

    def find_extensions(self, key: str) -> list[str]:
        """Return up to two keys that start with `key`, or none if `key` is a whole prompt."""
        if not key or key in self.prompts_by_key:
            return []
        start = bisect_left(self._sorted_keys, key)
        return [other for other in self._sorted_keys[start : start + 2] if other.startswith(key)]


class _Reading(NamedTuple):
    """One interpretation of a name. `prompt` is None if the rule fits several."""

    prompt: Prompt | None
    rule: Rule
    sample_index: int | None
    separator: str


class _NameMatcher:
    """Applies NAME_RULES to the names of one directory."""

    def __init__(self, videos: Mapping[str, str], prompts: Sequence[Prompt]) -> None:
        self._videos = videos
        self._indexes = [_RuleIndex(rule, prompts) for rule in NAME_RULES]
        self._splits = list(map(_SAMPLE_INDEX.fullmatch, videos.values()))
        self._texts = [split[1] if split else stem for split, stem in zip(self._splits, videos.values(), strict=True)]
        # A space at the end of every name is a stray one. Otherwise a cut may have left it.
        self._has_stray_spaces = all(text[-1:].isspace() for text in self._texts)

    def match_all(self) -> dict[str, Match]:
        """Return the match of each name that has exactly one.

        A number at the end of a name is a sample index, or else part of the prompt, as in "R2-2".
        """
        readings = dict(zip(self._videos, map(self._read_with_index, self._splits), strict=True))
        if not _follows_vbench_naming(readings.values()):
            whole_readings = dict(zip(self._videos, map(self._read_without_index, self._videos.values()), strict=True))
            readings = _choose_readings(readings, whole_readings)
        return {
            name: Match(reading.prompt, reading.rule, reading.sample_index, reading.separator)
            for name, reading in readings.items()
            if reading and reading.prompt
        }

    def _read_with_index(self, split: re.Match[str] | None) -> _Reading | None:
        found = self._find_prompt(split[1]) if split else None
        return _Reading(*found, int(split[3]), split[2]) if split and found else None

    def _read_without_index(self, stem: str) -> _Reading | None:
        found = self._find_prompt(stem)
        return _Reading(*found, None, "") if found else None

    def _find_prompt(self, text: str) -> tuple[Prompt | None, Rule] | None:
        """Apply the first rule that fits `text`."""
        key_text = text.rstrip() if self._has_stray_spaces else text
        for index in self._indexes:
            rule = index.rule
            if rule.cut_tolerance is None:
                if index.prompts_by_key and (key := rule.normalize(key_text)) in index.prompts_by_key:
                    return index.prompts_by_key[key], rule
            elif self._may_be_cut(text, rule.cut_tolerance) and (
                keys := index.find_extensions(rule.normalize(key_text))
            ):
                return (index.prompts_by_key[keys[0]] if len(keys) == 1 else None), rule
        return None

    def _may_be_cut(self, text: str, tolerance: int) -> bool:
        length = len(_normalize_unicode(text))
        return not self._cut_lengths.isdisjoint(range(length, length + tolerance + 1))

    @cached_property
    def _cut_lengths(self) -> set[int]:
        """Where names may have been cut: at the length of the longest, and of any that ends inside a word."""
        index = next(index for index in self._indexes if index.rule.cut_tolerance == 0)
        keys = [index.rule.normalize(text) for text in self._texts]
        # The number at the end of the longest stem may be part of its prompt.
        lengths = {max(map(len, keys)), max(len(_normalize_unicode(stem)) for stem in self._videos.values())}
        for key in keys:
            extensions = [] if len(key) in lengths else index.find_extensions(key)
            if len(extensions) == 1 and extensions[0][len(key) - 1 : len(key) + 1].isalpha():
                lengths.add(len(key))
        return {length for length in lengths if length >= MIN_CUT_LENGTH}


def _follows_vbench_naming(readings: Collection[_Reading | None]) -> bool:
    """Return whether every name is `<prompt>-<index>`, and each of those prompts has a sample 0."""
    valid = [reading for reading in readings if reading and reading.prompt and reading.separator == "-"]
    with_first_sample = {reading.prompt for reading in valid if reading.sample_index == 0}
    return len(valid) == len(readings) and all(reading.prompt in with_first_sample for reading in valid)


def _choose_readings(
    indexed_readings: dict[str, _Reading | None], whole_readings: dict[str, _Reading | None]
) -> dict[str, _Reading | None]:
    """Where a name has both readings, follow the convention of the names that have only one."""
    readings = {name: reading or whole_readings[name] for name, reading in indexed_readings.items()}
    conflicts = {
        name: (indexed, whole)
        for name, indexed in indexed_readings.items()
        if indexed and (whole := whole_readings[name])
    }
    votes = Counter(reading.separator for name, reading in readings.items() if reading and name not in conflicts)
    return readings | {name: _resolve_conflict(*conflict, votes) for name, conflict in conflicts.items()}


def _resolve_conflict(indexed: _Reading, whole: _Reading, votes: Counter[str]) -> _Reading | None:
    """Return the reading whose separator has more votes or, in a tie, that of the earlier rule."""
    if votes[indexed.separator] != votes[whole.separator]:
        return max(indexed, whole, key=lambda reading: votes[reading.separator])
    if _RANKS[whole.rule] < _RANKS[indexed.rule]:
        return whole
    is_conventional = indexed.separator == "-" and _RANKS[indexed.rule] < _RANKS[whole.rule]
    return indexed if is_conventional or indexed.prompt is whole.prompt else None
