"""Ranks and collectives, under VBench's names. A lone process needs no group and does not import torch."""

import atexit
import gc
import os
import sys
import time
import uuid
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup, Store


_JOIN_TIMEOUT = timedelta(minutes=30)
_side_groups: "WeakKeyDictionary[ProcessGroup, Any]" = WeakKeyDictionary()


def dist_init() -> None:
    """Join the ranks that torchrun started. Alone, or inside a group that the caller made, do nothing."""
    if _in_group() or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return
    import torch
    import torch.distributed as dist

    store, rank, size = next(dist.rendezvous("env://", timeout=_JOIN_TIMEOUT))
    # With fewer GPUs than ranks NCCL cannot work, but a run on the CPU still can.
    use_gpus = torch.cuda.device_count() >= get_local_size() and dist.is_nccl_available()
    if use_gpus:
        torch.cuda.set_device(get_local_rank())
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if use_gpus else "gloo",
        store=dist.PrefixStore(_agree_on_attempt(store, rank, size), store),
        rank=rank,
        world_size=size,
    )
    atexit.register(_leave)
    # "1" is what torchrun sets when the user set nothing.
    if os.environ.get("OMP_NUM_THREADS", "1") == "1":
        torch.set_num_threads(cores_per_rank())


def _leave() -> None:
    """gloo's threads end only when nothing refers to their group, and one that outlives Python aborts the process."""
    if _in_group():
        sys.modules["torch.distributed"].destroy_process_group()
    gc.collect()


def _agree_on_attempt(store: "Store", rank: int, size: int) -> str:
    """Name this start of the job, so that it reads no keys left in the store by an earlier one.

    torchrun's restart count will not do, because each node keeps its own. Instead every rank posts a
    new name, and rank 0 answers under the names it finds until all have heard.
    """
    mine = uuid.uuid4().hex
    if rank:
        store.set(f"vbench/asks/{rank}", mine)
        attempt = store.get(f"vbench/answers/{mine}").decode()
        store.add(f"vbench/heard/{attempt}", 1)
        return attempt
    deadline = time.monotonic() + _JOIN_TIMEOUT.total_seconds()
    while store.add(f"vbench/heard/{mine}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise TimeoutError(f"Not all {size} ranks started within {_JOIN_TIMEOUT}.")
        for other in range(1, size):
            store.set(f"vbench/answers/{store.get(f'vbench/asks/{other}').decode()}", mine)
        time.sleep(0.01)
    return mine


def _in_group() -> bool:
    dist = sys.modules.get("torch.distributed")
    return dist is not None and dist.is_available() and dist.is_initialized()


def get_rank() -> int:
    return sys.modules["torch.distributed"].get_rank() if _in_group() else 0


def get_world_size() -> int:
    return sys.modules["torch.distributed"].get_world_size() if _in_group() else 1


def get_local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))


def get_local_size() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def cores_per_rank() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // get_local_size())


def get_store() -> "Store":
    return _world().get_group_store()


def _world() -> "ProcessGroup":
    return sys.modules["torch.distributed"].group.WORLD


def _host_group() -> Any:
    """A gloo group of all ranks, or None for the default one. A caller's own group may have NCCL alone."""
    import torch.distributed as dist

    if "gloo" in dist.get_backend_config():
        return None
    if _world() not in _side_groups:
        _side_groups[_world()] = dist.new_group(backend="gloo")
    return _side_groups[_world()]


def print0(*args: Any, **kwargs: Any) -> None:
    if get_rank() == 0:
        print(*args, **kwargs)


def barrier() -> None:
    all_gather(None)


def all_gather[T](data: T) -> list[T]:
    """Every rank's `data`, in rank order: any picklable object, or tensors that may differ in their first dimension."""
    if get_world_size() == 1:
        return [data]
    import torch
    import torch.distributed as dist

    if isinstance(data, torch.Tensor) and data.ndim:
        return _gather_tensors(data)
    gathered: list[Any] = [None] * get_world_size()
    dist.all_gather_object(gathered, data, group=_host_group())
    return gathered


def broadcast[T](data: T) -> T:
    """Rank 0's picklable `data`."""
    shared = [data]
    if get_world_size() > 1:
        sys.modules["torch.distributed"].broadcast_object_list(shared, src=0, group=_host_group())
    return shared[0]


def _gather_tensors(tensor: Any) -> list[Any]:
    import torch.distributed as dist

    # Flat, so that a rank with nothing to give need not know the others' trailing shape.
    shapes = all_gather(tensor.shape)
    padded = tensor.new_zeros(max(1, *(shape.numel() for shape in shapes)))
    padded[: tensor.numel()] = tensor.detach().flatten()
    parts = [padded.new_empty(padded.shape) for _ in shapes]
    dist.all_gather(parts, padded, group=_host_group() if tensor.is_cpu else None)
    return [part[: shape.numel()].view(shape) for part, shape in zip(parts, shapes, strict=True)]


def merge_list_of_list[T](results: Iterable[Iterable[T]]) -> list[T]:
    return [item for part in results for item in part]


def gather_list_of_dict[T](results: list[T]) -> list[T]:
    """Every rank's list, joined in rank order."""
    return merge_list_of_list(all_gather(results))


def distribute_list_to_rank[T](data_list: Sequence[T], rank: int | None = None, size: int | None = None) -> Sequence[T]:
    """A rank's share of the list, dealt like cards. The default is this rank's."""
    return data_list[get_rank() if rank is None else rank :: size or get_world_size()]
