"""`VBench`, `vbench.score`, the pool, and the scorer under them."""

import json
import logging
import random
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image

import vbench
from tests.support import drawn, steady, steps, write
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Options
from vbench.models.dino import DinoV2Small
from vbench.models.store import ModelStore
from vbench.scorer import Question, Scorer
from vbench.video.memory import MemoryVideo
from vbench.video.source import VideoInfo

LITE = {"profile": "lite", "device": "cpu"}


def test_vbenchs_class_with_its_signature(tmp_path):
    video, bench = write(tmp_path / "videos/1.mp4"), vbench.VBench(torch.device("cpu"), "", tmp_path / "out")
    assert len(bench.build_full_dimension_list()) == 16
    for path, prompts in ((video.parent, {"1.mp4": "a cat"}), (video, ["a cat"])):
        results = bench.evaluate(str(path), "mine", prompts, ["temporal_flickering"], local=True, mode="custom_input")
        assert results == json.loads(tmp_path.joinpath("out/mine_eval_results.json").read_text())
        assert results["temporal_flickering"][0] == steady()
        assert json.loads(tmp_path.joinpath("out/mine_full_info.json").read_text())[0]["prompt_en"] == "a cat"
    with pytest.raises(vbench.InputError, match="Did you mean profile"):
        bench.evaluate(video, "mine", profle="lite")


def test_score_takes_every_kind_of_video(tmp_path):
    frames = steps()
    path, tensor = write(tmp_path / "a.mp4"), torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2) / 255
    kinds = [
        path,
        str(path),
        np.stack(frames),
        frames,
        tensor.requires_grad_(),
        [Image.fromarray(frame) for frame in frames],
    ]
    for video in kinds:
        assert vbench.score(video, "temporal_flickering") == {"temporal_flickering": steady()}
    assert vbench.score(kinds, ["temporal_flickering"]).per_video == {"temporal_flickering": [steady()] * len(kinds)}
    assert vbench.score(np.stack([frames, steps(20)]), "temporal_flickering")["temporal_flickering"] == steady(15)
    decord = pytest.importorskip("decord", reason="decord has no wheel for this machine")
    assert vbench.score(decord.VideoReader(str(path)), "temporal_flickering")["temporal_flickering"] == steady()


def test_score_leaves_the_callers_state_alone_and_keeps_models_warm(monkeypatch, request):
    loads, load = [], ModelStore._load
    monkeypatch.setattr(ModelStore, "_load", lambda self, model, half: loads.append(model) or load(self, model, half))
    torch.set_float32_matmul_precision("medium")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    prompt = {"prompt": "a kite", "auxiliary_info": {"object_class": {"object": "kite"}}}

    def state():
        flags = (
            torch.backends.cuda.matmul.allow_tf32,
            torch.backends.cudnn.allow_tf32,
            torch.get_float32_matmul_precision(),
        )
        chance = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        logs = logging.root.level, list(logging.root.handlers)
        return flags, chance, logs, torch.is_grad_enabled(), torch.get_num_threads(), torch.get_default_dtype()

    def scores():
        return vbench.score(drawn(count=3), "subject_consistency object_class", prompt, precision="fp32", **LITE)

    vbench.release_models()
    before = state()
    plain = scores()
    assert state() == before
    with torch.autocast("cpu"):
        assert scores() == plain
        assert torch.is_autocast_enabled("cpu")
    assert len(loads) == 2


@pytest.mark.parametrize(
    ("dimension", "frames", "message"),
    [
        ("subject_consistency", steps(count=1), "1 of the 2 frames"),
        ("motion_smoothness", steps(count=2), "2 of the 3 frames"),
        ("dynamic_degree", steps(size=(120, 200)), "at least 121"),
        ("motion_smoothness", steps(size=(112, 200)), "at least 113"),
        ("temporal_flickering", steps() + steps(size=(8, 8)), "differ in size"),
    ],
)
def test_too_short_or_too_small_fails_with_the_reason(dimension, frames, message):
    with pytest.raises(vbench.VideoError, match=message):
        vbench.score([frames], dimension)


