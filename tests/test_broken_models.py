"""No broken model passes the gate, and every verdict file says what happened in its own command."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support import (
    ROOT,
    drawn,
    environment,
    make_run,
    run_ranks,
    start_ranks,
    write,
    write_suite,
    write_vbench_results,
)
from vbench.cli import main
from vbench.results import output

GENERATOR = f"{ROOT}/tests/defective_generators.py:factory"
VERDICT_FLAGS = "--junit", "gate.xml", "--markdown", "gate.md"
NOISE = np.random.default_rng(0).normal(size=(3, 30))


def build_flags(suite, *flags, **arguments):
    common = "--full_json_dir", suite, "--profile", "lite", "--samples_per_prompt", 2, "--device", "cpu"
    return [str(word) for word in ("evaluate", "--generator", GENERATOR, *common, *flags)] + [
        "--generator_args",
        json.dumps(arguments),
    ]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A directory with a suite of still and moving prompts, and a sound baseline on it with the static filter."""
    directory = tmp_path_factory.mktemp("sound")
    still = [{"prompt_en": f"a still star {number}", "dimension": ["temporal_flickering"]} for number in range(14)]
    motion = ["motion_smoothness", "dynamic_degree"]
    moving = [{"prompt_en": f"a star {number}", "dimension": motion} for number in range(14)]
    directory.joinpath("suite.json").write_text(json.dumps(still + moving))
    flags = "--static_filter_flag", "--checkpoint", "step-1", "--output_path", directory / "baseline"
    assert main(build_flags(directory / "suite.json", *flags)) == 0
    return directory


def gate_generator(vbench, sound, *flags, **arguments):
    gating = "--static_filter_flag", "--checkpoint", "step-20", "--baseline", sound / "baseline"
    return vbench(*build_flags(sound / "suite.json", *gating, *flags, **arguments))


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ({"defect": "frozen"}, 1, "dynamic_degree"),
        ({"defect": "black"}, 1, "one colour throughout"),
        ({"defect": "truncated"}, 2, "frame count is 5 frames in the baseline and 3 frames in the candidate"),
        ({"defect": "noisy"}, 1, "motion_smoothness"),
        ({"shaking_prompts": 4}, 3, "temporal_flickering excludes more"),
        ({"shaking_prompts": 7}, 1, "temporal_flickering excludes more"),
        ({"defect": "ignores_seed"}, 1, "far more duplicate videos"),
        ({"defect": "one_clip"}, 1, "far more duplicate videos"),
        ({"defect": "exit"}, 2, "sys.exit"),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_defective_generator_never_passes(vbench, sound, arguments, code, cause):
    call = gate_generator(vbench, sound, **arguments)
    assert call.code == code, call.out + call.err
    assert cause in (call.err if code == 2 else call.out.splitlines()[-1])


def test_sound_generator_with_another_seed_passes(vbench, sound):
    call = gate_generator(vbench, sound, "--seed", 1)
    assert call.code == 0, call.out
    assert "seed is 0 in the baseline and 1 in the candidate" in call.out
    assert "Largest fall not ruled out, in points: temporal flickering 0.00, motion smoothness" in call.out


@pytest.fixture
def still_suite(tmp_path):
    return write_suite(tmp_path / "suite.json", [f"a still star {number}" for number in range(10)])


def test_generator_that_ignores_its_checkpoint_is_not_comparable(vbench, still_suite):
    def evaluate(*flags):
        return vbench(*build_flags(still_suite, *flags, defect="ignores_checkpoint"))

    assert evaluate("--checkpoint", "step-1", "--output_path", "baseline").code == 0
    assert evaluate("--checkpoint", "step-1", "--baseline", "baseline").code == 0
    assert "ignores its checkpoint" in evaluate("--checkpoint", "step-20", "--baseline", "baseline").refusal()


def test_duplicates_are_counted_and_allowed_if_the_baseline_has_them_too(vbench, still_suite):
    baseline = vbench(*build_flags(still_suite, "--output_path", "baseline", defect="ignores_seed"))
    assert "Duplicates: 10 of 20 videos" in baseline.out
    assert vbench(*build_flags(still_suite, "--baseline", "baseline", "--seed", 1, defect="ignores_seed")).code == 0


def write_videos(directory, transform=lambda frames: frames, **options):
    for number in range(10):
        frames = drawn("a still star", count=4, size=(48, 64), seed=number)
        write(directory / f"prompt {number}-0.mp4", transform(frames), **options)
    return directory


