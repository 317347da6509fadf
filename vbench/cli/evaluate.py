"""Score videos, after generating them if a generator is given."""

import argparse
import json
from typing import TYPE_CHECKING

from vbench import distributed
from vbench.cli import flags, gate
from vbench.cli.terminal import print_output
from vbench.cli.verdict_outputs import VerdictOutputs
from vbench.errors import InputError
from vbench.generation.settings import GenerationSettings, Tiling
from vbench.names import CATEGORIES, DEFAULT_CLIP_LENGTHS, IMAGING_MODES, MODES, parse_dimensions
from vbench.redaction import redact_value

if TYPE_CHECKING:
    from vbench.request import Request
    from vbench.suite.samples import Prompt

_DEMO_SAMPLES = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's flags."""
    parser.add_argument("--version", action=flags.PrintVersion, nargs=0, help="print the version and exit")
    what = parser.add_argument_group("what to score")
    what.add_argument("--videos_path", type=flags.path, help="a folder of videos or, in custom mode, one video")
    what.add_argument("--dimension", "--dimensions", nargs="+", action="extend", help="names, or all (the default)")
    what.add_argument("--mode", choices=MODES, help="default: vbench_standard, or custom_input if prompts are given")
    what.add_argument(
        "--full_json_dir", metavar="FILE", help="a suite in VBench's format, ci or demo; default: VBench's"
    )
    what.add_argument("--category", help=f"for vbench_category: {', '.join(CATEGORIES)}")
    what.add_argument("--prompt", default="None", help="the prompt of a single video")
    what.add_argument("--prompt_file", type=flags.path, help="prompts as text, JSON, JSON Lines or CSV")
    what.add_argument(
        "--samples_per_prompt", "--num_of_samples_per_prompt", type=flags.count, metavar="N", help="default: 5"
    )
    what.add_argument("--limit", type=flags.count, metavar="N", help="a fixed subset of N prompts for each dimension")
    what.add_argument("--fps", type=float, help="of generated videos and of folders of frames")
    flags.add_switch(what, "--static_filter_flag", "score flickering only on static videos", default=None)
    flags.add_switch(what, "--read_frame", "prefer a folder of frames to the video of the same name")

    how = parser.add_argument_group("how to score")
    flags.add_profile(how)
    flags.add_hardware(how)
    flags.add_ranks(how)
    how.add_argument("--imaging_quality_preprocessing_mode", choices=IMAGING_MODES, default="longer")
    how.add_argument(
        "--stall_timeout",
        type=float,
        default=3600,
        metavar="SECONDS",
        help="exit after this long without progress; must exceed one step, such as loading a model",
    )
    flags.add_switch(how, "--load_ckpt_from_local", "changes nothing: weights always come from the cache")

    making = parser.add_argument_group("generation")
    making.add_argument(
        "--generator",
        type=flags.parse_text,
        help="shapes, a diffusers folder or hub id, file.py:factory or module:factory",
    )
    making.add_argument("--generator_args", metavar="JSON", help="for the factory, or for the pipeline's call")
    making.add_argument(
        "--checkpoint", type=flags.parse_text, help="a transformer's folder or state dict; a factory gets it as it is"
    )
    making.add_argument("--lora", type=flags.parse_text, help="a LoRA file or folder")
    making.add_argument("--seed", type=int, default=0)
    making.add_argument(
        "--ulysses", type=flags.count, default=1, metavar="N", help="N ranks share each sample, exactly"
    )
    making.add_argument("--tiles", metavar="TxHxW", help="ranks share each sample by latent tiles, approximately")
    making.add_argument("--tile_overlap", type=int, default=Tiling.overlap, metavar="TOKENS")
    making.add_argument("--tile_start_step", type=int, default=0, metavar="STEP", help="earlier steps are not tiled")
    flags.add_switch(making, "--tile_local_positions", "each tile's positions start at 0", default=True)
    making.add_argument("--rewrite_model", help="rewrite prompts with this model at OPENAI_BASE_URL")
    making.add_argument("--rewrite_file", type=flags.path, help="ready rewrites, in place of the endpoint")

    long = parser.add_argument_group("long modes")
    long.add_argument(
        "--clip_length_config", default=DEFAULT_CLIP_LENGTHS, help="VBench-Long's name for one, or a YAML file"
    )
    flags.add_switch(long, "--use_semantic_splitting", "cut at changes of scene first")
    flags.add_switch(long, "--dev_flag", "changes nothing: the leaderboard's settings are the default")

    gating = parser.add_argument_group("gate")
    gating.add_argument("--baseline", type=flags.parse_text, metavar="RUN", help=flags.RUN_HELP)
    flags.add_switch(gating, "--stop_early", "stop as soon as the run has regressed")
    gate.add_verdict_arguments(gating)

    results = parser.add_argument_group("results")
    results.add_argument("--output_path", type=flags.path, default="results", help="default: results")
    results.add_argument("--name", help="of the leaderboard row; default: the checkpoint, generator or folder")


