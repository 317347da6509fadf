"""The post-norm BERT layers and the vocabulary that GRiT and Tag2Text share."""

import re
from collections.abc import Sequence
from pathlib import Path

from tokenizers import BertWordPieceTokenizer
from torch import Tensor

from vbench.models.layers import Norm, attend, join_heads, split_heads
from vbench.models.weights import Weights

HEADS = 12
END = 102

_SPECIAL = {0, 100, 101, 102, 103, 30522, 30523}
_SPACE_BEFORE_MARK = re.compile(r" (?=[.?!,])")
_SPACE_BEFORE_ENDING = re.compile(r" (?=n't|'m|'s|'ve|'re)")


class Vocabulary:
    def __init__(self, path: Path) -> None:
        self._tokenizer = BertWordPieceTokenizer(str(path))

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        """With the clean-up of spaces that transformers 4 made, on which VBench's rules rely."""
        pieces = [self._tokenizer.id_to_token(token) for token in ids if token not in _SPECIAL]
        text = _SPACE_BEFORE_MARK.sub("", " ".join(pieces).replace(" ##", "").strip())
        return _SPACE_BEFORE_ENDING.sub("", text.replace(" ' ", "'"))


class Embedding:
    def __init__(self, words: Tensor, positions: Tensor, norm: Norm) -> None:
        self.words, self.positions, self.norm = words, positions, norm

    def __call__(self, ids: Tensor, start: int = 0) -> Tensor:
        return self.norm(self.words[ids] + self.positions[start : start + ids.shape[1]])


class Attention:
    def __init__(self, w: Weights, heads: int = HEADS) -> None:
        self.heads = heads
        self.query, self.key_value = w.linear("self.query"), w.linear(["self.key", "self.value"])
        self.out, self.norm = w.linear("output.dense"), w.norm("output.LayerNorm", 1e-12)

    def memory(self, x: Tensor) -> Tensor:
        """The keys and values of (B, tokens, width), as (B, 2 * heads, tokens, head width)."""
        return split_heads(self.key_value(x), 2 * self.heads)

    def __call__(self, x: Tensor, memory: Tensor, bias: Tensor | None = None, causal: bool = False) -> Tensor:
        """An `x` with a batch of one asks the same of every memory."""
        query = split_heads(self.query(x), self.heads).expand(len(memory), -1, -1, -1)
        key, value = memory.chunk(2, dim=1)
        return self.norm(x + self.out(join_heads(attend(query, key, value, bias, causal))))


class FeedForward:
    def __init__(self, w: Weights) -> None:
        self.expand, self.reduce = w.linear("intermediate.dense", "gelu"), w.linear("output.dense")
        self.norm = w.norm("output.LayerNorm", 1e-12)

    def __call__(self, x: Tensor) -> Tensor:
        return self.norm(x + self.reduce(self.expand(x)))
