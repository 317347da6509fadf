"""The stall timeout, and progress bars without a stderr."""

import subprocess
import sys

import pytest

from tests.support import environment, start_ranks
from vbench.scheduling import Team

PREAMBLE = "import ctypes, time\nfrom vbench.scheduling import Team\n"


def run_script(script):
    command = [sys.executable, "-c", PREAMBLE + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment())


@pytest.mark.parametrize(
    "hang",
    [
        "time.sleep(600)",
        pytest.param(
            "ctypes.PyDLL(None).sleep(600)",  # PyDLL keeps the GIL
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX timers"),
        ),
    ],
)
def test_a_hang_on_one_rank_exits_with_code_2(hang):
    process = run_script(f"Team(0.2).each(lambda: {hang})")
    assert process.returncode == 2
    assert process.stderr.count("Rank 0 made no progress for 0.2 s") == 1
    assert "Traceback" not in process.stderr


def test_progress_and_time_outside_a_call_do_not_trigger_the_timeout():
    process = run_script(
        """
import vbench.watchdog
vbench.watchdog._NATIVE_DELAY_SECONDS = 0
team = Team(1)
team.map(time.sleep, [0.05] * 34)
time.sleep(1.7)
print(team.each(lambda: "finished"))
"""
    )
    assert (process.returncode, process.stdout) == (0, "['finished']\n")


def test_all_ranks_exit_with_code_2_when_all_hang():
    script = "from vbench import distributed, scheduling\ndistributed.dist_init()\nscheduling._EXIT_DELAY_SECONDS = 0\n"
    processes = start_ranks(2, "-c", f"{PREAMBLE}{script}Team(0.5).each(lambda: time.sleep(600))")
    try:
        outputs = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [2, 2]
    assert all(f"Rank {rank} made no progress" in output for rank, output in enumerate(outputs))


def test_a_progress_bar_works_without_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert Team().map(str, [1, 2], "Scoring") == ["1", "2"]
