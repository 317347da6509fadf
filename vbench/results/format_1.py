"""Read run files of format 1, in which each file holds one call and the reader adds the calls up."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from vbench.results.comparable import Aspect, find_differences, hash_generation_inputs
from vbench.results.records import Record, Run, VideoFormat


def migrate_record(record: Record, run: Run) -> Record:
    """Fill in what the header says of a generated video: its frame count, frame rate and absence of inputs."""
    generated: dict[str, Any] = (run.generation or {}).get("videos", {}).get(PurePath(record.video).name, {})
    if not generated or not record.content:
        return record
    is_unconditioned = generated["inputs"] == hash_generation_inputs(run.source, record.prompt, {})
    return replace(
        record,
        video_format=VideoFormat(None, None, generated["fps"], generated["frames"], None),
        input_hashes={} if is_unconditioned else None,
    )


def add_earlier_calls(run: Run, earlier_calls: Iterable[tuple[Run, Callable[[], Run]]]) -> Run:
    """Fill the dimensions that `run` lacks. `earlier_calls` gives each call's metadata and loader, the latest first."""
    for metadata, load in earlier_calls:
        methods = {name: method for name, method in metadata.methods.items() if name not in run.methods}
        if not methods or find_differences(metadata, run, Aspect.KIND | Aspect.GENERATOR):
            continue
        records = [record for record in load().records if record.dimension in methods]
        contents = {record.video: record.content for record in run.records if record.content}
        if any(record.content and contents.get(record.video, record.content) != record.content for record in records):
            break  # the videos were replaced, so older scores belong to another model
        run = replace(run, methods=methods | run.methods, records=records + run.records)
    return run
