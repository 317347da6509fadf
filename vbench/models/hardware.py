"""Choose a device, and set torch up for scoring without disturbing the caller."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import psutil
import torch

from vbench import distributed
from vbench.errors import InputError
from vbench.models.weights import Placement

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def choose_device(asked: str | torch.device | None) -> torch.device:
    """By default, and for a bare "cuda", this rank's GPU."""
    gpus = torch.cuda.device_count()
    try:
        device = torch.device(asked if asked is not None else "cuda" if gpus else "cpu")
        if device.type != "cuda":
            torch.empty(1, device=device)
            return device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot use the device {asked!r}: {str(error).splitlines()[0]}") from None
    if device.index is None and 0 < gpus < distributed.get_local_size():
        raise InputError(
            f"There are {distributed.get_local_size()} ranks on this node but {gpus} visible GPUs. "
            "Start fewer ranks, or add --device cpu."
        )
    if (device.index or 0) >= gpus:
        raise InputError(f"Cannot use the device {str(device)!r}: {gpus} GPUs are visible.")
    if device.index is not None:
        return device
    return torch.device(
        "cuda", distributed.get_local_rank() if distributed.get_local_size() > 1 else torch.cuda.current_device()
    )


def has_fast_half(device: torch.device) -> bool:
    return device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()


def placement(device: torch.device, half: bool) -> Placement:
    # fp16 has three more bits than bf16, but CPUs are fast only at the latter.
    half_type = torch.bfloat16 if device.type == "cpu" else torch.float16
    return Placement(device, half_type if half else torch.float32)


class _ProcessState:
    """What torch keeps for the whole process. The first thread to score sets it, and the last one puts it back."""

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            backends: Any = torch.backends
            for backend in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv):
                self._restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
            self._restore.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


_PROCESS_STATE = _ProcessState()


@contextmanager
def scoring_state(device: torch.device) -> Iterator[None]:
    """No gradients, no autocast and no TF32. The caller's settings come back afterwards."""
    with (
        _PROCESS_STATE,
        torch.cuda.device(device if device.type == "cuda" and torch.cuda.is_available() else -1),  # -1 changes nothing
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.autocast("cpu", enabled=False),
    ):
        yield


def reuse_freed_memory() -> None:
    """glibc otherwise hands each layer's output back to the system, and AMT spends a fifth of its time on faults."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def free_bytes(device: torch.device) -> int:
    release_memory()
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available // distributed.get_local_size()


def release_memory() -> None:
    """Hand back what torch keeps of freed GPU tensors."""
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
