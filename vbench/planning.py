"""Turn a request into the samples to score, and refuse what cannot work before any of it starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from vbench import dimensions, files
from vbench.assets import cache
from vbench.dimensions.base import Dimension, NoTarget
from vbench.dimensions.motion import STATIC_FILTER
from vbench.errors import InputError
from vbench.generation.folder import claim_folder, planned_samples
from vbench.generation.recipe import Recipe, identify
from vbench.generation.rewriting import pair_rewrites
from vbench.request import Request
from vbench.results import run_files
from vbench.suite import suites
from vbench.suite.custom import find_custom_samples
from vbench.suite.folders import model_folder
from vbench.suite.matching import find_suite_samples
from vbench.suite.notes import format_note
from vbench.suite.samples import Sample, SampleSet

FLICKERING = "temporal_flickering"
MAX_SAMPLES = 5_000_000
_TRIES_PER_STATIC_SAMPLE = 5


@dataclass(frozen=True)
class Plan:
    name: str
    source: str
    suite: suites.Suite
    samples: list[Sample]  # with the static filter, those for flickering are its candidates, in the order to try them
    dimensions: tuple[str, ...]
    static_filter: bool
    recipe: Recipe | None
    notes: tuple[str, ...] = ()  # how the input was interpreted; printed in the summary


def make_plan(request: Request, on_progress: Callable[[], None]) -> Plan:
    chosen = dimensions.select(request.profile, request.dimensions)
    files.require_writable(request.output_path)
    run_files.run_files(request.output_path)  # a damaged one should not come to light only after the work
    suite = _suite(request)
    if len(suite.prompts) * request.count > MAX_SAMPLES:
        raise InputError(
            f"{len(suite.prompts):,} prompts with samples_per_prompt={request.count:,} are more than "
            f"{MAX_SAMPLES:,} videos, which is the limit for one run."
        )
    notes = [*suite.notes, *dict.fromkeys(note for prompt in suite.prompts for note in prompt.notes)]
    if request.generation:
        settings, rewrite_notes = pair_rewrites(request.generation, suite.prompts, request.output_path)
        request = replace(request, generation=settings)
        notes += rewrite_notes
    filtering = request.static_filter
    if filtering is None:
        filtering = request.generation is not None and suite.name == suites.OFFICIAL
    recipe = identify(request.generation, request.fps) if request.generation else None
    root = claim_folder(request.videos_path, request.output_path, recipe) if recipe else request.videos_path
    assert root is not None
    sample_set = _find_samples(request, suite, root, tuple(chosen), filtering)
    notes += [*sample_set.notes, *_format_fps_note(request, sample_set.samples)]
    samples = _with_targets(request, sample_set.samples, chosen, on_progress)
    if request.limit:
        samples = suites.first_prompts(samples, request.limit)
    present = {dimension for sample in samples for dimension in sample.dimensions}
    if unasked := [name for name in request.dimensions or () if name not in present]:
        raise InputError(f"No prompt is meant for {', '.join(unasked)}.")
    found = {dimension for sample in samples if not sample.absence for dimension in sample.dimensions}
    if not found:
        raise InputError("No video is meant for any of the dimensions.")
    if unfound := [name for name in request.dimensions or () if name not in found]:
        example = next(sample.path for sample in samples if unfound[0] in sample.dimensions)
        raise InputError(f"No video was found for {', '.join(unfound)}. Expected one like {example}")
    return Plan(
        name=request.name or (recipe.name if recipe else model_folder(root).name or str(root)),
        source=recipe.fingerprint if recipe else str(model_folder(root).resolve()),
        suite=suite,
        samples=suites.narrowed(samples, lambda _, dimension: dimension in found),
        dimensions=tuple(name for name in chosen if name in found),
        static_filter=filtering and FLICKERING in found,
        recipe=recipe,
        notes=tuple(notes),
    )


def _suite(request: Request) -> suites.Suite:
    if request.is_custom:
        if request.generation and request.prompts is None:
            raise InputError("To generate in custom_input mode, give the prompts with --prompt_file or --prompt.")
        return suites.Suite(suites.CUSTOM, list(request.prompts or ()))
    if request.videos_path and request.videos_path.is_file():
        raise InputError(f"{request.videos_path} is a file. To score one video, add --mode custom_input.")
    if request.videos_path and not request.generation and not request.videos_path.is_dir():
        raise InputError(f"There is no folder {request.videos_path}.")
    if request.mode == "vbench_category" or (request.category and not request.mode):
        return suites.category_suite(request.category)
    return suites.standard_suite(request.suite_path)


def _find_samples(
    request: Request, suite: suites.Suite, root: Path, wanted: tuple[str, ...], filtering: bool
) -> SampleSet:
    if request.is_custom and not request.generation:
        # VBench-Long leaves a name's "-0" on the prompt.
        keep_index = request.mode == "long_custom_input" and request.profile == "official"
        return find_custom_samples(root, suite.prompts, wanted, request.read_frame, keep_index)
    counts: dict[str, int | None] = dict.fromkeys(wanted, request.count)
    if request.generation:
        tries = {FLICKERING: request.count * _TRIES_PER_STATIC_SAMPLE} if filtering and FLICKERING in wanted else {}
        return SampleSet(planned_samples(suite.prompts, root, dict.fromkeys(wanted, request.count) | tries), [])
    if suite.name.startswith("category") and not request.samples_per_prompt:
        counts = dict.fromkeys(wanted)
    if filtering and FLICKERING in wanted:
        counts[FLICKERING] = None
    return find_suite_samples(suite.prompts, root, counts, request.read_frame)


def _format_fps_note(request: Request, samples: list[Sample]) -> list[str]:
    """--fps applies only to generated videos and frame directories."""
    if request.fps is None or request.generation:
        return []
    paths = dict.fromkeys(sample.path for sample in samples if not sample.absence)
    file_names = [path.name for path in paths if not path.is_dir()]
    return format_note(f"Video files that keep their own frame rate, so --fps {request.fps:g} is ignored", file_names)


def _with_targets(
    request: Request, samples: list[Sample], chosen: dict[str, Dimension], on_progress: Callable[[], None]
) -> list[Sample]:
    """Drop what a prompt of the user's own does not ask for, and refuse a target that no video could meet."""
    lacking: dict[str, InputError] = {}

    def has_target(sample: Sample, name: str) -> bool:
        dimension, listed = chosen[name], sample.prompt.dimensions is not None
        try:
            dimension.target(sample.prompt)
        except InputError as error:
            problem = InputError(f"{name} cannot score the prompt {sample.prompt.text!r}: {error}")
            # An action is read from the prompt's own words, so a prompt without one was meant to have it.
            required = listed or (request.dimensions is not None and name == "human_action")
            if required or not isinstance(error, NoTarget):
                raise problem from None
            lacking.setdefault(name, problem)
            return False
        return True

    asked = {name for sample in samples for name in sample.dimensions}
    fetch_assets([chosen[name] for name in chosen if name in asked], request.profile, on_progress, data_only=True)
    kept = suites.narrowed(samples, has_target)
    for name in request.dimensions or ():
        if name in lacking and not any(name in sample.dimensions for sample in kept):
            raise lacking[name]
    return kept


def fetch_assets(
    needed: list[Dimension], profile: str, on_progress: Callable[[], None], data_only: bool = False
) -> None:
    try:
        cache.fetch_all((asset for each in needed for asset in (each.data if data_only else each.assets)), on_progress)
    except InputError as error:
        in_lite = [
            each.name for each in needed if each.name in dimensions.BY_PROFILE["lite"] and each.name != STATIC_FILTER
        ]
        if profile == "lite" or not any(each.assets for each in needed if each.name in in_lite):
            raise
        raise InputError(f"{error}\nOr use --profile lite, whose small models score {', '.join(in_lite)}.") from None
