"""The Python interface: VBench's class, and `score` for training loops."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from vbench import dimensions as profiles
from vbench import distributed
from vbench.assets.cache import cache_dir
from vbench.dimensions.base import Dimension, NoTarget, Options, no_target
from vbench.errors import InputError, VideoError
from vbench.evaluation import evaluate
from vbench.names import DIMENSIONS, IMAGING_MODES, PRECISIONS, choose, parse_dimensions
from vbench.request import Request
from vbench.results.records import Measurement, weighted_mean
from vbench.results.summary import closing_summary
from vbench.results.vbench_files import eval_results
from vbench.scorer import Question, Scorer
from vbench.scorers import Scorers, device_list, on_scorers
from vbench.suite.prompt_files import prompts_from
from vbench.suite.samples import Prompt
from vbench.suite.sidecars import infer_prompts
from vbench.video.images import open_video
from vbench.video.memory import MemoryVideo, is_frame
from vbench.video.source import DEFAULT_FPS, Video

PathLike = str | os.PathLike[str]


class VBench:
    def __init__(
        self, device: Any = None, full_info_dir: PathLike | None = None, output_path: PathLike = "results"
    ) -> None:
        """`device` may be a list. An empty `full_info_dir` stands for the official suite."""
        self.device, self.full_info_dir, self.output_path = device, full_info_dir, output_path

    def build_full_dimension_list(self) -> list[str]:
        return list(DIMENSIONS)

    def evaluate(
        self,
        videos_path: PathLike,
        name: str,
        prompt_list: Mapping[str, Any] | Sequence[Any] = (),
        dimension_list: str | Iterable[str] | None = None,
        local: bool = False,
        read_frame: bool = False,
        mode: str = "vbench_standard",
        *,
        imaging_quality_preprocessing_mode: str | None = "longer",
        model_name: str | None = None,
        **options: Any,
    ) -> dict[str, list[Any]]:
        """Write `<name>_eval_results.json` and the other results, and return that file's content.

        `local` changes nothing: weights always come from the cache. docs/python.md lists the options.
        """
        if unknown := options.keys() - _OPTIONS.keys():
            choose("option", min(unknown), list(_OPTIONS))
        if Path(name).name != name:
            raise InputError(f"The name {name!r} is the start of a file's name, so it cannot hold a slash.")
        custom = mode.endswith("custom_input")
        saved = evaluate(
            Request(
                videos_path=Path(videos_path),
                output_path=Path(self.output_path),
                dimensions=None if dimension_list is None else parse_dimensions(dimension_list),
                mode=mode,
                suite_path=Path(self.full_info_dir) if self.full_info_dir else None,
                prompts=prompts_from(prompt_list, "prompt_list") if prompt_list and custom else None,
                read_frame=bool(read_frame),
                device=self.device,
                imaging_mode=str(imaging_quality_preprocessing_mode),
                name=model_name,
                file_stem=name,
                **{field: options[key] for key, field in _OPTIONS.items() if field and options.get(key) is not None},
            )
        ).saved
        distributed.print0(f"{closing_summary(saved.whole)}\nEvaluation results saved to {saved.results_file}")
        return eval_results(saved.run)


# The keyword arguments of `evaluate`, and the fields of Request that they set.
_OPTIONS = {
    **{
        name: name
        for name in ("category", "profile", "precision", "limit", "fps", "samples_per_prompt", "stall_timeout")
    },
    "static_filter_flag": "static_filter",
    "num_of_samples_per_prompt": "samples_per_prompt",
    "clip_length_config": "clip_lengths",
    "use_semantic_splitting": "split_scenes",
    "dev_flag": None,
    "verbose": None,
}


class Scores(dict[str, float]):
    """Each dimension's score from 0 to 1. `per_video` has each video's, or None where it was left out."""

    per_video: dict[str, list[float | None]]


def score(
    videos: Any,
    dimensions: str | Iterable[str],
    prompts: str | Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    fps: float = DEFAULT_FPS,
    profile: str = "official",
    precision: str = "auto",
    device: Any = None,
    imaging_quality_preprocessing_mode: str = "longer",
) -> Scores:
    """Score one video or several, on this process alone. Nothing is written, and the models stay loaded."""
    names = parse_dimensions(dimensions)
    chosen = profiles.select(profile, names)
    sources = _as_list(videos)
    questions = [
        list(_questions(prompt, chosen, required=names is not None)) for prompt in _prompts_for(sources, prompts)
    ]

    def answer(scorer: Scorer, index: int) -> dict[str, Measurement]:
        answers = scorer.score(_open(sources[index], fps, profile), questions[index])
        by_name = {question.dimension.name: each for question, each in zip(questions[index], answers, strict=True)}
        for name, measurement in by_name.items():
            if measurement.status == "failed":
                raise VideoError(f"Video {index} cannot be scored on {name}: {measurement.reason}.")
        return by_name

    scorers = _warm(tuple(device_list(device)), choose("precision", precision, PRECISIONS), cache_dir())
    for scorer in scorers.all:
        scorer.options = Options(choose("imaging mode", imaging_quality_preprocessing_mode, IMAGING_MODES))
    # Frames in memory need no decoding ahead, and a caller's reader may not be safe to share between threads.
    lanes = scorers.lanes(chain.from_iterable(questions)) if all(map(_is_path, sources)) else scorers.all
    answers = on_scorers(answer, range(len(sources)), lanes)
    means = {name: weighted_mean(each[name] for each in answers if name in each) for name in chosen}
    scores = Scores({name: mean for name, mean in means.items() if mean is not None})
    scores.per_video = {
        name: [each[name].value if name in each else None for each in answers]
        for name in chosen
        if any(name in each for each in answers)
    }
    return scores


def _questions(prompt: Prompt, chosen: dict[str, Dimension], required: bool) -> Iterator[Question]:
    for name, dimension in chosen.items():
        try:
            if not prompt.text and dimension.target is not no_target:
                raise NoTarget("give the videos' prompts")
            yield Question(dimension, dimension.target(prompt))
        except InputError as error:
            if required or not isinstance(error, NoTarget):
                raise InputError(f"{name} cannot score the prompt {prompt.text!r}: {error}") from None


@cache
def _warm(devices: tuple[Any, ...], precision: str, weights: Path) -> Scorers:
    return Scorers(devices, precision, Options())


def release_models() -> None:
    """Free the models that `score` keeps loaded."""
    _warm.cache_clear()


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _as_list(videos: Any) -> list[Any]:
    if len(getattr(videos, "shape", ())) == 5:
        return list(videos)
    if isinstance(videos, Iterator):
        videos = list(videos)
    if isinstance(videos, list | tuple) and not videos:
        raise InputError("There are no videos to score.")
    return list(videos) if isinstance(videos, list | tuple) and not is_frame(videos[0]) else [videos]


def _open(source: Any, fps: float, profile: str) -> Video:
    if _is_path(source):
        return open_video(Path(source), fps, repeat_gif_frames=profile != "official")
    return MemoryVideo(source, source.get_avg_fps() if hasattr(source, "get_avg_fps") else fps)


def _prompts_for(sources: list[Any], prompts: Any) -> list[Prompt]:
    if prompts is None:
        inferred, _ = infer_prompts({Path(source): Path(source).stem for source in sources if _is_path(source)})
        return [inferred[Path(source)] if _is_path(source) else Prompt("") for source in sources]
    if isinstance(prompts, str | Mapping):
        prompts = [prompts] * len(sources)
    if len(prompts) != len(sources):
        raise InputError(f"There are {len(sources)} videos but {len(prompts)} prompts.")
    return prompts_from(list(prompts), "prompts")