def test_a_dimension_that_needs_a_prompt_says_so():
    with pytest.raises(vbench.InputError, match="give the videos' prompts"):
        vbench.score(steps(), "overall_consistency")


def test_one_decode_and_one_pass_serve_all_dimensions_and_memory_pressure_halves_the_batch(monkeypatch):
    batches, features, decodes = [], DinoV2Small.features, []

    def cramped(self, frames):
        batches.append(len(frames))
        if len(frames) > 1:
            raise torch.OutOfMemoryError
        return features(self, frames)

    class Counted(MemoryVideo):
        def frames(self):
            decodes.append(1)
            return super().frames()

    def values():
        names = "subject_consistency", "background_consistency", "temporal_flickering"
        answers = Scorer(ModelStore("cpu", "fp32"), Options()).score(
            Counted(drawn(count=5), 8), [Question(BY_PROFILE["lite"][name], None) for name in names]
        )
        return [answer.value for answer in answers]

    roomy = values()
    monkeypatch.setattr(DinoV2Small, "features", cramped)
    assert values() == pytest.approx(roomy, abs=1e-6)
    assert (batches, decodes) == ([4, 2, 1, 1, 1, 1, 1], [1, 1])


@pytest.mark.parametrize("claimed", [3, 9])
def test_the_decoded_number_of_frames_wins_over_the_probed_one(claimed):
    question = Question(BY_PROFILE["lite"]["temporal_flickering"], None)
    (answer,) = Scorer(ModelStore(), Options()).score(
        MemoryVideo(steps(0, 3) + steps(25, 3), 8), [question], VideoInfo(64, 48, claimed, 8)
    )
    assert answer.value == steady(10)


@pytest.mark.parametrize("devices", [["cpu", "cpu"], ["cpu:0", "cpu:1"]])
def test_several_devices_give_the_scores_of_one(devices, tmp_path):
    videos = [write(tmp_path / f"videos/{seed}.mp4", drawn(count=3 + seed, seed=seed)) for seed in range(3)]
    one = vbench.score(videos, "subject_consistency", **LITE)
    assert vbench.score(videos, "subject_consistency", profile="lite", device=devices).per_video == one.per_video
    results = vbench.VBench(devices, "", tmp_path).evaluate(
        tmp_path / "videos", "a", [], ["subject_consistency"], mode="custom_input", profile="lite"
    )
    assert results["subject_consistency"][0] == one["subject_consistency"]


def test_the_pool_sorts_batches_keeps_order_reports_failures_and_shuts_down():
    batches, cores, threads = [], torch.get_num_threads(), threading.active_count()

    def load(device):
        home = threading.current_thread()

        def model(batch):
            assert threading.current_thread() is home
            batches.append((device, batch, torch.get_num_threads()))
            time.sleep(0.2 if device == "slow" else 0.001)
            if "xxx" in batch:
                raise ValueError("three")
            return [prompt.upper() for prompt in batch]

        return model

    prompts = ["x" * length for length in random.Random(0).sample(range(1, 21), 20)]
    with vbench.InferencePool(load, ["slow", "fast"], batch_size=2) as pool:
        results = pool.generate_all(prompts)
        assert pool.generate_all([]) == []
    assert [str(result) for result in results] == [
        "three" if len(prompt) in (3, 4) else prompt.upper() for prompt in prompts
    ]
    assert all(len(long) == len(short) + 1 for _, (long, short), _ in batches)
    assert [device for device, *_ in batches].count("slow") < 4
    assert {count for *_, count in batches} == {max(1, cores // 2)}
    assert (torch.get_num_threads(), threading.active_count()) == (cores, threads)
    with pytest.raises(ZeroDivisionError):
        vbench.InferencePool(lambda device: 1 / device, [1, 0])
    assert threading.active_count() == threads
