"""Checks that need a real GPU. `make gpu` runs these, and the parity tests on the GPU."""

import json

import numpy as np
import pytest
import torch

import vbench
from benchmarks.clips import entry
from tests.parity.answers import frames_of
from tests.support import ROOT, drawn, latest_results, require, torchrun, write
from vbench.assets import table
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Options
from vbench.models.store import ModelStore
from vbench.names import DIMENSIONS
from vbench.results.reading import load_run
from vbench.scorer import Question, Scorer
from vbench.video.decode import VideoFile

GPUS = torch.cuda.device_count()
TWO_DEVICES = ["cuda:0", f"cuda:{min(1, GPUS - 1)}"]

pytestmark = pytest.mark.skipif(not GPUS, reason="needs a GPU")


@pytest.fixture(autouse=True)
def release_models():
    yield
    vbench.release_models()


def require_dimensions(names):
    require(*(asset for name in names for asset in BY_PROFILE["official"][name].assets))


def write_videos(directory, count):
    frame_lists = [drawn(count=9 + seed % 3, size=(160, 224), seed=seed, flicker=seed / 40) for seed in range(count)]
    return [write(directory / f"a red circle-{seed}.mp4", frames) for seed, frames in enumerate(frame_lists)]


@pytest.mark.parametrize(
    ("name", "assets"),
    [("subject_consistency", [table.DINOV2_SMALL]), ("object_class", [table.DETR, table.DETR_CONFIG])],
)
def test_lite_scores_match_the_cpu_and_tf32_settings_are_restored(name, assets):
    require(*assets)
    prompt = {"prompt": "a kite", "auxiliary_info": {"object_class": {"object": "kite"}}}
    before = torch.backends.cudnn.conv.fp32_precision
    on_cpu, on_gpus = (
        vbench.score([drawn()] * 3, name, prompt, profile="lite", precision="fp32", device=device)
        for device in ("cpu", TWO_DEVICES)
    )
    assert on_gpus == pytest.approx(on_cpu, abs=1e-5)
    assert torch.backends.cudnn.conv.fp32_precision == before


def test_out_of_memory_halves_the_batch_and_keeps_the_score(tmp_path):
    require(table.AMT)
    video = VideoFile(write(tmp_path / "a.mp4", drawn(count=33, size=(480, 832))))
    question = Question(BY_PROFILE["official"]["motion_smoothness"], None)
    scorer = Scorer(ModelStore("cuda:0", "fp32"), Options())
    torch.cuda.reset_peak_memory_stats(0)
    (expected,) = scorer.score(video, [question])
    initial_batch_size = scorer.batch_sizes[question.dimension.reads]
    torch.cuda.empty_cache()
    limit = torch.cuda.max_memory_allocated(0) / 2
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.get_device_properties(0).total_memory, 0)
    try:
        (actual,) = scorer.score(video, [question])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, 0)
    assert scorer.batch_sizes[question.dimension.reads] < initial_batch_size
    assert actual.value == pytest.approx(expected.value, abs=1e-6)


def test_scores_are_bitwise_independent_of_concurrent_videos(tmp_path):
    require_dimensions(DIMENSIONS)
    videos = write_videos(tmp_path, 6)
    prompt = entry("human_action", "chair white chair")
    together = vbench.score(videos, DIMENSIONS, prompt, device="cuda").per_video
    for index, video in reversed(list(enumerate(videos))):
        alone = vbench.score(video, DIMENSIONS, prompt, device="cuda").per_video
        assert alone == {name: [together[name][index]] for name in DIMENSIONS}


def test_torchrun_scores_are_bitwise_independent_of_the_rank_count(tmp_path):
    names = ["subject_consistency", "imaging_quality", "motion_smoothness", "dynamic_degree", "temporal_flickering"]
    require_dimensions(names)
    write_videos(tmp_path / "videos", 6)
    flags = "--videos_path", tmp_path / "videos", "--mode", "custom_input", "--dimension", *names
    results = []
    for rank_count, device in ((1, "cuda"), (2, ",".join(TWO_DEVICES))):
        output_directory = tmp_path / f"ranks_{rank_count}"
        done = torchrun(rank_count, ROOT / "evaluate.py", *flags, "--device", device, "--output_path", output_directory)
        assert done.returncode == 0, done.stdout + done.stderr
        results.append(latest_results(output_directory))
    assert [len(results[0][name][1]) for name in names] == [6] * len(names)
    assert results[0] == results[1]


def test_collectives_and_evaluate_work_in_an_nccl_only_group(tmp_path):
    require(table.DINO)
    (video,) = write_videos(tmp_path, 1)
    done = torchrun(min(GPUS, 2), ROOT / "tests/ranks/nccl_only.py", video, tmp_path / "results")
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
def test_nccl_gathers_tensors_of_unequal_length():
    done = torchrun(2, ROOT / "tests/ranks/collectives.py", "ours")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "tile_flags"),
    [
        *((name, ()) for name in ("wan", "wan22", "ltx", "cogvideox", "hunyuan")),
        ("wan", ("--tiles", "1x2x2", "--tile_overlap", "1")),
    ],
)
def test_pipelines_generate_reproducibly_in_bf16(vbench, tmp_path, name, tile_flags):
    tiny_pipelines = pytest.importorskip("tests.tiny_pipelines")
    require(table.DINO)
    torch.manual_seed(0)
    tiny_pipelines.BUILDERS[name]().save_pretrained(tmp_path / name)
    arguments = tiny_pipelines.arguments(name)
    flags = "--generator", tmp_path / name, "--generator_args", json.dumps(arguments), *tile_flags
    flags += "--prompt", "a cat", "--samples_per_prompt", 1, "--dimension", "subject_consistency", "--device", "cuda"
    videos = []
    for output_directory in ("first", "second"):
        assert 0 < vbench("evaluate", *flags, "--output_path", output_directory).score("subject_consistency") <= 1
        videos.append(np.stack(frames_of(tmp_path / output_directory / "videos/a cat-0.mp4")))
    assert load_run("first").generation["sampler"]["dtype"] == "bfloat16"
    assert videos[0].shape == (arguments["num_frames"], arguments["height"], arguments["width"], 3)
    assert videos[0].std() > 0
    assert np.array_equal(*videos)
