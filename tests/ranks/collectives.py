"""Run on several ranks. With "own", inside a group that the caller made."""

import atexit
import os
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from vbench import VBench, distributed
from vbench.errors import InputError
from vbench.scheduling import Team


@atexit.register
def no_gloo_thread_outlives_python():
    """One that does can abort the process after the run has succeeded."""
    if not own and any("gloo" in path.read_text() for path in Path("/proc/self/task").glob("*/comm")):
        os._exit(1)


own = sys.argv[1] == "own"
if own:
    dist.init_process_group("gloo")
distributed.dist_init()
distributed.dist_init()
rank, size = distributed.get_rank(), distributed.get_world_size()
assert size == int(os.environ["WORLD_SIZE"])
assert own or torch.get_num_threads() == distributed.cores_per_rank()

assert distributed.all_gather({"rank": {rank}}) == [{"rank": {other}} for other in range(size)]
for device in ["cpu", "cuda"][: 1 + (torch.cuda.device_count() >= size and not own)]:
    for other, part in enumerate(
        distributed.all_gather(torch.full((rank, 2), rank, dtype=torch.bfloat16, device=device))
    ):
        assert torch.equal(part.cpu(), torch.full((other, 2), other, dtype=torch.bfloat16))
assert distributed.all_gather(torch.tensor(rank)) == list(range(size))
assert distributed.gather_list_of_dict(distributed.distribute_list_to_rank([{"only": 1}])) == [{"only": 1}]
distributed.barrier()

team = Team()
assert team.map(str, []) == []


def slow_on_rank_0(item):
    time.sleep(0.1 if rank == 0 else 0.002)
    return item, rank


done = team.map(slow_on_rank_0, range(60))
assert [item for item, _ in done] == list(range(60))
assert sum(worker == 0 for _, worker in done) < 60 / size / 2


def refuse(item):
    if item == 3:
        raise InputError("item 3")


with pytest.raises(InputError, match="item 3"):
    team.map(refuse, range(9))

patient = Team(stall_timeout=1)


def slow_but_alive():
    for _ in range(10 * (rank == 1)):
        time.sleep(0.2)
        patient.beat()
    return rank


assert patient.each(slow_but_alive) == list(range(size))

if own:
    for _ in range(2):
        results = VBench("cpu", "", sys.argv[3]).evaluate(
            sys.argv[2], "a", dimension_list=["temporal_flickering"], mode="custom_input"
        )
        assert len(results["temporal_flickering"][1]) == 1
    assert dist.is_initialized()
    dist.barrier()
    dist.destroy_process_group()
