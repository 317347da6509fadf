"""Read result files that VBench itself wrote, or ours without their records."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.resources.abc import Traversable
from itertools import takewhile
from pathlib import PureWindowsPath
from typing import Any

from vbench.errors import InputError, reason_for
from vbench.names import DIMENSIONS
from vbench.results.published import build_published_run
from vbench.results.records import PARSE_ERRORS, Method, Record, Run, validate_number
from vbench.results.vbench_files import INFO_SUFFIX, RESULTS_SUFFIX
from vbench.suite import suites
from vbench.suite.samples import split_stem, tidy
from vbench.tabular import column_key

UNSTATED_SUITE = "not stated"

_UNSTATED_METHOD = Method(rule="", weights={}, options={}, verified=True)
_DATED_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_FRAME_WEIGHT = 1e9


def read_result_file(file: Traversable, directory: Traversable) -> Run:
    """Read one file as a run, named after the file. Its list of prompts is looked for in `directory`."""
    stem = file.name.removesuffix(RESULTS_SUFFIX).removesuffix(".json")
    info_file = directory / f"{stem}{INFO_SUFFIX}"
    prompts = _read_prompts(info_file) if info_file.is_file() else {}
    try:
        content = json.loads(_read_bytes(file))
        if _has_totals_only(content):
            return build_published_run(stem, content)
        return _build_run(stem, content, prompts)
    except PARSE_ERRORS as error:
        raise InputError(f"{file} is damaged or is not a VBench result file ({reason_for(error)}).") from None


def read_result_directory(directory: Traversable, name: str) -> list[Run]:
    """Read the result files in `directory`: as one run, or as several if they score one dimension on several models."""
    paths = sorted(directory.iterdir(), key=lambda path: path.name)
    paths = [path for path in paths if path.name.endswith(RESULTS_SUFFIX) and not path.name.startswith(".")]
    runs = []
    for same_videos in _split_if_repeated(
        [read_result_file(path, directory) for path in paths], lambda run: run.source
    ):
        # Of two dated files the later one wins, as in VBench's scripts. Other names have no order.
        runs += _split_if_repeated(same_videos, lambda run: "" if _DATED_NAME.search(run.name) else run.name)
    if len(runs) == 1:
        return [combine_runs(runs[0], name)]
    return [combine_runs(group, _name_group(group)) for group in runs]


def combine_runs(runs: Sequence[Run], name: str) -> Run:
    """Join runs on different dimensions. Where two have a dimension, the later one's counts."""
    if len(kinds := {f"{run.profile} {run.protocol}" for run in runs}) > 1:
        raise InputError(f"The result files of {name} mix {' and '.join(sorted(kinds))} scores.")
    owners = {dimension: run for run in runs for dimension in run.scores}
    notes = [note for run in runs for note in run.notes]
    for run in runs:
        if replaced := [dimension for dimension in run.scores if owners[dimension] is not run]:
            notes.append(f"{name}: a later file replaces {', '.join(replaced)} of {run.name}.")
    return replace(
        runs[-1],
        name=name,
        methods={dimension: run.methods[dimension] for dimension, run in owners.items() if run.methods},
        records=[record for dimension, run in owners.items() for record in run.by_dimension.get(dimension, ())],
        stated={dimension: run.scores[dimension] for dimension, run in owners.items()},
        notes=tuple(notes),
        unknown_dimensions=tuple(dict.fromkeys(key for run in runs for key in run.unknown_dimensions)),
    )


def repeats_dimension(runs: Sequence[Run]) -> bool:
    """Return whether two of the runs score the same dimension."""
    dimensions = [dimension for run in runs for dimension in run.scores]
    return len(set(dimensions)) < len(dimensions)


def guess_suite(records: list[Record]) -> str:
    """Return the official suite if the run has most of its prompts for each dimension, and no others."""
    try:
        official = suites.standard_suite(None).prompts
    except InputError:
        return suites.CUSTOM
    expected = {(dimension, tidy(prompt.text)) for prompt in official for dimension in prompt.dimensions or ()}
    found = {(record.dimension, record.prompt) for record in records}
    sizes, counts = (Counter(dimension for dimension, _ in pairs) for pairs in (expected, found))
    is_complete = all(count > sizes[dimension] / 2 for dimension, count in counts.items() if dimension != "color")
    return suites.OFFICIAL if found <= expected and is_complete else suites.CUSTOM


