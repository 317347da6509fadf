"""The directory of generated videos: which generator owns it, and what each sample is called there."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, Timeout

from vbench import files
from vbench.assets.cache import remembered_hash
from vbench.errors import InputError
from vbench.generation.manifest import MANIFEST_NAME, Manifest, edit_manifest, find_changed_file
from vbench.generation.recipe import Recipe
from vbench.redaction import redact_value
from vbench.suite.folders import list_videos
from vbench.suite.samples import Prompt, Sample, file_stem, hashed_stem, tidy
from vbench.suite.suites import dimensions_of

_INDICES_PER_TASK = 1_000_000
_reservations: dict[Path, BaseFileLock] = {}  # held until the process ends


def claim_folder(videos_path: Path | None, output_path: Path, recipe: Recipe) -> Path:
    """Return a directory that is empty, or whose videos this generator made from the files as they are now."""
    conflict = ""
    for directory in [videos_path] if videos_path else _list_candidate_directories(output_path, recipe.fingerprint):
        files.require_writable(directory)
        with edit_manifest(directory) as manifest:
            if _reserve_directory(directory) and not list_videos(directory):
                manifest.fingerprint, manifest.dependencies, manifest.task_hashes = recipe.fingerprint, {}, {}
                manifest.checkpoint_directory = recipe.checkpoint_directory
            if not (conflict := _find_conflict(manifest, recipe)):
                manifest.dependencies = manifest.relocate_dependencies(recipe.generator_directory)
                manifest.generator_directory = recipe.generator_directory
                manifest.facts = recipe.facts | {"arguments": redact_value(recipe.settings.arguments)}
                return directory
    raise InputError(
        f"{videos_path} holds videos that were not made by these weights and settings: {conflict}. "
        "Name another --videos_path, or leave out --generator to score them."
    )


def _list_candidate_directories(output_path: Path, fingerprint: str) -> Iterator[Path]:
    """The existing directories of this fingerprint come first, so that a free name does not hide their videos."""
    yield from sorted(output_path.glob(f"videos-{fingerprint}*"))
    yield output_path / "videos"
    for number in count(1):
        yield output_path / (f"videos-{fingerprint}-{number}" if number > 1 else f"videos-{fingerprint}")


def _find_conflict(manifest: Manifest, recipe: Recipe) -> str:
    if manifest.fingerprint != recipe.fingerprint:
        return f"its {MANIFEST_NAME} does not have the fingerprint {recipe.fingerprint}"
    if manifest.dependencies is None and recipe.generator_directory:
        return "an earlier release made them, which did not record the files that the generator read"
    dependencies = manifest.relocate_dependencies(recipe.generator_directory)
    changed_file = find_changed_file(dependencies | manifest.map_checkpoint_siblings(recipe.checkpoint_directory))
    return f"{changed_file} has changed" if changed_file else ""


def _reserve_directory(directory: Path) -> bool:
    """Return whether no other living process has reserved it. If so, the claim of a run that made nothing is void."""
    reservation = _reservations.setdefault(directory.resolve(), files.lock(directory.resolve() / "reserved"))
    with suppress(Timeout):
        reservation.acquire(blocking=False)
    return reservation.is_locked


def planned_samples(prompts: list[Prompt], directory: Path, counts: Mapping[str, int]) -> list[Sample]:
    """Return the samples to generate. Prompts with the same text and conditions share their files."""
    ignores_case = directory.joinpath(MANIFEST_NAME.upper()).exists()
    hash_file = cache(remembered_hash)
    tasks_by_name: dict[str, tuple[str, str | None, str | None]] = {}
    stems_by_prompt: dict[str, dict[str, int]] = defaultdict(dict)
    samples = []

    def normalize_stem(stem: str) -> str:
        return tidy(stem).casefold() if ignores_case else tidy(stem)

    with edit_manifest(directory) as manifest:
        for prompt in prompts:
            task, stem = (prompt.text, prompt.image, prompt.video), _get_stem(prompt)
            if tasks_by_name.setdefault(normalize_stem(stem), task) != task:
                if prompt.output:
                    raise InputError(f"Two different tasks have the output name {prompt.output!r}.")
                stem = hashed_stem(" ".join(filter(None, task)))
            # Tasks with one text and different conditions are further samples of that prompt.
            stems = stems_by_prompt[prompt.text]
            first_index = stems.setdefault(stem, len(stems) * _INDICES_PER_TASK)
            if not (dimensions := dimensions_of(prompt, tuple(counts))):
                continue
            input_hashes = {kind: hash_file(Path(path)) for kind, path in get_input_paths(prompt).items()}
            task_hash = files.value_hash([prompt.text, input_hashes, first_index])[:10]
            if manifest.task_hashes.setdefault(normalize_stem(stem), task_hash) != task_hash:
                stem = file_stem(f"{stem}~{task_hash}")  # another run has that name for other inputs
            for index in range(max(counts[name] for name in dimensions)):
                name = f"{stem}.mp4" if prompt.output and max(counts.values()) == 1 else f"{stem}-{index}.mp4"
                own_dimensions = tuple(each for each in dimensions if index < counts[each])
                samples.append(Sample(prompt, first_index + index, directory / name, own_dimensions, "", input_hashes))
    return samples


def get_input_paths(prompt: Prompt) -> dict[str, str]:
    """Return the absolute paths of the image and the video that a prompt is conditioned on."""
    paths = {kind: path for kind, path in {"image": prompt.image, "video": prompt.video}.items() if path}
    for path in paths.values():
        if not os.path.exists(path):
            raise InputError(f"The prompt {prompt.text!r} is conditioned on {path}, which does not exist.")
    return {kind: os.path.abspath(path) for kind, path in paths.items()}


def _get_stem(prompt: Prompt) -> str:
    """An output name stays inside the directory, whatever it holds."""
    return file_stem(prompt.output.removesuffix(".mp4") if prompt.output else prompt.text)
