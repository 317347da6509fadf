"""The sampling plan, reuse of videos, and prompt rewriting."""

import json
import time
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest

from tests.parity.answers import frames_of
from tests.support import ROOT, drawn, serving, write, write_suite
from vbench.generation import rewriting
from vbench.results.reading import load_run, load_runs
from vbench.video.encode import VideoWriter

GENERATORS = ROOT / "tests/ranks/generators.py"
KEY = "sk-test-0123456789"


@pytest.fixture
def generate(vbench, tmp_path):
    """Returns the call, and the prompts that the generator got in it."""

    def call(prompts, *flags, samples=1):
        log = tmp_path / "log"
        log.unlink(missing_ok=True)
        if prompts:
            tmp_path.joinpath("prompts.json").write_text(json.dumps(prompts))
            flags = ("--prompt_file", "prompts.json", "--dimension", "temporal_flickering", *flags)
        common = (
            "--generator",
            f"{GENERATORS}:noise",
            "--generator_args",
            '{"log": "log"}',
            "--samples_per_prompt",
            samples,
        )
        done = vbench("evaluate", *common, *flags)
        return done, [line.split("|")[0] for line in log.read_text().splitlines()] if log.exists() else []

    return call


def test_the_encoding_is_lossless_and_repeatable(tmp_path):
    frames = drawn(size=(61, 83))
    for name in "ab":
        with VideoWriter(tmp_path / f"{name}.mp4", 8) as writer:
            for frame in frames:
                writer.write(frame)
    assert np.array_equal(frames_of(tmp_path / "a.mp4"), frames)
    assert tmp_path.joinpath("a.mp4").read_bytes() == tmp_path.joinpath("b.mp4").read_bytes()


def test_shapes_draws_what_the_prompt_names():
    def has(frame, colour):
        return (np.abs(frame.astype(int) - colour).max(axis=2) < 35).mean() > 0.04

    red, blue = (220, 45, 40), (45, 90, 220)
    assert [has(drawn("a red square")[0], colour) for colour in (red, blue)] == [True, False]
    assert has(drawn("a red square and a blue circle")[0], blue)
    for frames in (drawn("a still star"), drawn(freeze=1)):
        assert np.array_equal(frames[0], frames[-1])
    assert not np.array_equal(*drawn("no shape is named", count=2))


def test_a_shared_prompt_is_generated_once_and_a_second_run_generates_nothing(generate, tmp_path):
    entries = [{"prompt_en": "a", "dimension": [name]} for name in ("temporal_flickering", "motion_smoothness")]
    tmp_path.joinpath("suite.json").write_text(json.dumps(entries))
    flags = "--full_json_dir", "suite.json", "--profile", "lite"
    first, made = generate(None, *flags, samples=2)
    assert made == ["a", "a"]
    assert sorted(path.name for path in tmp_path.glob("results/videos/*.mp4")) == ["a-0.mp4", "a-1.mp4"]
    again, made = generate(None, *flags, samples=2)
    assert (again.results, made) == (first.results, [])
    assert generate(None, *flags, samples=3)[1] == ["a"]


def test_other_weights_or_settings_neither_reuse_nor_replace_videos(generate, tmp_path):
    checkpoint = tmp_path / "latest.pt"
    checkpoint.write_text("step 1")
    assert generate(["a"], "--checkpoint", checkpoint)[1] == ["a"]
    first = tmp_path.joinpath("results/videos/a-0.mp4").read_bytes()
    checkpoint.write_text("step 2")
    for flags in ([], ["--seed", 1], ["--fps", 4]):
        assert generate(["a"], "--checkpoint", checkpoint, *flags)[1] == ["a"]
    assert tmp_path.joinpath("results/videos/a-0.mp4").read_bytes() == first
    assert [run.name for run in load_runs("results")] == ["latest@1", "latest", "latest (2)", "latest (3)"]
    write(tmp_path / "mine/a-0.mp4")
    for folder in ("results/videos", "mine"):
        assert "not made by these weights" in generate(["a"], "--videos_path", folder)[0].refusal()


def test_a_run_that_made_nothing_does_not_keep_its_folder(generate):
    assert generate(["a"], "--videos_path", "mine", "--seed", 1, "--device", "abacus")[0].code == 2
    assert generate(["a"], "--videos_path", "mine")[1] == ["a"]


def test_awkward_prompts_get_files_that_are_found_again(generate, flicker, tmp_path):
    prompts = ["long " * 100 + end for end in "ab"] + ["../up/down", "A cat", "a cat", ".hidden", "日本語" * 40]
    call, made = generate(prompts)
    assert sorted(made) == sorted(prompts)
    assert len(list(tmp_path.glob("results/videos/*.mp4"))) == len(prompts)
    suite = write_suite(tmp_path / "suite.json", prompts)
    assert flicker("results/videos", "--full_json_dir", suite, "--samples_per_prompt", 1).results == call.results


def test_a_raising_generator_fails_that_sample_alone(generate, tmp_path):
    call, _ = generate(["a", "raise", "b"])
    assert call.code == 1
    assert "RuntimeError: out of ideas" in call.out
    assert sorted(
        path.name for path in tmp_path.glob("results/videos/*") if path.suffix not in (".jsonl", ".lock")
    ) == [
        "a-0.mp4",
        "b-0.mp4",
    ]
    assert generate(["a", "raise", "b"])[1] == ["raise"]