@pytest.mark.parametrize("mode", ["custom_input", "long_custom_input"])
@pytest.mark.parametrize("blank_count", [1, 10])
def test_blank_videos_never_pass_on_flickering_alone(flicker, tmp_path, mode, blank_count):
    assert flicker(write_videos(tmp_path / "sound"), "--mode", mode, "--output_path", "baseline").code == 0
    write_videos(tmp_path / "blank")
    for number in range(blank_count):
        frame = np.random.default_rng(number).integers(0, 3, (48, 64, 3), np.uint8) + np.uint8([0, 9 * number, 0])
        write(tmp_path / f"blank/prompt {number}-0.mp4", [frame] * 4)
    call = flicker("blank", "--mode", mode, "--baseline", "baseline")
    assert call.code == (3 if blank_count == 1 else 1)
    assert f"Blank: {blank_count} of 10 videos" in call.out


def test_blank_videos_need_a_baseline_that_records_its_own(vbench, flicker, tmp_path):
    write_videos(tmp_path / "blank", lambda frames: [frame * 0 for frame in frames])
    results_file = flicker("blank", "--output_path", "baseline").results_file
    assert flicker("blank", "--baseline", "baseline").code == 0
    without_records = shutil.copy(results_file, tmp_path)
    assert vbench("gate", "--baseline", without_records, "--candidate", "results").code == 1


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"fps": 24}, "frame rate is 8 fps in {} and 24 fps in {}"),
        ({"transform": lambda frames: frames[:2]}, "frame count is 4 frames in {} and 2 frames in {}"),
        ({"transform": lambda frames: [frame[:32] for frame in frames]}, "resolution is 64x48 in {} and 64x32 in {}"),
    ],
    ids=["frame rate", "frame count", "resolution"],
)
def test_format_change_needs_its_flag_and_is_named(vbench, flicker, tmp_path, change, difference):
    assert flicker(write_videos(tmp_path / "old"), "--output_path", "baseline").code == 0
    expected = difference.format("the baseline", "the candidate")
    assert expected in flicker(write_videos(tmp_path / "new", **change), "--baseline", "baseline").refusal()
    call = vbench("gate", "--baseline", "baseline", "--candidate", "results", "--allow_format_change")
    assert call.code == 0
    assert expected in call.out
    assert difference.format("old", "new") in vbench("leaderboard", "baseline", "results").out


def test_codec_change_is_named(flicker, tmp_path):
    assert flicker(write_videos(tmp_path / "old"), "--output_path", "baseline").code == 0
    call = flicker(write_videos(tmp_path / "new", codec="png", options={}), "--baseline", "baseline")
    assert call.code == 0
    assert "codec is h264 in the baseline and png in the candidate" in call.out


def gate_scores(vbench, tmp_path, before, after, *flags):
    paths = [write_vbench_results(tmp_path / name, scores) for name, scores in (("old", before), ("new", after))]
    return vbench("gate", "--baseline", paths[0], "--candidate", paths[1], *flags)


def test_rise_in_prompts_that_color_excludes_is_a_regression(vbench, tmp_path):
    call = gate_scores(vbench, tmp_path, {"color": [0.9] * 30}, {"color": [0.9] * 17 + [None] * 13})
    assert call.code == 1
    assert "color: not excluded" in call.out


def test_explicit_margin_needs_the_dimensions_own_bound(vbench, tmp_path):
    before = {"imaging_quality": 0.6 + 0.01 * NOISE[0], "dynamic_degree": [1.0] * 30}
    after = {"imaging_quality": 0.8 + 0.01 * NOISE[1], "dynamic_degree": [1.0] * 27 + [0.0] * 3}
    passed = gate_scores(vbench, tmp_path, before, after)
    assert passed.code == 0
    assert "dynamic degree 19.47" in passed.out  # 10 + t(29, 0.95) * 5.571
    assert "dynamic_degree may have fallen by up to 19.47" in gate_scores(
        vbench, tmp_path, before, after, "--margin", 1, "dynamic_degree=1"
    ).out.splitlines()[-1].removeprefix("Inconclusive: ")
    assert gate_scores(vbench, tmp_path, before, after, "--margin", "dynamic_degree=19.4").code == 3
    assert gate_scores(vbench, tmp_path, before, after, "--margin", "dynamic_degree=19.5").code == 0


