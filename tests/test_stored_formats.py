"""Results of every stored format open whole, serve as baselines, and can be added to."""

import json
import shutil

import pytest
from PIL import Image

from tests.support import ROOT, read_csv, steps, write
from vbench.results.reading import load_run

VERSIONS = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def evaluate(vbench, tmp_path, version):
    """Runs the generator that made the stored runs, beside a copy of them."""
    for name in ("generator", f"format_{version}"):
        shutil.copytree(ROOT / "tests/stored" / name, tmp_path, dirs_exist_ok=True)

    def call(*flags):
        common = "--generator", "model.py:factory", "--prompt_file", "tasks.csv", "--checkpoint", "step-1"
        scoring = "--samples_per_prompt", 1, "--profile", "lite", "--dimension", "temporal_flickering"
        return vbench("evaluate", *common, *scoring, *flags)

    return call


@VERSIONS
def test_two_calls_open_as_one_run(evaluate):
    run = load_run("baseline")
    assert run.scores == pytest.approx({"temporal_flickering": 0.951515, "motion_smoothness": 0.951515}, abs=1e-6)
    assert (run.name, len(run.records), run.coverage) == ("step-1", 22, 100)
    assert run.generation["videos"]["p0-0.mp4"]["seed"] == 1200870744


@VERSIONS
def test_stored_run_serves_as_a_baseline(evaluate, tmp_path):
    assert evaluate("--baseline", "baseline").code == 0
    assert evaluate("--baseline", "baseline", "--generator_args", '{"step": 30}').code == 1
    assert "frame count" in evaluate("--baseline", "baseline", "--generator_args", '{"frames": 2}').refusal()
    assert "frame rate" in evaluate("--baseline", "baseline", "--fps", 24).refusal()
    assert "ignores its checkpoint" in evaluate("--baseline", "baseline", "--checkpoint", "step-2").refusal()
    tmp_path.joinpath("image.txt").write_text("second")
    assert "input images" in evaluate("--baseline", "baseline").refusal()


@VERSIONS
def test_stored_early_stop_keeps_its_verdict(evaluate, vbench):
    assert (
        vbench("gate", "--baseline", "baseline", "--candidate", "stopped", "--dimension", "temporal_flickering").code
        == 1
    )


@VERSIONS
def test_new_call_adds_to_a_stored_run_and_overwrites_no_video(evaluate, tmp_path):
    videos = {path: path.read_bytes() for path in tmp_path.glob("baseline/videos/*.mp4")}
    assert evaluate("--output_path", "baseline").code == 0
    assert len(load_run("baseline").records) == 22
    assert [row["Model Name"] for row in read_csv("baseline/leaderboard.csv")] == ["step-1"]
    assert not tmp_path.joinpath("baseline/leaderboard-2.csv").exists()
    assert {path: path.read_bytes() for path in videos} == videos


@pytest.mark.parametrize("version", [1])
def test_format_1_videos_of_a_factory_are_not_reused(evaluate):
    assert "did not record the files" in evaluate("--videos_path", "baseline/videos").refusal()


@pytest.mark.parametrize("version", [2])
def test_unknown_keys_are_ignored_and_unknown_benchmarks_refused(evaluate, vbench, tmp_path):
    path = max(tmp_path.glob("baseline/records/*.jsonl"))
    header, *records = map(json.loads, path.read_text().splitlines())
    expected = load_run("baseline")
    path.write_text("".join(json.dumps(line | {"later": 1}) + "\n" for line in [header, *records]))
    assert load_run("baseline") == expected
    path.write_text(path.read_text().replace('{"name": "vbench"}', '{"name": "i2v"}'))
    assert "Upgrade" in vbench("leaderboard", "baseline").refusal()


def write_frame_directory(path):
    path.mkdir(parents=True)
    for number, frame in enumerate(steps()):
        Image.fromarray(frame).save(path / f"{number}.png")


@pytest.mark.parametrize(
    ("write_video", "is_reused"),
    [
        (write, True),
        (lambda path: write(path, codec="libx264", pixels="yuv420p10le"), False),
        (lambda path: write(path, steps(size=(47, 64))), False),
        (lambda path: write(path, before=lambda _: lambda stream: stream.set_display_rotation(0, hflip=True)), False),
        (write_frame_directory, False),
    ],
    ids=["8-bit", "10-bit", "odd height", "mirrored", "frame directory"],
)
def test_journal_of_version_1_is_reused_unless_the_videos_pixels_have_changed(
    flicker, tmp_path, write_video, is_reused
):
    write_video(tmp_path / "videos/a.mp4")
    score = flicker("videos").score()
    (journal,) = tmp_path.glob("results/records/journal/*.jsonl")
    journal.write_text(journal.read_text().replace('"format": 2', '"format": 1').replace(repr(score), "0.25"))
    assert flicker("videos").score() == (0.25 if is_reused else score)


@pytest.mark.parametrize("version", [1])
def test_stored_copy_of_the_official_suite_counts_as_official(evaluate, tmp_path):
    for path in tmp_path.glob("baseline/records/*.jsonl"):
        path.write_text(path.read_text().replace('"suite": "custom"', '"suite": "file b8ecc2ce"'))
    assert load_run("baseline").suite == "official"