def run(arguments: argparse.Namespace) -> int:
    """Evaluate, and return the verdict's exit code, or 1 if a video failed."""
    from vbench.evaluation import evaluate
    from vbench.results.summary import closing_summary

    distributed.dist_init()
    evaluation = evaluate(_request(arguments))
    print_output(f"\n{closing_summary(evaluation.saved.whole)}")
    print_output(f"Evaluation results saved to {evaluation.saved.results_file}")
    if evaluation.comparability_error:
        raise evaluation.comparability_error
    failure_code = 1 if evaluation.saved.run.with_status("failed") else 0
    if evaluation.verdict is None:
        return failure_code
    print_output()
    VerdictOutputs.from_arguments(arguments).write_verdict(evaluation.verdict)
    return evaluation.verdict.outcome.value or failure_code


def _request(arguments: argparse.Namespace) -> "Request":
    from vbench.request import Request

    for flag in gate.VERDICT_FLAGS:
        if getattr(arguments, flag) and not arguments.baseline:
            raise InputError(f"--{flag} needs a --baseline.")
    if arguments.videos_path is None and arguments.generator is None:
        _fill_in_demo(arguments)
    return Request(
        videos_path=arguments.videos_path,
        output_path=arguments.output_path,
        dimensions=parse_dimensions(arguments.dimension or "all"),
        mode=arguments.mode,
        suite_path=flags.path(arguments.full_json_dir) if arguments.full_json_dir else None,
        category=arguments.category,
        prompts=_prompts(arguments),
        samples_per_prompt=arguments.samples_per_prompt,
        limit=arguments.limit,
        static_filter=arguments.static_filter_flag,
        read_frame=arguments.read_frame,
        fps=arguments.fps,
        profile=arguments.profile or "official",
        precision=arguments.precision,
        device=arguments.device,
        imaging_mode=arguments.imaging_quality_preprocessing_mode,
        name=arguments.name,
        generation=_generation(arguments),
        clip_lengths=arguments.clip_length_config,
        split_scenes=arguments.use_semantic_splitting,
        baseline=arguments.baseline,
        gate_options=gate.build_gate_options(arguments),
        stop_early=arguments.stop_early,
        stall_timeout=arguments.stall_timeout,
    )


def _fill_in_demo(arguments: argparse.Namespace) -> None:
    arguments.generator = "shapes"
    arguments.full_json_dir = arguments.full_json_dir or "demo"
    arguments.profile = arguments.profile or "lite"
    arguments.samples_per_prompt = arguments.samples_per_prompt or _DEMO_SAMPLES
    print_output(
        "Neither --videos_path nor --generator was given, so this is the demo: "
        f"the shapes generator, scored in the {arguments.profile} profile."
    )


def _prompts(arguments: argparse.Namespace) -> "list[Prompt] | None":
    from vbench.suite.prompt_files import prompts_from, read_prompts, read_tasks

    if arguments.prompt in ("None", ""):  # VBench's ways to say that there is none
        return arguments.prompt_file and (read_tasks if arguments.generator else read_prompts)(arguments.prompt_file)
    if arguments.prompt_file:
        raise InputError("Give --prompt or --prompt_file, not both.")
    return prompts_from([arguments.prompt], "--prompt")


def _generation(arguments: argparse.Namespace) -> GenerationSettings | None:
    if arguments.generator is None:
        for flag in ("generator_args", "checkpoint", "lora", "tiles", "rewrite_model", "rewrite_file"):
            if getattr(arguments, flag):
                raise InputError(f"--{flag} needs --generator.")
        return None
    try:
        extra = json.loads(arguments.generator_args or "{}")
        if not isinstance(extra, dict):
            raise ValueError(f"it is a {type(extra).__name__}")
        redact_value(extra)  # registers the secrets before any message can quote them
    except (ValueError, RecursionError) as error:
        example = "'{\"num_frames\": 81}'"
        # The value is not quoted, since it may hold a token.
        raise InputError(f"--generator_args takes a JSON object such as {example} ({error}).") from None
    tiling = arguments.tiles and Tiling(
        Tiling.parse_counts(arguments.tiles),
        arguments.tile_overlap,
        arguments.tile_start_step,
        arguments.tile_local_positions,
    )
    return GenerationSettings(
        generator=arguments.generator,
        arguments=extra,
        checkpoint=arguments.checkpoint,
        lora=arguments.lora,
        seed=arguments.seed,
        ulysses=arguments.ulysses,
        tiling=tiling or None,
        rewrite_model=arguments.rewrite_model,
        rewrite_file=arguments.rewrite_file,
    )