def test_dimensions_that_the_candidate_lacks_must_be_left_out_by_name(vbench, tmp_path):
    flags = "--videos_path", write_videos(tmp_path / "videos"), "--mode", "custom_input", "--profile", "lite"
    both = "temporal_flickering", "motion_smoothness"
    assert vbench("evaluate", *flags, "--dimension", *both, "--output_path", "baseline").code == 0
    suite = write_suite(tmp_path / "suite.json", [f"prompt {number}" for number in range(10)])
    gating = "evaluate", *flags, "--prompt_file", suite, "--baseline", "baseline"
    assert "the candidate has no motion_smoothness" in vbench(*gating).refusal()
    narrowed = vbench(*gating, "--dimension", "temporal_flickering")
    assert narrowed.code == 0
    assert "Not tested: motion_smoothness" in narrowed.out


def test_unknown_dimension_in_a_result_file_is_never_ignored(vbench, tmp_path):
    known = {"imaging_quality": 0.6 + 0.01 * NOISE[0]}
    extended = known | {"camera_motion": [0.5] * 30}
    assert "camera_motion" in gate_scores(vbench, tmp_path, extended, extended).refusal()
    for call in (
        gate_scores(vbench, tmp_path, extended, extended, "--dimension", "imaging_quality"),
        gate_scores(vbench, tmp_path, known, extended),
    ):
        assert call.code == 0
        assert "Not tested: camera_motion" in call.out
    assert "Not ranked in new: camera_motion" in vbench("leaderboard", "new").out


def assert_no_verdict(tmp_path, page, reason):
    assert reason in ElementTree.parse(tmp_path / "gate.xml").find(".//error").get("message")
    assert tmp_path.joinpath("gate.md").read_text().startswith("No verdict")
    assert "Passed" not in tmp_path.joinpath("gate.md").read_text()
    assert "No verdict" in tmp_path.joinpath(page).read_text()
    assert "verdict passed" not in tmp_path.joinpath(page).read_text()


@pytest.fixture
def passing_command(vbench, still_suite):
    """The flags of a gated evaluation that has just passed, and left its files."""
    assert vbench(*build_flags(still_suite, "--output_path", "baseline")).code == 0
    command = build_flags(still_suite, "--baseline", "baseline", *VERDICT_FLAGS)
    assert vbench(*command).code == 0
    return command


@pytest.mark.parametrize(
    ("source", "flags", "reason"),
    [
        ("raise SystemExit", [], "sys.exit"),
        ("def factory(device, checkpoint): raise SystemExit(0)", [], "sys.exit"),
        ("def factory(device, checkpoint): return lambda *_: exit(0)", [], "sys.exit"),
        ("def factory(device, checkpoint): raise BaseException('unusual')", [], "unusual"),
        ("", ["--no_such_flag"], "--no_such_flag"),
        ("", ["--baseline", ""], "empty"),
        ("", ["--checkpoint", ""], "empty"),
    ],
)
def test_command_that_does_not_finish_replaces_the_earlier_verdict(
    vbench, passing_command, tmp_path, source, flags, reason
):
    tmp_path.joinpath("model.py").write_text(source)
    assert vbench(*passing_command, "--generator", "model.py:factory", *flags).code == 2
    assert_no_verdict(tmp_path, "results/report.html", reason)


@pytest.mark.parametrize(
    ("statement", "ranks", "codes"),
    [
        ("os._exit(0)", 1, [2]),
        ("atexit.register(lambda: os._exit(0))", 1, [1]),
        pytest.param("os.environ['RANK'] == '1' and sys.exit()", 2, [2, 0], marks=pytest.mark.large),
    ],
)
def test_generator_cannot_force_exit_code_0(passing_command, tmp_path, statement, ranks, codes):
    source = "import atexit, os, sys\nfrom tests.defective_generators import factory as build\n"
    tmp_path.joinpath("model.py").write_text(f"{source}{statement}\nfactory = lambda *_: build(None, None, 'noisy')")
    run_ranks(ranks, "-m", "vbench", *passing_command, "--generator", "model.py:factory", codes=codes)
    assert "Passed" not in tmp_path.joinpath("gate.md").read_text()


def test_sigterm_leaves_no_verdict_and_no_partial_file(passing_command, tmp_path):
    source = "import time, numpy\ndef generate(*_):\n    yield numpy.zeros((2, 8, 8, 3), 'uint8')\n    time.sleep(60)\n"
    tmp_path.joinpath("model.py").write_text(source + "factory = lambda *_: generate")
    (process,) = start_ranks(1, "-m", "vbench", *passing_command, "--generator", "model.py:factory")
    while not list(tmp_path.glob("results/videos-*/.*.partial")) and process.poll() is None:
        time.sleep(0.02)
    process.terminate()
    process.communicate()
    assert process.returncode == -signal.SIGTERM
    assert not list(tmp_path.rglob("*.partial"))
    assert_no_verdict(tmp_path, "results/report.html", "not finished")


