"""Name a call's run, and decide whether it continues a stored run or supersedes it."""

import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vbench.assets.cache import remembered_hash
from vbench.results.comparable import Aspect, find_differences
from vbench.results.records import Run
from vbench.results.run_files import StoredRun

_LOCATION_KEYS = ("generator", "checkpoint", "lora")
_SETTING_KEYS = ("arguments", "seed", "fps", "tiling", "rewrite_model")
_LABELS = ("the earlier call", "this call")


def choose_default_name(run: Run, stored_runs: Sequence[StoredRun]) -> str:
    """Return the name for a run that has no --name.

    A name stays with the files that it comes from, so `latest` follows latest.pt when that is overwritten.
    Other files, settings or profiles get a number.
    """
    owners = {stored.name: stored.metadata for stored in stored_runs}
    pattern = re.compile(re.escape(run.name) + r"( \([0-9]+\))?")
    relatives = [owner for name, owner in owners.items() if pattern.fullmatch(name)]
    relatives = [owner for owner in relatives if not find_differences(owner, run, Aspect.KIND)]
    rules: list[Callable[[Run], bool]] = [
        lambda owner: owner.source == run.source,
        lambda owner: _have_equal_values(owner, run, _LOCATION_KEYS + _SETTING_KEYS),
        lambda owner: _have_equal_values(owner, run, _LOCATION_KEYS) and _has_new_checkpoint(owner, run),
    ]
    for rule in rules:
        if matches := [owner.name for owner in relatives if rule(owner)]:
            return matches[0]
    name, number = run.name, 1
    while name in owners:
        number += 1
        name = f"{run.name} ({number})"
    return name


def merge_call(call: Run, stored_runs: Sequence[StoredRun]) -> tuple[Run, list[str]]:
    """Return `call` with the dimensions that earlier calls scored on the same model, and notes on what was decided."""
    namesakes = [stored for stored in stored_runs if stored.metadata.name == call.name]
    namesakes.sort(key=lambda stored: stored.calls[-1].path.name)
    run = replace(call, run_id=uuid.uuid4().hex)
    notes: list[str] = []
    if not namesakes:
        return run, notes
    current = namesakes[-1]
    same_kind = [stored for stored in namesakes if not find_differences(stored.metadata, call, Aspect.KIND)]
    previous = (same_kind or namesakes)[-1].load()
    conflict = _find_conflict(previous, call)
    if not conflict:
        run = _carry_over(previous, call)
        if previous.source != call.source:
            notes.append(f"This call adds to the scores that {call.name!r} has from {previous.source}.")
    if run.run_id != current.metadata.run_id:
        reason = conflict or find_differences(current.metadata, call, Aspect.KIND, labels=_LABELS)[0]
        notes.append(
            f"This run replaces the earlier {call.name!r} from {current.metadata.source}, because {reason}. "
            f"That one is kept as {current.numbered_name!r}."
        )
    return run, notes


def _carry_over(previous: Run, call: Run) -> Run:
    methods = {name: method for name, method in previous.methods.items() if name not in call.methods}
    return replace(
        call,
        run_id=previous.run_id,
        methods=methods | call.methods,
        records=[record for record in previous.records if record.dimension in methods] + call.records,
        working_directories=previous.working_directories | call.working_directories,
    )


def _find_conflict(previous: Run, call: Run) -> str | None:
    """Return why the two are not calls on one model, if they are not."""
    shared_dimensions = [name for name in previous.methods if name in call.methods]
    aspects = Aspect.KIND | Aspect.GENERATOR | Aspect.CASES
    if differences := find_differences(previous, call, aspects, shared_dimensions, _LABELS):
        return differences[0]
    if call.generation:
        return _find_changed_dependency(previous, call)
    return _find_changed_video(previous, call) or _find_conflicting_prompt(previous, call)


def _find_changed_dependency(previous: Run, call: Run) -> str | None:
    recorded, current = (run.get_generation_value("dependencies") for run in (previous, call))
    if recorded is None:
        return "format 1 does not record the files that the generator read" if current else None
    current_hashes = set(current.values())
    return next((f"{path} has changed" for path, digest in recorded.items() if digest not in current_hashes), None)


def _find_changed_video(previous: Run, call: Run) -> str | None:
    """Check the earlier calls' videos on disk too: most dimensions have videos that this call never opened."""
    current = _get_video_hashes(call)
    current_hashes = set(current.values())
    for path, digest in _get_video_hashes(previous).items():
        if path not in current and digest in current_hashes:
            continue  # moved or renamed
        found = current.get(path) or _hash_if_present(path)
        if found is None and path.resolve().is_relative_to(call.source):
            return f"{path} is gone"
        if found not in (None, digest):
            return f"{path} has been replaced"
    return None


def _find_conflicting_prompt(previous: Run, call: Run) -> str | None:
    """Under one --name, a second directory may add prompts or copies, but not other videos of the same prompts."""
    if previous.source == call.source:
        return None
    before, after = _get_hashes_by_prompt(previous), _get_hashes_by_prompt(call)
    conflicts = [prompt for prompt in before if prompt in after and before[prompt].isdisjoint(after[prompt])]
    return f"{call.source} has other videos of {conflicts[0]!r}" if conflicts else None


def _get_video_hashes(run: Run) -> dict[Path, str]:
    videos = {
        (run.working_directories.get(record.dimension, ""), record.video): record.content
        for record in run.records
        if record.covered and record.content
    }
    return {Path(directory, video).absolute(): digest for (directory, video), digest in videos.items()}


def _get_hashes_by_prompt(run: Run) -> dict[str, set[str]]:
    hashes = defaultdict(set)
    for record in run.records:
        if record.content:
            hashes[record.prompt].add(record.content)
    return hashes


def _hash_if_present(path: Path) -> str | None:
    try:
        return remembered_hash(path)
    except OSError:
        return None


def _have_equal_values(first: Run, second: Run, keys: Sequence[str]) -> bool:
    def get_values(run: Run) -> list[Any]:
        return [run.get_generation_value(key) for key in keys]

    return bool(first.generation and second.generation) and get_values(first) == get_values(second)


def _has_new_checkpoint(owner: Run, run: Run) -> bool:
    return owner.checkpoint_hashes != run.checkpoint_hashes
