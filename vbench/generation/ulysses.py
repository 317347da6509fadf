"""Ulysses sequence parallelism, applied from outside a diffusers transformer.

Each rank of a group holds a slice of the video's tokens. For self-attention the ranks swap, so that each
has all the tokens of a slice of the heads, and then swap back. Neither need divide evenly.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vbench.errors import InputError
from vbench.group import Group

# The transformers that a group can share, and their list of blocks.
SHAREABLE = {"WanTransformer3DModel": "blocks", "LTXVideoTransformer3DModel": "transformer_blocks"}


def share_tokens(transformer: Any, group: Group) -> None:
    if (heads := transformer.config.num_attention_heads) < group.size:
        raise InputError(f"--ulysses {group.size} is more than the model's {heads} attention heads.")
    shared = _SharedTokens(group)
    blocks = getattr(transformer, SHAREABLE[type(transformer).__name__])
    transformer.register_forward_pre_hook(shared.slice_timesteps, with_kwargs=True)
    transformer.rope.register_forward_hook(shared.slice_positions)
    blocks[0].register_forward_pre_hook(shared.slice_tokens, with_kwargs=True)
    for block in blocks:  # cross-attention needs nothing: every rank has the whole text
        block.attn1.forward = shared.intercepting(block.attn1)
    transformer.proj_out.register_forward_hook(shared.gather_tokens)


def _shares(total: int, ranks: int) -> list[int]:
    return [total // ranks + (rank < total % ranks) for rank in range(ranks)]


class _SharedTokens(TorchFunctionMode):
    def __init__(self, group: Group) -> None:
        super().__init__()
        self.group = group
        self.tokens: list[int] = []  # of each rank
        self.interceptions = 0

    def mine(self, x: Tensor) -> Tensor:
        return x.split(_shares(x.shape[1], self.group.size), dim=1)[self.group.rank]

    def slice_timesteps(self, _: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        timestep = kwargs["timestep"]
        return args, kwargs | (
            {"timestep": self.mine(timestep)} if timestep.ndim == 2 and timestep.shape[1] > 1 else {}
        )

    def slice_positions(self, _: Any, __: Any, tables: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        self.tokens = _shares(tables[0].shape[1], self.group.size)
        if not all(self.tokens):
            raise InputError(f"--ulysses {self.group.size} is more than the video's {sum(self.tokens)} tokens.")
        return tuple(map(self.mine, tables))

    def slice_tokens(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args:
            return (self.mine(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": self.mine(kwargs["hidden_states"])}

    def gather_tokens(self, _: Any, __: Any, output: Tensor) -> Tensor:
        return self._swap([output] * self.group.size, self.tokens, dim=1)

    def intercepting(self, attention: Any) -> Callable[..., Tensor]:
        forward = attention.forward

        def shared_forward(*args: Any, **kwargs: Any) -> Tensor:
            self.interceptions = 0
            with self:
                output = forward(*args, **kwargs)
            if not self.interceptions:  # each rank has attended to its own tokens alone
                backend = getattr(attention.processor, "_attention_backend", None) or type(attention.processor).__name__
                raise InputError(
                    f"--ulysses needs diffusers' native attention backend, but {getattr(backend, 'value', backend)} "
                    "did not call scaled_dot_product_attention. Unset DIFFUSERS_ATTN_BACKEND."
                )
            return output

        return shared_forward

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.scaled_dot_product_attention:
            return func(*args, **kwargs or {})
        self.interceptions += 1
        return self.attend(*args, **kwargs or {})

    def attend(self, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        """On (B, heads, this rank's tokens, width)."""
        heads = _shares(query.shape[1], self.group.size)
        by_head = self._swap(torch.stack([query, key, value]).split(heads, dim=2), self.tokens, dim=3)
        mixed = F.scaled_dot_product_attention(by_head[0], by_head[1], by_head[2], **options)
        return self._swap(mixed.split(self.tokens, dim=2), heads, dim=1)

    def _swap(self, parts: Sequence[Tensor], lengths: list[int], dim: int) -> Tensor:
        """Send part r to rank r, and join what arrives along `dim`, where rank r's is `lengths[r]` long."""
        kept = parts[self.group.rank].shape
        shapes = [(*kept[:dim], length, *kept[dim + 1 :]) for length in lengths]
        sizes = [math.prod(shape) for shape in shapes]
        arrived = self.group.exchange(torch.cat([part.flatten() for part in parts]), [p.numel() for p in parts], sizes)
        return torch.cat([part.view(shape) for part, shape in zip(arrived.split(sizes), shapes, strict=True)], dim=dim)