def test_not_comparable_gate_replaces_the_earlier_page(vbench, tmp_path):
    scores, flags = {"scene": [0.5] * 12}, (*VERDICT_FLAGS, "--report", "gate.html")
    assert gate_scores(vbench, tmp_path, scores, scores, *flags).code == 0
    assert gate_scores(vbench, tmp_path, scores, {"scene": [0.5] * 13}, *flags).code == 2
    assert_no_verdict(tmp_path, "gate.html", "Not comparable")


@pytest.mark.parametrize("damage", ["huge number", "out of range", "deep nesting", "zip bomb"])
@pytest.mark.parametrize("kind", ["result file", "records file"])
def test_damaged_candidate_exits_2(vbench, tmp_path, kind, damage):
    if kind == "result file":
        path = write_vbench_results(tmp_path / "run", {"scene": [0.25] * 12})
    else:
        output.save(tmp_path / "run", make_run({"scene": [0.25] * 12}), [], named=True)
        (path,) = tmp_path.glob("run/records/run-*.jsonl")
    shutil.copytree(tmp_path / "run", tmp_path / "baseline")
    candidate = tmp_path / "run"
    if damage == "zip bomb":
        with zipfile.ZipFile(candidate := tmp_path / "run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, path.relative_to(tmp_path / "run"))
            archive.filelist[0].file_size = 900 << 20
    else:
        value = {"huge number": "9" * 400, "out of range": "1e200", "deep nesting": "[" * 10**6}[damage]
        path.write_text(path.read_text().replace("0.25", value, 2))
    message = vbench("gate", "--baseline", "baseline", "--candidate", candidate).refusal()
    assert ("The limit is" if damage == "zip bomb" else "damaged") in message
    assert len(message) < 500


def test_report_takes_scores_that_differ_in_the_last_bit(vbench, tmp_path):
    scores = {"scene": [0.5, np.nextafter(0.5, 1)] * 6}
    assert gate_scores(vbench, tmp_path, scores, scores, "--report", "gate.html").code == 0
    assert "Passed" in tmp_path.joinpath("gate.html").read_text()


@pytest.mark.parametrize(
    ("baseline", "output_path"), [("res", "res"), ("res::videos", "res"), ("./res/", "res/../res"), (".", "other")]
)
def test_run_cannot_become_its_own_baseline(flicker, tmp_path, baseline, output_path):
    assert flicker(write_videos(tmp_path / "videos"), "--output_path", "res").code == 0
    write_videos(tmp_path / "videos", lambda frames: [frame // (1 + index % 2) for index, frame in enumerate(frames)])
    for _ in range(2):
        assert "its own baseline" in flicker("videos", "--output_path", output_path, "--baseline", baseline).refusal()
    for _ in range(2):
        assert flicker("videos", "--output_path", "res", "--baseline", "res::videos", "--name", "new").code == 1


@pytest.mark.parametrize("flags", [["--junit", "a.xml"], ["--markdown", "a.md"], ["--margin", "2"]])
def test_gate_flag_without_a_baseline_is_refused(flicker, tmp_path, flags):
    assert f"{flags[0]} needs a --baseline" in flicker(write(tmp_path / "a.mp4"), *flags).refusal()


def test_verdict_file_cannot_replace_an_input(vbench, tmp_path):
    path = write_vbench_results(tmp_path / "run", {"scene": [0.5] * 12})
    original = path.read_bytes()
    assert "would replace" in vbench("gate", "--baseline", path, "--candidate", "run", "--junit", path).refusal()
    assert path.read_bytes() == original


def test_closed_stdout_keeps_the_verdict_and_its_files(flicker, tmp_path):
    assert flicker(write_videos(tmp_path / "videos"), "--output_path", "baseline").code == 0
    reader, writer = os.pipe()
    os.close(reader)
    flags = "--videos_path", "videos", "--mode", "custom_input", "--dimension", "temporal_flickering"
    command = [sys.executable, "-m", "vbench", "evaluate", *flags, "--baseline", "baseline", *VERDICT_FLAGS]
    assert subprocess.run(command, stdout=writer, env=environment()).returncode == 0
    os.close(writer)
    assert ElementTree.parse("gate.xml").find("testsuite").attrib["errors"] == "0"
