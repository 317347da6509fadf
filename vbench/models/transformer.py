"""The pre-norm transformer that DINO, DINOv2, CLIP, ViCLIP, UMT, MUSIQ and GRiT's backbone all are."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vbench.models.layers import Linear, Norm, attend, join_heads, split_heads
from vbench.models.weights import Weights

HEAD_WIDTH = 64


@dataclass
class Block:
    attention_norm: Norm
    qkv: Linear
    out: Linear
    mlp_norm: Norm
    expand: Linear
    reduce: Linear

    def __call__(self, x: Tensor, causal: bool = False, first_only: bool = False) -> Tensor:
        """(B, tokens, width) in fp32. With `first_only`, the first token alone comes back."""
        queries = 1 if first_only else x.shape[1]
        x = x[:, :queries] + self.out(self.mix(self.qkv(self.attention_norm(x)), queries, causal))
        return x.add_(self.reduce(self.expand(self.mlp_norm(x))))

    def mix(self, qkv: Tensor, queries: int, causal: bool) -> Tensor:
        query, key, value = heads_of(qkv)
        return join_heads(attend(query[:, :, :queries], key, value, causal=causal))


def heads_of(qkv: Tensor) -> Sequence[Tensor]:
    return split_heads(qkv, qkv.shape[-1] // HEAD_WIDTH).chunk(3, dim=1)


def all_tokens(blocks: Sequence[Block], x: Tensor, causal: bool = False) -> Tensor:
    for block in blocks:
        x = block(x, causal)
    return x


def class_token(blocks: Sequence[Block], x: Tensor) -> Tensor:
    return blocks[-1](all_tokens(blocks[:-1], x), first_only=True)[:, 0]


def after(token: Tensor, tokens: Tensor) -> Tensor:
    """Put one token in front of every sequence."""
    return torch.cat([token.view(1, 1, -1).expand(len(tokens), -1, -1), tokens], dim=1)


def timm_block(w: Weights, qkv: Linear | None = None, out: str = "attn.proj") -> Block:
    """A block under the tensor names that timm made common."""
    return Block(
        w.norm("norm1", 1e-6),
        qkv or w.linear("attn.qkv"),
        w.linear(out),
        w.norm("norm2", 1e-6),
        w.linear("mlp.fc1", "gelu"),
        w.linear("mlp.fc2"),
    )
