"""Run on one rank per GPU, inside a caller's process group that has no CPU backend."""

import sys

import torch
import torch.distributed as dist

from vbench import VBench, distributed
from vbench.group import Group

video, output_directory = sys.argv[1:]
torch.cuda.set_device(distributed.get_local_rank())
dist.init_process_group("nccl")
distributed.dist_init()
rank, size = distributed.get_rank(), distributed.get_world_size()
assert "gloo" not in dist.get_backend_config()

# `all_gather` returns early on one rank, so call the collective behind it.
for device in ("cuda", "cpu"):
    parts = distributed._gather_tensors(torch.full((rank + 1, 2), rank + 1, dtype=torch.bfloat16, device=device))
    assert [part.tolist() for part in parts] == [[[count] * 2] * count for count in range(1, size + 1)]
    assert {part.device.type for part in parts} == {device}
assert dist.get_backend(distributed._host_group()) == "gloo"

group = Group(size)
incoming = group.exchange(torch.full((2 * size,), rank + 1.0, device="cuda"), [2] * size, [2] * size)
assert incoming.tolist() == [source + 1 for source in range(size) for _ in range(2)]
assert group.add_up(torch.ones(2, device="cuda")).tolist() == [size, size]

bench = VBench("cuda", "", output_directory)
results = bench.evaluate(video, "run", dimension_list=["subject_consistency"], mode="custom_input")
assert 0 < results["subject_consistency"][0] <= 1
assert dist.is_initialized()
dist.destroy_process_group()
