"""The GPU's branches, on a stand-in device: the same answers, and few waits for the device."""

import pytest
import torch

import vbench
from tests import pretend_gpu
from tests.parity.answers import answers, close, frames_of, measure, scorer_for
from tests.parity.test_dimensions import named
from tests.support import drawn, write
from vbench.dimensions import BY_PROFILE
from vbench.models import catalog
from vbench.models.store import ModelStore


@pytest.fixture
def waits(monkeypatch):
    yield pretend_gpu.install(monkeypatch)
    vbench.release_models()


def loaded(name, precision, waits):
    scorer, needs = scorer_for(name, precision, "cuda"), list(BY_PROFILE["official"][name].reads.needs)
    with scorer.models.running(needs):
        scorer.models.preload(needs)
    waits.clear()
    return scorer


def test_the_stand_in_counts_waits_and_refuses_mixed_devices(waits):
    with ModelStore("cuda").running([catalog.RAFT]):
        values = torch.ones(3, device="cuda")
        assert (values * 2).device == pretend_gpu.GPU
        assert not waits.total()
        assert values[values > 0].sum().item() == 3
        assert waits.total() == 2
        with pytest.raises(AssertionError, match="two devices"):
            values + torch.ones(3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("half", 1e-3)])
@named(
    [
        "subject_consistency",
        "background_consistency",
        "appearance_style",
        "imaging_quality",
        "motion_smoothness",
        "dynamic_degree",
        "aesthetic_quality",
        "temporal_style",
        "human_action",
    ]
)
def test_a_batch_gives_vbenchs_score_and_waits_only_for_its_result(name, precision, tolerance, waits):
    video = answers("rendered", name)["videos"][0]
    ((measurement, _),) = measure(loaded(name, precision, waits), name, [video])
    close(measurement.value, video["video_results"] / (100 if name == "imaging_quality" else 1), tolerance)
    assert 1 <= waits.total() <= 2, waits


@pytest.mark.large
@pytest.mark.parametrize("precision", ["fp32", "half"])
def test_the_detector_waits_for_each_frame_and_token_but_not_for_each_box(precision, waits):
    video, models = answers("rendered", "color")["videos"][0], loaded("color", precision, waits).models
    frames = frames_of(video["path"])[:2]
    with models.running([catalog.GRIT]):
        found = models.get(catalog.GRIT).detect(frames, frames[0].shape[:2])
        assert waits.total() <= 5 + 2 * len(frames), waits
        waits.clear()
        texts = models.get(catalog.GRIT).descriptions([(f, box) for f in found for box in range(len(f.boxes))])
    assert len(texts) > 2
    assert +waits == {"tolist": waits["tolist"], "item": 1}
    assert waits["tolist"] < 40
    if precision == "fp32":
        theirs = [each for frame in video["trace"]["frames"][:2] for each in frame["detections"]]
        assert [list(box) for frame in found for box in frame.boxes] == [each["box"] for each in theirs]
        assert texts == [each["description"] for each in theirs]


@pytest.mark.large
@pytest.mark.parametrize("precision", ["fp32", "half"])
def test_the_beam_search_waits_once_for_each_token(precision, waits):
    video = answers("rendered", "scene")["videos"][0]
    ((_, seen),) = measure(loaded("scene", precision, waits), "scene", [video])
    assert waits["tolist"] <= 26
    assert waits.total() - waits["tolist"] <= 4, waits
    assert precision == "half" or seen.repeated(seen.seen) == video["trace"]["captions"]


def test_a_videos_score_does_not_depend_on_those_in_the_other_lanes(waits, tmp_path):
    names = ["subject_consistency", "motion_smoothness", "temporal_flickering"]
    videos = [write(tmp_path / f"{seed}.mp4", drawn(count=3, seed=seed, flicker=seed / 20)) for seed in range(6)]
    together = vbench.score(videos, names, profile="lite", device="cuda").per_video
    assert waits.total()
    for index, video in enumerate(videos):
        alone = vbench.score(video, names, profile="lite", device="cuda")
        assert alone == {name: together[name][index] for name in names}
