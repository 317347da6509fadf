"""A stand-in for a CUDA device, so that the GPU's branches run on any machine.

The arithmetic is the CPU's. What it shows is tensors on the wrong device, and how often the host would wait.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from vbench.models import hardware

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")

# Each gives the host a value, or a shape that depends on values.
_WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "nms", "unique"}
_INDEXING = {"__getitem__", "__setitem__"}
_FROM_LISTS = {"tensor", "as_tensor", "new_tensor"}
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}
# The CPU is slow at these in fp16. A GPU sums them in fp32 too.
_PRODUCTS = {"linear", "conv2d", "conv_transpose2d", "scaled_dot_product_attention"}


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _is(place, tensor):
    return getattr(tensor.untyped_storage(), "place", None) == place


def _put(place, value):
    for tensor in _tensors(value):
        tensor.untyped_storage().place = place
    return value


class _Mode(TorchFunctionMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            answers = {"device": GPU, "is_cpu": False, "is_cuda": True}
            asked = getattr(function.__self__, "__name__", "")
            return answers[asked] if asked in answers and _is(GPU, args[0]) else function(*args)
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs, **({"device": HOST} if name == "cpu" else {}))
        if name == "pin_memory":
            return _put("pinned", args[0].clone())
        if kwargs.pop("pin_memory", False):
            return _put("pinned", function(*args, **kwargs))
        inputs = _tensors((args, kwargs))
        on_gpu = any(_is(GPU, tensor) for tensor in inputs)
        if on_gpu:
            self._check(name, args, inputs)
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = HOST if on_gpu else kwargs["device"]
        if on_gpu and name in _FROM_LISTS:
            self.waits[name] += 1
        if name in _PRODUCTS and {tensor.dtype for tensor in inputs} == {torch.float16}:
            args, kwargs = tree_map(lambda each: each.float() if isinstance(each, Tensor) else each, (args, kwargs))
            return _put(GPU, function(*args, **kwargs).half())
        result = function(*args, **kwargs)
        return _put(GPU, result) if on_gpu else result

    def _check(self, name, args, inputs):
        assert name not in ("numpy", "__array__"), "numpy cannot read a tensor on a GPU"
        on_host = [tensor for tensor in inputs if tensor.dim() and not _is(GPU, tensor)]
        if name in _INDEXING:
            assert all(_is(GPU, tensor) for tensor in _tensors([args[0], *args[2:]])), f"{name} across devices"
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            masks = [index for index in _tensors(parts) if index.dtype == torch.bool or not index.dim()]
            self.waits[name] += bool(on_host or masks or any(isinstance(part, list) for part in parts))
        else:
            assert not on_host or name in _MAY_MIX, f"{name} was given tensors on two devices"
            self.waits[name] += name in _WAITING or (name == "copy_" and bool(on_host))

    def _move(self, tensor, *args, **kwargs):
        layout = kwargs.pop("memory_format", torch.preserve_format)
        copy = kwargs.pop("copy", False)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            device = GPU if _is(GPU, args[0]) else HOST
        was_on_gpu = _is(GPU, tensor)
        on_gpu = was_on_gpu if device is None else device.type == "cuda"
        crosses = on_gpu != was_on_gpu
        self.waits["to"] += crosses and not (non_blocking and _is("pinned", tensor))
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout)
        return _put(GPU, moved) if on_gpu else moved


def install(monkeypatch):
    """Give the machine one GPU. Returns the count of the host's waits, by the operation that caused them."""
    waits, scoring_state = Counter(), hardware.scoring_state

    @contextmanager
    def pretending(device):
        with scoring_state(device), _Mode(waits) if device == GPU else nullcontext():
            yield

    monkeypatch.setattr(hardware, "scoring_state", pretending)
    monkeypatch.setattr(hardware, "choose_device", lambda asked: HOST if str(asked) == "cpu" else GPU)
    return waits
