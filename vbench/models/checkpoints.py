"""Read the tensors of a checkpoint without running any code that it holds."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import safetensors.torch
import torch

from vbench.errors import InputError, reason_for

_WRAPPERS = ("state_dict", "model", "module")
_STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """The weights in `path` by name, on the CPU, without the wrappers and extras that training leaves round them."""
    try:
        tensors = dict(_flatten(_unwrap(_load(path))))
    except Exception as error:
        raise InputError(f"{path} is damaged or is not a checkpoint ({reason_for(error)}).") from None
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items()}


def _load(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    zipped = zipfile.is_zipfile(path)
    if zipped:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                return _load_torchscript(archive)
    # `weights_only` would refuse the whole file for one config object. This unpickler leaves such objects inert.
    pickler = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=lambda f, **kw: _Unpickler(f, **kw).load())
    return torch.load(path, map_location="cpu", pickle_module=pickler, weights_only=False, mmap=zipped)


class _Inert(dict[Any, Any]):
    """Stands for every class and function that a pickle names, and only keeps what it is given."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.update(state)

    def append(self, _: Any) -> None:
        pass

    extend = add = append


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch._utils" and name in ("_rebuild_tensor_v2", "_rebuild_tensor_v3"):
            return lambda *arguments: getattr(torch._utils, name)(*arguments)
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        return OrderedDict if name == "OrderedDict" else type("Inert", (_Inert,), {})


def _load_torchscript(archive: zipfile.ZipFile) -> Any:
    """Read the attributes of a TorchScript module, which is how CLIP is published. Its code is never opened."""
    root = archive.namelist()[0].split("/")[0]

    class ScriptUnpickler(_Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
                return lambda flat, offset, size, stride, *_: flat.as_strided(size, stride, offset)
            return _STORAGE_TYPES[name] if name in _STORAGE_TYPES else super().find_class(module, name)

        def persistent_load(self, pid: Any) -> torch.Tensor:
            _, dtype, key, _, count = pid
            data = bytearray(archive.read(f"{root}/data/{key}"))
            return torch.frombuffer(data, dtype=dtype) if count else torch.empty(0, dtype=dtype)

    file: IO[bytes]
    with archive.open(f"{root}/data.pkl") as file:
        return ScriptUnpickler(file).load()


def _unwrap(content: Any) -> Any:
    inner = next((content[key] for key in _WRAPPERS if isinstance(content.get(key), dict)), None)
    return content if inner is None else _unwrap(inner)


def _flatten(content: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    for key, value in content.items():
        if isinstance(value, torch.Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
