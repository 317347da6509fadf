"""Identity is content: which videos are reused, which calls add up, and what a name means."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image

from tests.support import ROOT, environment, read_csv, steady, steps, write, write_suite
from vbench.results.reading import load_run, load_runs
from vbench.scorer import Scorer

# Its videos alternate by STEP grey levels, so that the flickering score shows which files made them.
MODEL = """
import json, os, pathlib, subprocess, sys
import numpy as np
{module}
def factory(device, checkpoint, **arguments):
    with open({log!r}, "a") as log:
        log.write("load\\n")
    {load}
    def generate(prompt, seed, image=None):
        with open({log!r}, "a") as log:
            log.write("generate\\n")
        {generate}
        frames = np.full((4, 16, 16, 3), 100, np.uint8)
        frames[:, 0, 0] = seed % 100
        frames[1::2] += np.uint8({step})
        return frames
    return generate
"""


@pytest.fixture
def write_model(tmp_path):
    def write_source(step, module="", load="", generate="", path="model.py"):
        source = MODEL.format(step=step, module=module, load=load, generate=generate, log=str(tmp_path / "log"))
        tmp_path.joinpath(path).parent.mkdir(parents=True, exist_ok=True)
        tmp_path.joinpath(path).write_text(source)

    return write_source


@pytest.fixture
def generate(vbench, tmp_path):
    """Returns the call, and what the generator did in it."""

    def call(*flags, prompts=("--prompt", "a")):
        tmp_path.joinpath("log").write_text("")
        common = "--generator", "model.py:factory", "--dimension", "temporal_flickering", "--samples_per_prompt", 1
        result = vbench("evaluate", *common, *prompts, *flags)
        return result, tmp_path.joinpath("log").read_text().split()

    return call


def save_step(path, step):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        safetensors.numpy.save_file({"step": np.array([step])}, path)
    elif path.suffix == ".pt":
        torch.save(step, path)
    elif path.suffix == ".png":
        Image.new("L", (4, 4), step).save(path)
    else:
        path.write_text(f"STEP = {step}" if path.suffix == ".py" else str(step))


READ_IN_SUBPROCESS = "subprocess.check_output(['sh', '-c', 'cat weights/sub/step.txt'])"
DEPENDENCIES = {
    "imported module": ("helper.py", {"module": "import helper", "step": "helper.STEP"}),
    "lazy import": ("lib/helper.py", {"generate": "from lib import helper", "step": "helper.STEP"}),
    "opened file": ("step.txt", {"load": "step = int(open('step.txt').read())", "step": "step"}),
    "lazily opened file": ("step.txt", {"step": "int(pathlib.Path('step.txt').read_text())"}),
    "torch": ("step.pt", {"module": "import torch", "load": "step = torch.load('step.pt', mmap=True)", "step": "step"}),
    "safetensors": (
        "step.safetensors",
        {
            "module": "from safetensors import safe_open",
            "load": "step = safe_open('step.safetensors', 'numpy').get_tensor('step')[0]",
            "step": "step",
        },
    ),
    "opencv": ("step.png", {"module": "import cv2", "step": "cv2.imread('step.png')[0, 0, 0]"}),
    "directory in a nested argument": ("weights/sub/step.txt", {"step": f"int({READ_IN_SUBPROCESS})"}),
}


@pytest.mark.parametrize("kind", DEPENDENCIES)
def test_videos_are_reused_only_while_the_files_that_made_them_are_unchanged(generate, write_model, tmp_path, kind):
    name, source = DEPENDENCIES[kind]
    write_model(**source)
    flags = "--generator_args", json.dumps({"model": {"paths": ["weights"]}})
    for step, expected_log in [(10, ["load", "generate"]), (10, []), (20, ["load", "generate"]), (10, []), (20, [])]:
        save_step(tmp_path / name, step)
        call, log = generate(*flags)
        assert (call.score(), log) == (steady(step), expected_log)
    assert f"{name} has changed" in generate(*flags, "--videos_path", "results/videos")[0].refusal()


def test_modules_of_a_package_are_dependencies(generate, write_model, tmp_path):
    write_model("STEP", module="from package import STEP", path="package/models/model.py")
    for step in (10, 20):
        save_step(tmp_path / "package/__init__.py", step)
        assert generate("--generator", "package.models.model:factory")[0].score() == steady(step)


def test_copy_of_a_generator_is_checked_against_its_own_modules(generate, write_model, tmp_path):
    write_model("helper.STEP", module="import helper", path="a/model.py")
    save_step(tmp_path / "a/helper.py", 10)
    assert generate("--generator", "a/model.py:factory")[0].score() == steady(10)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    shutil.copytree(tmp_path / "a", tmp_path / "c")
    save_step(tmp_path / "c/helper.py", 20)
    assert generate("--generator", "b/model.py:factory")[1] == []
    assert generate("--generator", "c/model.py:factory")[0].score() == steady(20)


def test_equal_index_files_beside_different_weights_are_different_checkpoints(generate, write_model, tmp_path):
    write_model("int(pathlib.Path(checkpoint).with_name('shard.txt').read_text())")
    for directory, step, expected_log in [
        ("a", 10, ["load", "generate"]),
        ("b", 20, ["load", "generate"]),
        ("c", 10, []),
    ]:
        save_step(tmp_path / directory / "index.json", 0)
        save_step(tmp_path / directory / "shard.txt", step)
        call, log = generate("--checkpoint", f"{directory}/index.json")
        assert (call.score(), log) == (steady(step), expected_log)


def test_files_that_the_generator_writes_are_not_dependencies(generate, write_model, tmp_path):
    scratch = "subprocess.run('echo $$ > scratch.txt', shell=True); open('scratch.txt').read()"
    counter = "count = pathlib.Path('count.txt'); count.write_text(count.read_text() + '1')"
    write_model(10, load="open('count.txt').read()", generate=f"{scratch}; {counter}")
    tmp_path.joinpath("count.txt").touch()
    assert generate("--samples_per_prompt", 2)[1] == ["load", "generate", "generate"]
    assert generate("--samples_per_prompt", 3)[1] == ["load", "generate"]
    assert load_run("results").generation["dependencies"] == {}


def test_compiled_generator_works_while_its_files_are_recorded(generate, write_model):
    load = "compiled = torch.compile(lambda x: x.sum() + len(str(1)), backend='eager', fullgraph=True)"
    write_model("compiled(torch.ones(9)).item()", module="import torch", load=load)
    assert generate()[0].score() == steady(10)
    # torch reads the source of its callers, which here include the tests.
    assert all(path.startswith(f"{ROOT}/tests/") for path in load_run("results").generation["dependencies"])


def test_cached_run_imports_neither_the_generator_nor_torch(generate, write_model):
    write_model(10)
    assert generate()[0].code == 0
    script = "import sys; from vbench.cli import main; assert main(sys.argv[1:]) == 0; "
    script += "assert not [name for name in sys.modules if name == 'torch' or 'vbench_generator' in name]"
    flags = "--generator", "model.py:factory", "--dimension", "temporal_flickering", "--samples_per_prompt", "1"
    subprocess.run([sys.executable, "-c", script, "evaluate", *flags, "--prompt", "a"], check=True, env=environment())


@pytest.mark.parametrize("is_reloaded", [False, True])
@pytest.mark.parametrize("flags", [["--checkpoint", "latest.txt"], []], ids=["checkpoint", "dependency"])
def test_overwritten_weights_are_never_reloaded(generate, write_model, tmp_path, monkeypatch, flags, is_reloaded):
    prompts = "--full_json_dir", write_suite(tmp_path / "suite.json", [f"prompt {number}" for number in range(14)])
    write_model("step", load="step = int(open('latest.txt').read())")
    save_step(tmp_path / "latest.txt", 10)
    assert generate(*flags, "--output_path", "baseline", prompts=prompts)[0].code == 0
    original_score = Scorer.score

    def score_while_training(*arguments):
        save_step(tmp_path / "latest.txt", 90)
        return original_score(*arguments)

    monkeypatch.setattr(Scorer, "score", score_while_training)
    monkeypatch.setattr("vbench.models.hardware.free_bytes", lambda _: 0 if is_reloaded else 1 << 40)
    call, log = generate(*flags, "--baseline", "baseline", "--stop_early", prompts=prompts)
    if is_reloaded:
        assert "latest.txt changed during the run" in call.refusal()
        assert log.count("generate") == 10
    else:
        assert call.score() == steady(10)


def test_video_replaced_during_the_run_is_not_journalled_under_its_old_hash(flicker, tmp_path, monkeypatch):
    video, original_score = write(tmp_path / "a.mp4", steps(10)), Scorer.score
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "score", lambda *arguments: write(video, steps(50)) and original_score(*arguments))
        call = flicker(video)
    assert call.code == 1
    assert "changed during the run" in call.out
    assert flicker(write(video, steps(10))).score() == steady(10)


@pytest.fixture
def score_dimension(vbench, tmp_path):
    """Scores one of two dimensions, each of which has a prompt of its own."""
    entries = [{"prompt_en": name, "dimension": [name]} for name in ("temporal_flickering", "motion_smoothness")]
    tmp_path.joinpath("suite.json").write_text(json.dumps(entries))

    def call(directory, dimension, *flags):
        common = "--full_json_dir", tmp_path / "suite.json", "--samples_per_prompt", 1, "--profile", "lite"
        result = vbench("evaluate", "--videos_path", directory, "--dimension", dimension, *common, *flags)
        assert result.code == 0, result.err
        return result

    return call


def write_model_videos(directory, step):
    write(directory / "temporal_flickering-0.mp4", steps(step))
    write(directory / "motion_smoothness-0.mp4", steps(step + 1))
    return directory


@pytest.mark.parametrize("change", ["replaced", "gone"])
def test_scores_of_other_videos_in_the_same_directory_do_not_add_up(score_dimension, tmp_path, change):
    score_dimension(write_model_videos(tmp_path / "videos", 10), "temporal_flickering")
    write_model_videos(tmp_path / "videos", 20)
    if change == "gone":
        tmp_path.joinpath("videos/temporal_flickering-0.mp4").unlink()
    assert change in score_dimension("videos", "motion_smoothness").out
    assert list(load_run("results").methods) == ["motion_smoothness"]
    assert load_run("results::videos@1").scores == {"temporal_flickering": steady(10)}


def test_calls_from_other_working_directories_add_up(score_dimension, tmp_path, monkeypatch):
    write_model_videos(tmp_path / "videos", 10)
    first = score_dimension("videos", "temporal_flickering")
    monkeypatch.chdir(tmp_path / "videos")
    second = score_dimension(".", "motion_smoothness", "--output_path", "../results")
    assert len(load_run(str(max(tmp_path.glob("results/records/run-*.jsonl")))).scores) == 2
    assert list(load_run(second.results_file).scores) == ["motion_smoothness"]
    assert list(load_run(str(tmp_path / first.results_file)).scores) == ["temporal_flickering"]


def test_second_directory_under_one_name_adds_dimensions_but_never_replaces_silently(score_dimension, tmp_path):
    score_dimension(write_model_videos(tmp_path / "a", 10), "temporal_flickering", "--name", "mine")
    assert (
        "adds to" in score_dimension(write_model_videos(tmp_path / "b", 20), "motion_smoothness", "--name", "mine").out
    )
    assert len(load_run("results").scores) == 2
    call = score_dimension(write_model_videos(tmp_path / "c", 30), "temporal_flickering", "--name", "mine")
    assert "kept as 'mine@1'" in call.out
    assert load_run("results::mine").scores == {"temporal_flickering": steady(30)}
    assert [row["Model Name"] for row in read_csv("results/leaderboard.csv")] == ["mine@1", "mine"]


def test_calls_on_an_edited_module_do_not_add_up(generate, write_model, tmp_path):
    write_model("helper.STEP", module="import helper")
    save_step(tmp_path / "helper.py", 10)
    assert generate("--profile", "lite", "--dimension", "motion_smoothness")[0].code == 0
    assert generate("--profile", "lite")[0].code == 0
    assert len(load_run("results").scores) == 2
    save_step(tmp_path / "helper.py", 20)
    assert "helper.py has changed" in generate("--profile", "lite")[0].out
    assert load_run("results").scores == {"temporal_flickering": steady(20)}


def test_name_follows_a_checkpoint_that_is_overwritten_every_night(generate, write_model, tmp_path):
    write_model("int(open(checkpoint).read())")
    for night, step in enumerate([10, 20, 30]):
        save_step(tmp_path / "latest.txt", step)
        assert generate("--checkpoint", "latest.txt", "--seed", night // 2)[0].code == 0
        assert load_run("results::latest").scores == {"temporal_flickering": steady(step)}
    assert [(run.name, run.scores["temporal_flickering"]) for run in load_runs("results")] == [
        ("latest@1", steady(10)),
        ("latest@2", steady(20)),
        ("latest", steady(30)),
    ]


@pytest.mark.parametrize("name", ["model.pt", "pytorch_model.bin", "model.safetensors", "transformer/model.pt"])
def test_generic_checkpoint_file_is_named_after_its_directory(generate, write_model, tmp_path, name):
    write_model(10)
    save_step(tmp_path / "checkpoint-500" / name, 1)
    assert generate("--checkpoint", f"checkpoint-500/{name}")[0].code == 0
    assert load_run("results").name == "checkpoint-500"


def write_image_tasks(directory, step):
    save_step(directory / "input.txt", step)
    directory.joinpath("tasks.csv").write_text("prompt,image\n" + "".join(f"p{n},input.txt\n" for n in range(10)))
    return "--prompt_file", directory / "tasks.csv"


def test_runs_on_other_input_images_keep_their_videos_and_are_not_comparable(vbench, generate, write_model, tmp_path):
    write_model("int(open(image).read())")
    tasks = {step: write_image_tasks(tmp_path / str(step), step) for step in (20, 10)}
    for expected_count in (10, 0):
        for step, prompts in tasks.items():
            call, log = generate("--name", step, prompts=prompts)
            assert (call.score(), log.count("generate")) == (steady(step), expected_count)
    assert "input images" in vbench("gate", "--baseline", "results::20", "--candidate", "results::10").refusal()
    moved = write_image_tasks(tmp_path / "moved", 10)
    assert generate("--baseline", "results::10", "--name", "moved", prompts=moved)[0].code == 0


def test_simultaneous_runs_on_other_input_images_score_their_own_videos(write_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("int(open(image).read())", module="import time", generate="time.sleep(0.05)")

    def evaluate(step):
        flags = "--generator", "model.py:factory", "--dimension", "temporal_flickering", "--samples_per_prompt", "1"
        command = [sys.executable, ROOT / "evaluate.py", *flags, *write_image_tasks(tmp_path / str(step), step)]
        subprocess.run([*command, "--name", str(step)], check=True, env=environment())

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(evaluate, (10, 20)))
    for step in (10, 20):
        assert load_run(f"results::{step}").scores == {"temporal_flickering": steady(step)}


def test_generator_may_change_its_working_directory(generate, write_model, tmp_path):
    save_step(tmp_path / "repository/step.txt", 5)
    write_model("int(open('step.txt').read()) + int(open(image).read())", load="os.chdir('repository')")
    write_image_tasks(tmp_path, 10)
    assert generate(prompts=("--prompt_file", "tasks.csv"))[0].score() == steady(15)
    assert [path.name for path in tmp_path.joinpath("repository").iterdir()] == ["step.txt"]
    assert load_run(str(tmp_path / "results")).coverage == 100