def test_flickering_generates_only_until_enough_are_static(vbench, tmp_path):
    flags = "--generator", f"{GENERATORS}:sometimes_still", "--generator_args", '{"log": "log"}', "--profile", "lite"
    call = vbench(
        "evaluate",
        *flags,
        "--full_json_dir",
        write_suite(tmp_path / "suite.json", ["half", "never"]),
        "--static_filter_flag",
    )
    made = tmp_path.joinpath("log").read_text().splitlines()
    assert (made.count("half|True"), made.count("never|False")) == (5, 25)
    assert [line for line in made if "half" in line][-1] == "half|True"
    assert (call.score(), len(call.results["temporal_flickering"][1])) == (1, 5)


def test_the_length_of_generated_videos_picks_the_protocol(generate):
    for flags, protocol in [
        (["--fps", 1], "short"),
        (["--fps", 0.8], "long"),
        (["--fps", 0.8, "--mode", "custom_input"], "short"),
    ]:
        call, _ = generate(["a"], *flags)
        assert load_run(call.results_file).protocol == protocol
    assert "--mode long_custom_input" in call.out


def test_the_generator_is_unloaded_before_scoring(vbench, tmp_path, monkeypatch):
    tmp_path.joinpath("model.py").write_text(
        "import numpy, pathlib\n"
        "class Model:\n"
        "    def __call__(self, prompt, seed): return numpy.zeros((2, 8, 8, 3), 'uint8')\n"
        "    def __del__(self): pathlib.Path('freed').touch()\n"
        "def factory(device, checkpoint): return Model()\n"
    )
    freed = []
    monkeypatch.setattr(
        "vbench.dimensions.temporal_flickering.mean_difference",
        lambda *_: freed.append(tmp_path.joinpath("freed").exists()) or 0,
    )
    assert (
        vbench(
            "evaluate", "--generator", "model.py:factory", "--prompt", "a", "--dimension", "temporal_flickering"
        ).code
        == 0
    )
    assert freed == [True] * 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--generator", "absent.py:factory"], "Cannot find the generator"),
        (["--generator", "model.py"], "model.py:factory"),
        (["--generator", "shape"], "is not shapes"),
        (["--generator", f"{GENERATORS}:absent"], "no attribute 'absent'"),
        (["--generator", "shapes", "--generator_args", "{flicker: 1}"], "JSON object"),
        (["--generator", "shapes", "--generator_args", '{"flicker": 2}'], "from 0 to 1"),
        (["--generator", "shapes", "--tiles", "1x2x2"], "diffusers pipelines"),
    ],
)
def test_mistakes_get_a_message(vbench, flags, message):
    assert message in vbench("evaluate", "--prompt", "a", "--dimension", "temporal_flickering", *flags).refusal()


@pytest.fixture
def endpoint(monkeypatch):
    """Answers each prompt as the prompt says, and lists those that it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            asked.append(prompt)
            if prompt == "silence":
                return time.sleep(0.5)
            status = (
                int(prompt) if prompt.isdigit() else 429 if prompt == "busy once" and asked.count(prompt) == 1 else 200
            )
            answer = {
                "choices": [
                    {
                        "message": {"content": " " if prompt == "empty" else f"{prompt}, at dusk"},
                        "finish_reason": "stop",
                    }
                ]
            }
            body = json.dumps(
                answer if status == 200 else {"error": {"message": self.headers["Authorization"]}}
            ).encode()
            self.send_response(status)
            for header, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                "Retry-After-Ms": 1,
            }.items():
                self.send_header(header, str(value))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setattr(rewriting, "TIMEOUT", 0.3)
    monkeypatch.setattr(rewriting, "RETRIES", 1)
    with serving(Handler) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield asked


def test_the_generator_gets_the_rewrite_and_everything_else_the_original(generate, endpoint):
    call, made = generate(["a cat", "busy once"], "--rewrite_model", "m", samples=2)
    assert made == ["a cat, at dusk"] * 2 + ["busy once, at dusk"] * 2
    assert endpoint == ["a cat", "busy once", "busy once"]
    run = load_run(call.results_file)
    assert run.records[0].prompt == "a cat"
    assert run.generation["videos"]["a cat-0.mp4"]["rewritten"] == "a cat, at dusk"
    assert generate(["a cat"], "--rewrite_model", "m", "--seed", 1)[1] == ["a cat, at dusk"]
    assert len(endpoint) == 3


def test_a_failed_rewrite_fails_its_sample_and_the_key_goes_nowhere(generate, endpoint, tmp_path):
    call, made = generate(["429", "500", "401", "silence", "empty", "fine"], "--rewrite_model", "m")
    assert (call.code, made) == (1, ["fine, at dusk"])
    assert call.out.count("could not be rewritten") == 5
    assert "Bearer [key]" in call.out
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY.encode() not in written + (call.out + call.err).encode()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.json", '{"a cat": "two cats"}'),
        ("r.csv", "Prompt;Rewritten\na cat;two cats\n"),
        ("r.jsonl", '{"prompt": "a cat", "rewritten": "two cats"}'),
    ],
)
def test_a_file_of_rewrites(generate, tmp_path, name, text):
    tmp_path.joinpath(name).write_text(text)
    assert generate(["a cat"], "--rewrite_file", name)[1] == ["two cats"]
