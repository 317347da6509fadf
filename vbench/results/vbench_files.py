"""VBench's two result files, in the shapes that its scripts read."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from vbench import files
from vbench.results.records import Record, Run
from vbench.suite.samples import Sample

RESULTS_SUFFIX = "_eval_results.json"
INFO_SUFFIX = "_full_info.json"


def eval_results(run: Run) -> dict[str, list[Any]]:
    """{dimension: [score, rows]}. VBench's scripts fail on any other key, and on a dimension without a score."""
    return {dimension: [score, *_rows(run, run.by_dimension[dimension])] for dimension, score in run.scores.items()}


def _rows(run: Run, records: list[Record]) -> list[list[dict[str, Any]]]:
    """A row for each video. VBench-Long has one for each clip, then one for each video unless the score is fused."""
    scored = [record for record in records if record.status == "scored"]
    # Away from its records, a file must not pass for the official profile's.
    marks = {} if run.profile == "official" else {"profile": run.profile}
    rows = [{"video_path": _path(r), "video_results": r.value, **r.details, **marks} for r in scored]
    if run.protocol != "long" or "clip2clip_score" in rows[0]:
        return [rows]
    clips = defaultdict(list)
    for record, row in zip(scored, rows, strict=True):
        clips[record.video].append(row["video_results"])
    return [rows, [{"video_path": video, "video_results": fmean(scores)} for video, scores in clips.items()]]


def _path(record: Record) -> str:
    """A clip is named by the file that VBench-Long would have written."""
    if not record.clip:
        return record.video
    video = Path(record.video)
    scene = video.stem + record.clip.rpartition("_")[0]
    return str(video.parent / "split_clip" / scene / f"{video.stem}{record.clip}.mp4")


def full_info(samples: list[Sample]) -> list[dict[str, Any]]:
    entries: dict[tuple[int, tuple[str, ...]], dict[str, Any]] = {}
    for sample in samples:
        prompt = sample.prompt
        new = {"prompt_en": prompt.text, "dimension": list(sample.dimensions), "video_list": []}
        entry = entries.setdefault((id(prompt), sample.dimensions), new)
        if prompt.auxiliary_info:
            entry["auxiliary_info"] = prompt.auxiliary_info
        if not sample.absence:
            entry["video_list"].append(str(sample.path))
    return list(entries.values())


def write_json(path: Path, value: Any) -> None:
    files.write_text(path, json.dumps(value, indent=4))
