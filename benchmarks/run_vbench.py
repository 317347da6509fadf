"""VBench's own commands, on a CPU, which they do not offer. `interfaces` runs this with VBench's Python."""

import argparse
import importlib
import shutil
import sys
from pathlib import Path
from typing import Any


def evaluate(videos: str, output: str, *dimensions: str) -> None:
    import torch

    bench = importlib.import_module("vbench").VBench(torch.device("cpu"), "", output)
    bench.evaluate(videos, "run", [], list(dimensions), local=True, mode="custom_input")


def evaluate_long(videos: str, output: str, *dimensions: str) -> None:
    import torch

    long: Any = importlib.import_module("vbench2_beta_long")
    configs = Path(long.__file__).with_name("configs")
    long.VBenchLong(torch.device("cpu"), str(configs.with_name("VBench_full_info.json")), output).evaluate(
        shutil.copytree(videos, f"{output}/videos"),  # it writes its clips beside the videos
        "run",
        [],
        list(dimensions),
        local=True,
        mode="long_custom_input",
        sb_clip2clip_feat_extractor="dinov2",
        bg_clip2clip_feat_extractor="dreamsim",
        clip_length_config="clip_length_mix.yaml",
        use_semantic_splitting=False,
        static_filter_flag=False,
        dev_flag=True,
        w_inclip=1.0,
        w_clip2clip=0.0,
        slow_fast_eval_config=str(configs / "slow_fast_params.yaml"),
        sb_mapping_file_path=str(configs / "subject_mapping_table.yaml"),
        bg_mapping_file_path=str(configs / "background_mapping_table.yaml"),
    )


def static_filter(videos: str, output: str) -> None:
    command: Any = importlib.import_module("vbench.cli.static_filter")
    command.DEVICE = "cpu"
    parser = argparse.ArgumentParser()
    command.register_subparsers(parser.add_subparsers())
    words = ["static_filter", "--videos_path", videos, "--result_path", output, "--filter_scope", "all"]
    command.static_filter(parser.parse_args(words))


if __name__ == "__main__":
    {work.__name__: work for work in (evaluate, evaluate_long, static_filter)}[sys.argv[1]](*sys.argv[2:])