def _split_if_repeated(runs: list[Run], get_key: Callable[[Run], str]) -> list[list[Run]]:
    """Group the runs by their key, if two with different keys score the same dimension."""
    groups, keys_by_dimension = defaultdict(list), defaultdict(set)
    for run in runs:
        groups[get_key(run)].append(run)
        for dimension in run.scores:
            keys_by_dimension[dimension].add(get_key(run))
    if any(len(keys) > 1 for keys in keys_by_dimension.values()):
        return list(groups.values())
    return [runs] if runs else []


def _name_group(runs: Sequence[Run]) -> str:
    if len(runs) == 1 and not _DATED_NAME.search(runs[0].name):
        return runs[0].name
    return runs[0].source or runs[0].name


def _read_bytes(file: Traversable) -> bytes:
    """With a size, a zip member is never inflated past the size that its directory declares."""
    with file.open("rb") as stream:
        return b"".join(iter(lambda: stream.read(1 << 24), b""))


def _has_totals_only(content: dict[str, Any]) -> bool:
    scores = [value for key, value in content.items() if column_key(key) in DIMENSIONS]
    return bool(scores) and all(isinstance(value, int | float | str) for value in scores)


def _build_run(name: str, content: dict[str, Any], prompts: dict[str, str]) -> Run:
    dimensions = sorted(content.keys() & set(DIMENSIONS))
    if not dimensions:
        raise ValueError("it has none of the 16 dimensions")
    records: list[Record] = []
    profile, protocol = "official", "short"
    for dimension in dimensions:
        _, rows, *video_rows = content[dimension]
        records += _build_records(dimension, rows, prompts)
        if video_rows or any("clip2clip_score" in row or "split_clip" in row["video_path"] for row in rows):
            protocol = "long"
        if rows:
            profile = str(rows[0].get("profile", profile))
    return Run(
        name=name,
        profile=profile,
        protocol=protocol,
        suite=UNSTATED_SUITE,
        source=_find_video_directory(records),
        methods=dict.fromkeys(dimensions, _UNSTATED_METHOD),
        records=records,
        stated={dimension: float(validate_number(content[dimension][0])) for dimension in dimensions},
        unknown_dimensions=tuple(key for key in content if key not in DIMENSIONS),
    )


def _find_video_directory(records: Sequence[Record]) -> str:
    """Return the directory that stands for the model, as the result file spells it."""
    directories = {tuple(re.split(r"[/\\]", record.video.partition("split_clip")[0])[:-1]) for record in records}
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*directories, strict=False))
    return "/".join(names[0] for names in levels if names[0] not in DIMENSIONS)


def _read_prompts(file: Traversable) -> dict[str, str]:
    try:
        entries = json.loads(_read_bytes(file))
        return {video: tidy(entry["prompt_en"]) for entry in entries for video in entry["video_list"]}
    except PARSE_ERRORS as error:
        raise InputError(f"{file} is damaged or is not VBench's list of videos ({reason_for(error)}).") from None


def _build_records(dimension: str, rows: list[dict[str, Any]], prompts: dict[str, str]) -> Iterator[Record]:
    indices_by_prompt: dict[str, dict[str, int]] = defaultdict(dict)
    scale = 100 if dimension == "imaging_quality" else 1
    for row in sorted(rows, key=lambda row: row["video_path"]):
        path = row["video_path"]
        clip = (
            re.search(r"(.*split_clip[/\\]([^/\\]+?))(-Scene-[0-9]+)?[/\\](.*)", path) if "split_clip" in path else None
        )
        video, stem = (clip[1], clip[2]) if clip else (path, PureWindowsPath(path).stem)
        text, number = split_stem(stem)
        prompt = prompts.get(path, tidy(text))
        prompt = tidy(text) if prompt == stem else prompt  # VBench-Long leaves the index on
        indices = indices_by_prompt[prompt]
        if video not in indices:
            is_free = number is not None and number not in indices.values()
            indices[video] = (number or 0) if is_free else max(indices.values(), default=-1) + 1
        weight = row.get("cnt_per_video") or row.get("frame_count") or len(row.get("frame_results", ())) or 1
        yield Record(
            validate_number(row["video_results"] / scale),
            1 if clip else max(1, validate_number(weight, _MAX_FRAME_WEIGHT)),
            dimension=dimension,
            prompt=prompt,
            index=indices[video],
            video=video,
            clip=(clip[3] or "") + clip[4] if clip else "",
        )
