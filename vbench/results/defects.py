"""Defects that scores hide or reward: excluded, blank and duplicate videos, and a checkpoint that had no effect."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from vbench.results.records import Record, group_by_prompt

type RecordsByDimension = Mapping[str, Sequence[Record]]
type PromptRates = dict[str, float]  # prompt: the fraction of its videos that have a defect

# Fewer distinct scores than this could agree by chance, as yes-or-no verdicts do.
_MIN_DISTINCT_SCORES = 3


@dataclass(frozen=True)
class ScoredVideo:
    """What the records say of one video's frames."""

    prompt: str
    path: str
    is_blank: bool
    is_duplicate: bool  # an earlier sample of the same dimension has the same frames


def list_scored_videos(records: RecordsByDimension) -> list[ScoredVideo]:
    """Return each video once. Duplicates are counted within a dimension, since dimensions may share copies."""
    videos: dict[tuple[str, str], ScoredVideo] = {}
    for dimension_records in records.values():
        seen_frames = set()
        for (prompt, _), clips in sorted(_group_by_sample(dimension_records).items()):
            frames = tuple(clip.frames_hash or clip.content for clip in clips)
            video = ScoredVideo(prompt, clips[0].video, all(clip.is_blank for clip in clips), frames in seen_frames)
            seen_frames.add(frames)
            if video.is_duplicate or (prompt, video.path) not in videos:
                videos[prompt, video.path] = video
    return list(videos.values())


def compute_prompt_rates(flags: Iterable[tuple[str, bool]], prompts: Iterable[str]) -> PromptRates:
    """Return the fraction of true flags for each of `prompts`. A prompt without any has 0."""
    flags_by_prompt = defaultdict(list)
    for prompt, flag in flags:
        flags_by_prompt[prompt].append(flag)
    return {prompt: fmean(flags_by_prompt[prompt] or [0]) for prompt in prompts}


def compute_exclusion_rates(
    before: Sequence[Record], after: Sequence[Record], infer_from_rows: bool
) -> tuple[PromptRates, PromptRates]:
    """Return how much of each prompt the static filter or color excluded, in the baseline and in the candidate.

    With `infer_from_rows`, an excluded video is one that has no score where the other run has a record.
    """
    runs = [group_by_prompt(record for record in records if record.covered) for records in (before, after)]
    prompts = runs[0].keys() | runs[1].keys() if infer_from_rows else runs[0].keys() & runs[1].keys()
    rates: tuple[PromptRates, PromptRates] = {}, {}
    for prompt in sorted(prompts):
        record_counts = [len(run.get(prompt, ())) for run in runs]
        for run, record_count, run_rates in zip(runs, record_counts, rates, strict=True):
            scored_count = sum(record.status == "scored" for record in run.get(prompt, ()))
            run_rates[prompt] = 1 - scored_count / (max(record_counts) if infer_from_rows else record_count)
    return rates


def have_equal_frames(before: RecordsByDimension, after: RecordsByDimension) -> bool | None:
    """Return whether every paired video decodes to the same frames, or None if a run does not record that."""
    old, new = (_index_records(records) for records in (before, after))
    pairs = [(old[key].frames_hash, new[key].frames_hash) for key in old if key in new and old[key].content]
    if not pairs or not all(old_hash for old_hash, _ in pairs) or not any(new_hash for _, new_hash in pairs):
        return None
    return all(old_hash == new_hash for old_hash, new_hash in pairs)


def have_equal_scores(before: RecordsByDimension, after: RecordsByDimension) -> bool:
    """Return whether every video of the baseline has exactly the same score in the candidate."""
    old, new = (_index_records(records) for records in (before, after))
    return all(key in new and new[key].value == record.value for key, record in old.items())


def have_equal_videos(before: RecordsByDimension, after: RecordsByDimension) -> bool:
    """Return whether the candidate's videos are the baseline's: by their frames or, for format 1, by their scores."""
    equal_frames = have_equal_frames(before, after)
    if equal_frames is not None:
        return equal_frames
    scores = {record.value for records in before.values() for record in records}
    return len(scores) >= _MIN_DISTINCT_SCORES and have_equal_scores(before, after)


def _group_by_sample(records: Iterable[Record]) -> dict[tuple[str, int], list[Record]]:
    samples = defaultdict(list)
    for record in records:
        if record.content and record.covered:
            samples[record.prompt, record.index].append(record)
    return samples


def _index_records(records: RecordsByDimension) -> dict[tuple[str, str, int, str], Record]:
    return {
        (dimension, record.prompt, record.index, record.clip): record
        for dimension, dimension_records in records.items()
        for record in dimension_records
    }
