"""`vbench static_filter`: list a folder's static videos and copy them out, in VBench's layout."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from vbench import dimensions, files
from vbench.assets import cache, table
from vbench.dimensions.motion import STATIC_FILTER
from vbench.errors import InputError
from vbench.measuring import Measurer
from vbench.planning import FLICKERING, fetch_assets
from vbench.protocols.short import ShortProtocol
from vbench.request import Request
from vbench.results.records import Measurement
from vbench.scheduling import Team
from vbench.static_filter import Search, find_static
from vbench.suite.custom import find_custom_samples
from vbench.suite.folders import remove_video_suffix
from vbench.suite.matching import find_suite_samples
from vbench.suite.prompt_files import read_prompts
from vbench.suite.samples import Prompt, Sample, SampleSet, file_stem, split_stem, tidy
from vbench.suite.suites import standard_suite

_COPIES_LIST = ".copies.jsonl"


@dataclass(frozen=True)
class Outcome:
    lines: list[str]
    failed: bool


def filter_folder(request: Request, scope: str, store_name: str, checkpoint: Path | None = None) -> Outcome:
    team = Team(request.stall_timeout)
    protocol = ShortProtocol(Measurer(request, team), dimensions.BY_PROFILE[request.profile])
    with cache.standing_in(table.RAFT, checkpoint):
        candidates = team.first(lambda: _candidates(request, scope))
        team.each(lambda: fetch_assets(protocol.needs([STATIC_FILTER]), request.profile, team.beat))
        quota = request.count if scope == FLICKERING else None
        searches = find_static(candidates.samples, quota, protocol, lambda samples: protocol.parts(samples, {}))
    outcome = team.first(lambda: _write(searches, request.output_path, store_name, quota))
    return Outcome([*candidates.notes, *outcome.lines], outcome.failed)


def _candidates(request: Request, scope: str) -> SampleSet:
    assert request.videos_path is not None
    files.require_writable(request.output_path)
    if request.videos_path.resolve() == request.output_path.joinpath("filtered_videos").resolve():
        raise InputError("The copies would replace the videos themselves. Name another --result_path.")
    if scope == FLICKERING:
        return find_suite_samples(standard_suite(None).prompts, request.videos_path, {FLICKERING: None})
    # The copies are named after the videos, so a text file beside one must not replace its name.
    sample_set = find_custom_samples(request.videos_path, None, (FLICKERING,), read_sidecars=False)
    samples = sorted(sample_set.samples, key=lambda sample: sample.path.name)
    if scope == "all":
        texts = [sample.prompt.text for sample in samples]
    elif Path(scope).is_file():
        names = [Path(entry.video or entry.text).name for entry in read_prompts(Path(scope))]
        texts = [tidy(split_stem(remove_video_suffix(name))[0]) for name in names]
    else:
        raise InputError(
            f"--filter_scope takes temporal_flickering, all or a JSON file, and {scope!r} is none of them."
        )
    named = dict.fromkeys(texts)
    found = [sample for sample in samples if sample.prompt.text in named]
    if not found:
        raise InputError(f"No video in {request.videos_path} is named in {scope}.")
    absent = named.keys() - {sample.prompt.text for sample in found}
    missing = [Sample(Prompt(text), 0, Path(text), (), "not found") for text in named if text in absent]
    return SampleSet(found + missing, sample_set.notes)


def _write(searches: list[Search], result_path: Path, store_name: str, quota: int | None) -> Outcome:
    kept = {search.candidates[0].prompt.text: [part.sample.path for part in search.static] for search in searches}
    folder = result_path / "filtered_videos"
    _copy(kept, folder)
    listing = {
        prompt: {"static_count": len(paths), "static_path": [*map(str, paths)]} for prompt, paths in kept.items()
    }
    files.write_text(result_path / store_name, json.dumps(listing))
    failures = [
        f"Failed: {part.sample.path}: {part.footage.reason}"
        for search in searches
        for part in search.broken
        if isinstance(part.footage, Measurement) and part.footage.status == "failed"
    ]
    lines = [
        *failures,
        f"{sum(map(len, kept.values()))} static videos are in {folder}, and listed in {result_path / store_name}",
    ]
    if quota and (short := [prompt for prompt, paths in kept.items() if len(paths) < quota]):
        lines.insert(
            0, f"{len(short)} of {len(kept)} prompts have fewer than {quota} static videos, such as {short[0]!r}."
        )
    return Outcome(lines, bool(failures))


def _copy(kept: dict[str, list[Path]], folder: Path) -> None:
    """Copies from an earlier call go first: left among the new ones, they would be scored with them."""
    copies = {
        f"{file_stem(prompt)}-{index}{'' if path.is_dir() else path.suffix}": path
        for prompt, paths in kept.items()
        for index, path in enumerate(paths)
    }
    ours = folder / _COPIES_LIST
    for name in json.loads(files.read_text(ours)) if ours.exists() else []:
        stale = folder / Path(name).name
        shutil.rmtree(stale) if stale.is_dir() else stale.unlink(missing_ok=True)
    files.write_text(ours, json.dumps(list(copies)))
    for name, source in copies.items():
        if source.is_dir():
            shutil.copytree(source, folder / name, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            with files.atomic(folder / name, follow_symlinks=False) as partial:
                shutil.copyfile(source, partial)
