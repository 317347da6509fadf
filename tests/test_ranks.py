"""Real gloo ranks: the same results on any number of them, and nothing lost when they die."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    ROOT,
    drawn,
    environment,
    journal_keys,
    latest_results,
    run_ranks,
    start_ranks,
    steady,
    torchrun,
    write,
)
from vbench.results.reading import load_run
from vbench.scheduling import LocalCounters, claim

EVALUATE = ROOT / "evaluate.py"
NOISE = f"{ROOT}/tests/ranks/generators.py:noise"


def generating(tmp_path, output, prompts=6, samples=2, **arguments):
    tmp_path.joinpath("prompts.txt").write_text("".join(f"prompt {number}\n" for number in range(prompts)))
    flags = [
        "--prompt_file",
        tmp_path / "prompts.txt",
        "--samples_per_prompt",
        samples,
        "--output_path",
        tmp_path / output,
    ]
    flags += ["--generator", NOISE, "--generator_args", json.dumps(arguments), "--device", "cpu"]
    return [str(flag) for flag in (*flags, "--dimension", "temporal_flickering")]


def values(folder):
    return [(record.prompt, record.index, record.value) for record in load_run(str(folder)).records]


@given(st.integers(0, 40), st.integers(1, 5), st.randoms())
def test_each_item_is_claimed_once_whoever_asks_when(count, workers, chance):
    counters = LocalCounters()
    active, taken = [claim(count, worker, workers, counters) for worker in range(workers)], []
    while active:
        worker = chance.choice(active)
        active.remove(worker) if (position := next(worker, None)) is None else taken.append(position)
    assert sorted(taken) == list(range(count))


def test_a_lone_process_opens_no_port_and_imports_no_torch(tmp_path):
    script = "import sys, psutil; from vbench.cli import main; assert main(sys.argv[1:]) == 0; "
    script += "assert 'torch' not in sys.modules and not psutil.Process().net_connections()"
    flags = "--videos_path", write(tmp_path / "a.mp4"), "--mode", "custom_input", "--dimension", "temporal_flickering"
    subprocess.run(
        [sys.executable, "-c", script, "evaluate", *flags, "--output_path", tmp_path], check=True, env=environment()
    )


def test_collectives_and_work_stealing():
    run_ranks(3, ROOT / "tests/ranks/collectives.py", "ours")


def test_inside_the_callers_own_group(tmp_path):
    run_ranks(2, ROOT / "tests/ranks/collectives.py", "own", write(tmp_path / "a.mp4"), tmp_path / "out")


@pytest.mark.parametrize("mode", ["custom_input", "long_custom_input"])
def test_one_two_and_three_ranks_give_the_same_results(vbench, tmp_path, mode):
    for index, count in enumerate([3, 11, 5, 8]):
        write(tmp_path / f"videos/clip-{index}.mp4", drawn(count=count, seed=index), fps=2)
    flags = ["--videos_path", tmp_path / "videos", "--mode", mode, "--profile", "lite", "--dimension"]
    flags += ["subject_consistency background_consistency temporal_flickering motion_smoothness"]
    alone = vbench("evaluate", *flags)
    assert alone.code == 0
    for ranks in (2, 3) if mode == "custom_input" else (2,):
        run_ranks(ranks, EVALUATE, *flags, "--output_path", tmp_path / str(ranks))
        assert latest_results(tmp_path / str(ranks)) == alone.results


def test_ngpus_passes_on_quotes_and_exit_codes_with_more_ranks_than_videos(tmp_path):
    prompt = """a "quoted" cat's $HOME; --log x"""
    command = [sys.executable, EVALUATE, "--ngpus", "3", "--videos_path", write(tmp_path / "a.mp4"), "--prompt", prompt]
    command += ["--dimension", "temporal_flickering", "--output_path", tmp_path / "out"]
    subprocess.run(command, check=True, env=environment())
    assert values(tmp_path / "out") == [(prompt, 0, steady())]
    gated = subprocess.run(
        [*command, "--ngpus", "2", "--baseline", tmp_path / "out", "--output_path", tmp_path / "gated"],
        capture_output=True,
        text=True,
        env=environment(),
    )
    assert gated.returncode == 3
    assert "Traceback" not in gated.stderr


def test_max_restarts_finishes_the_work_of_a_killed_rank(vbench, tmp_path):
    flags = generating(tmp_path, "restarted", pause=0.05, die_once=str(tmp_path / "died"))
    done = torchrun(2, EVALUATE, *flags, flags=("--standalone", "--max-restarts=1"), GENERATOR_LOG=tmp_path / "log")
    assert done.returncode == 0, done.stderr
    assert tmp_path.joinpath("died").exists()
    assert len(tmp_path.joinpath("log").read_text().splitlines()) <= 12 + 2
    assert vbench("evaluate", *generating(tmp_path, "alone")).code == 0
    assert values(tmp_path / "restarted") == values(tmp_path / "alone")


