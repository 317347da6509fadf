"""Custom input: every video in a directory, with the prompt that a prompt file, a text file or its name gives it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vbench.errors import InputError
from vbench.suite.folders import Listing, is_frame_folder, list_extra_images, scan_directory
from vbench.suite.listed_videos import find_listed_videos, match_file_names
from vbench.suite.notes import format_note, quote
from vbench.suite.rules import format_match_notes, pair_videos
from vbench.suite.samples import Prompt, Sample, SampleSet, file_stem, split_stem
from vbench.suite.sidecars import infer_prompts
from vbench.suite.suites import dimensions_of

_PAIRING_HINT = "Name each video after its prompt, its id or its number, or add a `video` field to the prompt file."


@dataclass(frozen=True)
class _Assignment:
    """The prompt of each video, and the prompts that should have one."""

    prompts: dict[Path, Prompt]
    expected_prompts: Sequence[Prompt] = ()
    notes: list[str] = field(default_factory=list)
    indices: dict[Path, int] = field(default_factory=dict)  # where a rule read one from the name


def find_custom_samples(
    videos_path: Path,
    prompts: Sequence[Prompt] | None,
    dimensions: tuple[str, ...],
    read_frame: bool = False,
    keep_index: bool = False,
    read_sidecars: bool = True,
) -> SampleSet:
    """Return a sample for each video in `videos_path`, and a missing one for each prompt without a video.

    `keep_index` and `read_sidecars` apply without `prompts`: see `infer_prompts`.
    """
    is_single = videos_path.is_file() or (videos_path.is_dir() and is_frame_folder(videos_path))
    listing = _list_single_video(videos_path) if is_single else scan_directory(videos_path, read_frame)
    videos = {videos_path if is_single else videos_path / name: stem for name, stem in listing.sort_naturally().items()}
    assignment = _assign_listed_videos(videos_path, videos, prompts or (), is_single)
    if assignment is None and not videos:
        found = f" It has the subdirectory {listing.other_directories[0]!r}." if listing.other_directories else ""
        raise InputError(f"{videos_path} holds no video files, animations or directories of numbered frames.{found}")
    if assignment is None and prompts:
        assignment = _assign_by_rules(videos_path, videos, prompts)
    if assignment is None:
        inferred_prompts, notes = infer_prompts(videos, keep_index, read_sidecars)
        assignment = _Assignment(inferred_prompts, notes=notes)
    missing = {} if is_single else _find_missing_videos(assignment, videos_path)
    all_prompts = assignment.prompts | missing
    name_indices = [
        assignment.indices.get(path, split_stem(videos.get(path, path.stem))[1] or 0) for path in all_prompts
    ]
    indices = _make_indices_unique([prompt.text for prompt in all_prompts.values()], name_indices)
    samples = [
        Sample(prompt, index, path, dimensions_of(prompt, dimensions), "not found" if path in missing else "")
        for (path, prompt), index in zip(all_prompts.items(), indices, strict=True)
    ]
    return SampleSet(samples, [*assignment.notes, *_format_listing_notes(listing, assignment, videos_path)])


def _list_single_video(path: Path) -> Listing:
    if path.is_file():
        return Listing({path.name: path.stem}, [], [], [])
    return Listing({path.name: path.absolute().name}, [], list_extra_images(os.listdir(path)), [])


def _assign_listed_videos(
    videos_path: Path, videos: dict[Path, str], prompts: Sequence[Prompt], is_single: bool
) -> _Assignment | None:
    """Return None if the prompts name no videos, or only a dataset's videos that are not in `videos_path`."""
    is_explicit = any(prompt.video for prompt in prompts)
    keyed_prompts = [replace(prompt, video=prompt.video or prompt.media_path) for prompt in prompts]
    keys = [prompt.video for prompt in keyed_prompts if prompt.video]
    if not keys:
        return None
    if is_single:
        found = match_file_names(videos, [prompt for prompt in keyed_prompts if prompt.video])
    else:
        found = find_listed_videos(videos_path, videos, [prompt for prompt in keyed_prompts if prompt.video])
    root = Path(os.path.abspath(videos_path))
    if not is_explicit and not any(Path(os.path.abspath(path)).is_relative_to(root) for path in found):
        return None
    if unnamed := [prompt for prompt in keyed_prompts if not prompt.video]:
        raise InputError(f"The prompt {quote(unnamed[0].text)} names no video, though others do.")
    if not found:
        example = quote(next(iter(videos)).name) if videos else "no videos"
        raise InputError(f"The prompts name no video in {videos_path}. Expected {quote(keys[0])}, and found {example}.")
    return _Assignment(
        found, keyed_prompts, format_match_notes([], [path.name for path in videos if path not in found])
    )


def _assign_by_rules(videos_path: Path, videos: dict[Path, str], prompts: Sequence[Prompt]) -> _Assignment:
    if len(videos) == len(prompts) == 1:
        return _Assignment(dict.fromkeys(videos, prompts[0]))
    paths = {path.name: path for path in videos}
    pairing = pair_videos({path.name: stem for path, stem in videos.items()}, prompts)
    if not pairing.matches:
        problem = pairing.numbering_problem or f"{quote(next(iter(paths)))} fits none of them, or several"
        raise InputError(f"Cannot pair {videos_path} with the prompts: {problem}. {_PAIRING_HINT}")
    return _Assignment(
        prompts={paths[name]: match.prompt for name, match in pairing.matches.items()},
        expected_prompts=prompts,
        notes=format_match_notes(pairing.matches.items(), [name for name in paths if name not in pairing.matches]),
        indices={
            paths[name]: match.sample_index for name, match in pairing.matches.items() if match.sample_index is not None
        },
    )


def _find_missing_videos(assignment: _Assignment, directory: Path) -> dict[Path, Prompt]:
    """Return the prompts that have no video, by the path where one was expected."""
    answered = {(prompt.text, prompt.video) for prompt in assignment.prompts.values()}
    missing = {
        directory / (prompt.video or f"{file_stem(prompt.text)}-0.mp4"): prompt
        for prompt in assignment.expected_prompts
        if (prompt.text, prompt.video) not in answered
    }
    # A second key for the same file, such as its absolute path, is not a missing video.
    found_paths = {os.path.abspath(path) for path in assignment.prompts}
    return {path: prompt for path, prompt in missing.items() if os.path.abspath(path) not in found_paths}


def _make_indices_unique(texts: list[str], name_indices: list[int]) -> list[int]:
    """Keep the indices from the file names where those tell a prompt's videos apart, and otherwise use their order."""
    samples = list(zip(texts, name_indices, strict=True))
    clashing_texts = {text for (text, _), count in Counter(samples).items() if count > 1}
    counts: Counter[str] = Counter()
    indices = []
    for text, name_index in samples:
        indices.append(counts[text] if text in clashing_texts else name_index)
        counts[text] += 1
    return indices


def _format_listing_notes(listing: Listing, assignment: _Assignment, videos_path: Path) -> list[str]:
    """Name what the listing left out, unless the prompt file listed it."""
    nested_paths = [path for path in assignment.prompts if videos_path in path.parents]
    used_names = {path.relative_to(videos_path).parts[0] for path in nested_paths}
    unused = replace(listing, duplicates=[name for name in listing.duplicates if name not in used_names])
    directories = [name for name in listing.other_directories if name not in used_names]
    return [*unused.format_notes(), *format_note("Subdirectories with videos or images, not read", directories)]
