"""Nothing of the user's leaks into results or the terminal, and none of their files is overwritten."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import read_csv, write, write_suite
from vbench.redaction import redact_text, redact_value
from vbench.results.reading import load_run

MODEL = """
import numpy
def factory(device, checkpoint, fail=False, **arguments):
    if fail:
        raise RuntimeError(f"cannot open {checkpoint} with {arguments}")
    def generate(prompt, seed):
        if prompt == "fails":
            raise RuntimeError(f"cannot open {checkpoint} with {arguments}")
        return numpy.random.default_rng(seed).integers(0, 256, (2, 8, 8, 3), "uint8")
    generate.sampler = arguments
    return generate
"""


def assert_absent(tmp_path, calls, secret):
    for path in tmp_path.rglob("*"):
        assert secret not in path.name
        assert not path.is_file() or secret.encode() not in path.read_bytes(), path
    assert not any(secret in call.out + call.err for call in calls)


def test_tokens_and_url_credentials_are_stored_as_hashes(vbench, tmp_path):
    tmp_path.joinpath("model.py").write_text(MODEL)
    suite = write_suite(tmp_path / "suite.json", ["works", "fails"])
    arguments = {
        "hf_token": "HUSHHUSH1",
        "client": {"apiKey": "HUSHHUSH2", "headers": {"Authorization": "Basic HUSHHUSH3"}},
        "endpoints": ["https://user:HUSHHUSH4@example.invalid/a"],
        "access": "hf_HUSHHUSH5abcdefgh",
        "command": ["--password", "HUSHHUSH6"],
        "tokenizer": "t5-small",
        "max_tokens": 77,
    }

    def evaluate(*flags, **more):
        checkpoint = "https://me:HUSHHUSH7@example.invalid/run/step_4.pt?X-Amz-Signature=HUSHHUSH8&Expires=9"
        common = "--generator", "model.py:factory", "--full_json_dir", suite, "--checkpoint", checkpoint
        return vbench("evaluate", *common, "--generator_args", json.dumps(arguments | more), *flags)

    gating = "--baseline", "baseline", "--junit", "gate.xml"
    calls = [
        evaluate("--output_path", "baseline"),
        evaluate(*gating, "--markdown", "verdict.md", hf_token="HUSHHUSH9"),
        evaluate(*gating, "--markdown", "error.md", fail=True),
        vbench("evaluate", "--generator", "shapes", "--generator_args", "{token: HUSHHUSH0}"),
    ]
    assert [call.code for call in calls] == [1, 3, 2, 2]
    assert_absent(tmp_path, calls, "HUSHHUSH")
    baseline, candidate = load_run("baseline"), load_run("results")
    assert baseline.name == "step_4.pt"
    assert baseline.generation["arguments"].items() >= {"tokenizer": "t5-small", "max_tokens": 77}.items()
    assert baseline.generation["arguments"]["hf_token"] != candidate.generation["arguments"]["hf_token"]


def test_mirror_credentials_stay_out_of_the_verdict_files(vbench, flicker, tmp_path, monkeypatch):
    assert flicker(write(tmp_path / "videos/a.mp4"), "--output_path", "baseline").code == 0
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("VBENCH_MIRROR", "http://me:HUSHHUSH1@127.0.0.1:9/mirror")
    flags = "--baseline", "baseline", "--markdown", "gate.md", "--junit", "gate.xml"
    call = flicker("videos", "--dimension", "subject_consistency", *flags)
    assert "127.0.0.1:9/mirror" in call.refusal()
    assert_absent(tmp_path, [call], "HUSHHUSH")


@given(st.from_regex(r"Z[A-Za-z0-9%._~+-]{0,30}", fullmatch=True), st.sampled_from(["s3", "https", "git+ssh"]))
def test_url_keeps_its_location_and_loses_its_secrets(secret, scheme):
    for url in (
        f"{scheme}://user:{secret}@host/a/b",
        f"{scheme}://{secret}@host/a/b",
        f"{scheme}://host/a/b?s={secret}",
    ):
        redacted = redact_text(f"cannot open {url} now")
        assert re.fullmatch(r"cannot open .*host/a/b.* now", redacted)
        assert "Z" not in redacted
        assert redact_text(redacted) == redacted


def test_hashing_a_secret_twice_changes_nothing():
    once = redact_value({"token": "HUSHHUSH1"})
    assert redact_value(once) == once


def test_control_characters_never_reach_the_terminal(vbench, flicker, tmp_path):
    escape = "\x1b]0;title\x07\x9b2J\u202e"
    write(tmp_path / f"videos{escape}/cat{escape}.mp4")
    calls = [
        flicker(f"videos{escape}", "--output_path", f"out{escape}"),
        flicker(f"videos{escape}", "--output_path", f"out{escape}", "--name", f"other{escape}"),
        flicker(f"absent{escape}"),
        vbench("leaderboard", f"out{escape}"),
        vbench("gate", "--baseline", f"out{escape}", "--candidate", f"out{escape}"),
        vbench("submit", f"out{escape}::other{escape}", "--output", "a.zip"),
        vbench("gate", "--baseline", "a", "--candidate", "b", escape),
    ]
    assert [call.code for call in calls] == [0, 0, 2, 0, 2, 2, 2]
    assert not any(set("\x1b\x07\x9b\u202e") & set(call.out + call.err) for call in calls)


@pytest.mark.parametrize("argument", ["lr=3/p.csv", "mine=lr=3/p.csv", "lr=3/p.csv::A", "link.csv"])
def test_leaderboard_output_cannot_replace_its_input(vbench, tmp_path, argument):
    path = tmp_path / "lr=3/p.csv"
    path.parent.mkdir()
    path.write_text("model,scene\nA,50\n")
    tmp_path.joinpath("link.csv").symlink_to(path)
    assert "would replace" in vbench("leaderboard", argument, "--output", "lr=3/p.csv").refusal()
    assert path.read_text() == "model,scene\nA,50\n"


def test_users_own_leaderboard_and_report_are_kept(flicker, tmp_path):
    own_files = {tmp_path / "leaderboard.csv": "model,score\nmine,1\n", tmp_path / "report.html": "<h1>Mine</h1>"}
    for path, text in own_files.items():
        path.write_text(text)
    for name in "ab":
        call = flicker(write(tmp_path / "videos/a.mp4"), "--output_path", ".", "--name", name)
        assert "See leaderboard-2.csv" in call.out
    assert {path: path.read_text() for path in own_files} == own_files
    assert [row["Model Name"] for row in read_csv("leaderboard-2.csv")] == ["a", "b"]
    assert sorted(path.name for path in tmp_path.glob("report*")) == ["report-2.html", "report.html"]


def test_leaderboard_is_rewritten_until_the_user_edits_it(flicker, tmp_path):
    video, leaderboard = write(tmp_path / "a.mp4"), Path("results/leaderboard.csv")
    flicker(video, "--name", "dropped")
    next(tmp_path.glob("results/records/run-*.jsonl")).unlink()
    leaderboard.write_bytes(leaderboard.read_bytes().replace(b"\r\n", b"\n"))
    flicker(video, "--name", "kept")
    assert [row["Model Name"] for row in read_csv(leaderboard)] == ["kept"]
    leaderboard.write_text(leaderboard.read_text() + "From a paper,81.2\n")
    flicker(video, "--name", "later")
    assert [row["Model Name"] for row in read_csv(leaderboard)] == ["kept", "From a paper"]


def test_absurd_sample_count_is_refused(vbench):
    assert "the limit is 10,000" in vbench("evaluate", "--samples_per_prompt", 100_000_000).refusal()
    suite = write_suite(Path("suite.json"), map(str, range(501)))
    assert "5,000,000 videos" in vbench("evaluate", "--full_json_dir", suite, "--samples_per_prompt", 10_000).refusal()


def test_version_flag(vbench):
    call = vbench("--version")
    assert call.code == 0
    assert re.fullmatch(r"vbench-harness [0-9.]+\n", call.out)
