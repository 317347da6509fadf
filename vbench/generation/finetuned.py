"""Put fine-tuned weights into a pipeline, and prove that they went in. diffusers falls back to the base in silence."""

import re
from pathlib import Path
from typing import Any

import torch

from vbench.errors import InputError
from vbench.models.checkpoints import read_tensors

_SLOTS = ("transformer", "transformer_2")


def transformers_of(pipeline: Any) -> dict[str, Any]:
    return {slot: getattr(pipeline, slot) for slot in _SLOTS if getattr(pipeline, slot, None) is not None}


def require_whole(pipeline: Any, origin: Path) -> None:
    for slot, transformer in transformers_of(pipeline).items():
        if empty := [name for name, tensor in transformer.state_dict().items() if tensor.is_meta]:
            raise InputError(f"The {slot} in {origin} lacks the tensor {empty[0]}.")


def load_checkpoint(pipeline: Any, path: Path) -> None:
    for slot, source in _by_slot(pipeline, path).items():
        base = getattr(pipeline, slot)
        if source.joinpath("config.json").is_file():
            tuned, report = type(base).from_pretrained(source, dtype=base.dtype, output_loading_info=True)
            _require_match(source, report["missing_keys"], report["unexpected_keys"])
            setattr(pipeline, slot, tuned)
        else:
            base.load_state_dict(_state_for(base, _weights_file(source)))


def load_lora(pipeline: Any, path: Path) -> None:
    for slot, source in _by_slot(pipeline, path).items():
        file = _weights_file(source)
        tensors = read_tensors(file)
        offered = sum(tensor.ndim > 1 for tensor in tensors.values()) // 2
        second = {"load_into_transformer_2": True} if slot == "transformer_2" else {}
        pipeline.load_lora_weights(str(file.parent), weight_name=file.name, adapter_name=slot, **second)
        modules = [part for part in pipeline.components.values() if isinstance(part, torch.nn.Module)]
        loaded = sum(slot in getattr(layer, "lora_A", ()) for module in modules for layer in module.modules())
        if not loaded or loaded < offered:
            raise InputError(
                f"Only {loaded} of the {offered} layers in {file} fit this model. Its first "
                f"key is {min(tensors, default='')!r}."
            )


def _by_slot(pipeline: Any, path: Path) -> dict[str, Path]:
    slots = list(transformers_of(pipeline))
    if not slots:
        raise InputError(f"{type(pipeline).__name__} has no transformer to load {path} into.")
    if named := {slot: path / slot for slot in slots if path.joinpath(slot).is_dir()}:
        return named
    if len(slots) == 1:
        return {slots[0]: path}
    if path.name in slots:
        return {path.name: path}
    raise InputError(
        f"This model has two transformers, and {path} does not say which it is for. "
        "Give a folder that holds transformer/, transformer_2/ or both."
    )


def _weights_file(path: Path) -> Path:
    found = [path] if path.is_file() else sorted(path.glob("*.safetensors"))
    if len(found) != 1:
        raise InputError(f"Expected one .safetensors file in {path}, and found {len(found)}.")
    return found[0]


def _state_for(model: torch.nn.Module, path: Path) -> dict[str, torch.Tensor]:
    """The model's tensors from under whichever prefix training left on them."""
    # Compiling and sharding put these into the middle of names.
    tensors = {
        re.sub(r"_(orig_mod|fsdp_wrapped_module|checkpoint_wrapped_module)\.", "", k): v
        for k, v in read_tensors(path).items()
    }
    expected = list(model.state_dict())
    longest = max(expected, key=len)
    prefixes = [name.removesuffix(longest) for name in tensors if f".{name}".endswith(f".{longest}")]
    if len(prefixes) > 1:
        raise InputError(
            f"{path} holds several models, under {prefixes[0]!r} and {prefixes[1]!r}. Save the one to score."
        )
    prefix, roots = "".join(prefixes), {name.split(".")[0] for name in expected}
    state = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    state = {name: tensor for name, tensor in state.items() if name.split(".")[0] in roots}
    _require_match(path, [name for name in expected if name not in state], sorted(state.keys() - set(expected)))
    return state


def _require_match(path: Path, missing: list[str], unexpected: list[str]) -> None:
    if missing:
        raise InputError(
            f"{path} lacks {len(missing)} of the transformer's tensors, such as {missing[0]}. Names must be diffusers'."
        )
    if unexpected:
        raise InputError(
            f"{path} has {len(unexpected)} tensors that the transformer would ignore, such as {unexpected[0]}."
        )