def test_a_hung_rank_ends_the_run(tmp_path):
    first, hung = start_ranks(
        2, EVALUATE, *generating(tmp_path, "out", pause=0.1, hang_on_rank=1), "--stall_timeout", 3
    )
    output = first.communicate(timeout=60)[0]
    hung.kill()
    hung.communicate()
    assert first.returncode == 2
    assert "Rank 1 made no progress for 3 s" in output


@pytest.mark.parametrize("kills", [2, pytest.param(30, marks=pytest.mark.large)])
def test_kills_at_random_moments_lose_and_duplicate_nothing(vbench, tmp_path, kills):
    chance, folder = random.Random(kills), tmp_path / "killed"
    flags = [
        *generating(tmp_path, "killed", prompts=20 * kills, samples=1, frames=8),
        "--profile",
        "lite",
        "--dimension",
        "motion_smoothness",
    ]

    def progress():
        return {path: path.stat().st_mtime_ns for path in folder.glob("videos/*.mp4")}, set(journal_keys(folder))

    phases = set()
    for _ in range(kills):
        before = progress()
        ranks = start_ranks(2, EVALUATE, *flags)
        # Half of the kills fall in generation and half in scoring, each a random way into its work.
        goal = sum(map(len, before)) + chance.randint(1, 80 if before[1] else 70)
        while sum(map(len, progress())) < goal and ranks[0].poll() is None:
            time.sleep(0.005)
        time.sleep(chance.random() / 50)
        chance.choice(ranks).send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        time.sleep(chance.random() / 50)
        for rank in ranks:
            rank.kill()
            rank.communicate()
        after = progress()
        phases.add(bool(after[1]))
        assert before[0].items() <= after[0].items()
        assert before[1] <= after[1]
        for file in folder.glob("*.json"):
            json.loads(file.read_text())
    assert phases == {False, True} or kills < 30
    assert vbench("evaluate", *flags).code == 0
    assert len(journal_keys(folder)) == len(set(journal_keys(folder))) == 40 * kills
    assert vbench("evaluate", *flags, "--output_path", tmp_path / "calm").code == 0
    assert values(folder) == values(tmp_path / "calm")


def test_ctrl_c_says_how_to_resume(tmp_path):
    (process,) = start_ranks(1, EVALUATE, *generating(tmp_path, "out", pause=0.3))
    while not list(tmp_path.glob("out/videos/*.mp4")) and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]
    assert process.returncode == 130
    assert "resume" in output
    assert "Traceback" not in output
    assert not list(tmp_path.glob("out/videos/.*.partial"))


def test_two_runs_into_one_folder_at_once(vbench, tmp_path):
    def run(seed):
        command = [
            sys.executable,
            EVALUATE,
            *generating(tmp_path / str(seed), "../both", pause=0.05),
            "--seed",
            str(seed),
            "--name",
            str(seed),
        ]
        subprocess.run(command, check=True, env=environment())

    for seed in "12":
        tmp_path.joinpath(seed).mkdir()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, (1, 2)))
    assert len(tmp_path.joinpath("both/leaderboard.csv").read_text().splitlines()) == 3
    for seed in "12":
        assert vbench("evaluate", *generating(tmp_path, f"alone {seed}"), "--seed", seed).code == 0
        assert values(f"{tmp_path}/both::{seed}") == values(tmp_path / f"alone {seed}")


@pytest.fixture
def two_hosts():
    """Two network namespaces, joined by a cable."""
    names = [f"vbench{os.getpid()}{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("needs iproute2 and the right to make network namespaces")
    try:
        commands = [
            f"netns add {names[1]}",
            f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}",
        ]
        for number, name in enumerate(names, 1):
            commands += [
                f"-n {name} addr add 10.77.0.{number}/24 dev wire",
                f"-n {name} link set wire up",
                f"-n {name} link set lo up",
            ]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def test_two_nodes_give_the_single_process_results(vbench, tmp_path, two_hosts):
    flags = generating(tmp_path, "nodes", pause=0.05)

    def node(number):
        launch = f"-m torch.distributed.run --nnodes 2 --node_rank {number} --master_addr 10.77.0.1".split()
        command = ["ip", "netns", "exec", two_hosts[number], sys.executable, *launch, EVALUATE, *flags]
        subprocess.run(command, check=True, timeout=120, env=environment(GLOO_SOCKET_IFNAME="wire"))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(node, (0, 1)))
    assert vbench("evaluate", *generating(tmp_path, "alone")).code == 0
    assert values(tmp_path / "nodes") == values(tmp_path / "alone")
