"""GRiT's greedy text decoder, with the keys and values of the region and of the text cached."""

from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor

from vbench.models import bert
from vbench.models.layers import checked, sent
from vbench.models.weights import Weights

LABEL, DESCRIBE = 101, 104  # the first token chooses the task

_MAX_TOKENS = 40
_REGIONS_AT_ONCE = {"cpu": 6}  # so that their activations stay in the cache


class TextDecoder:
    def __init__(self, w: Weights, vocabulary: Path) -> None:
        self.vocabulary = bert.Vocabulary(vocabulary)
        self.dtype = w.placement.dtype
        self.project = w.linear("object_feature_projection.0")
        self.region_norm = w.norm("object_feature_projection.1", 1e-5)
        # The word embeddings are tied to the output matrix. Should the two differ in a file, VBench uses this one.
        words = w["output.weight"] if "output.weight" in w else w["embedding.words.weight"]
        self.embed = bert.Embedding(words, w["embedding.positions.weight"], w.norm("embedding.layer_norm", 1e-8))
        self.to_logits = w.linear_of(words, w["output.bias"])
        layers = [w / "transformer.encoder.layer" / index for index in range(6)]
        self.layers = [(bert.Attention(layer / "attention"), bert.FeedForward(layer)) for layer in layers]

    def __call__(self, regions: Tensor, task: int, among: Collection[str] | None) -> list[str]:
        """A text for each of (boxes, 196, 256). One that can no longer become any of `among` is left unfinished."""
        memories = self._remember(regions)
        written: list[list[int]] = [[] for _ in regions]
        rows = list(range(len(regions)))
        latest, states = sent([[task]] * len(rows), regions.device), []
        for step in range(_MAX_TOKENS - 1):
            states.append(self._next(latest, step, regions.shape[1], memories))
            logits = self.to_logits(states[-1]).float()
            if step:
                logits.scatter_(1, latest, -10000)
            latest = logits.argmax(dim=1, keepdim=True)
            for row, token in zip(rows, latest[:, 0].tolist(), strict=True):
                written[row].append(token)
            going = [place for place, row in enumerate(rows) if self._goes_on(written[row], among)]
            if not going:
                break
            # The last live rows move into the gaps, so that the other memories stay where they are.
            if gaps := sorted(set(range(len(going))) - set(going)):
                movers = going[-len(gaps) :]
                for gap, mover in zip(gaps, movers, strict=True):
                    rows[gap] = rows[mover]
                to, source = sent([gaps, movers], regions.device)
                latest[to], memories[:, to] = latest[source], memories[:, source]
            rows, latest, memories = rows[: len(going)], latest[: len(going)], memories[:, : len(going)]
        checked(torch.cat(states))
        return [self.vocabulary.decode(tokens) for tokens in written]

    def _remember(self, regions: Tensor) -> Tensor:
        """(layers, boxes, 2 * heads, tokens, 64), with room for the text. Region tokens never see the text."""
        boxes, tokens, _ = regions.shape
        memories = regions.new_empty(
            len(self.layers), boxes, 2 * bert.HEADS, tokens + _MAX_TOKENS, 64, dtype=self.dtype
        )
        step = _REGIONS_AT_ONCE.get(regions.device.type, boxes)
        for start in range(0, boxes, step):
            x = self.region_norm(self.project(regions[start : start + step]))
            for index, (attention, feed_forward) in enumerate(self.layers):
                memory = memories[index, start : start + step, :, :tokens].copy_(attention.memory(x))
                if index + 1 < len(self.layers):
                    x = feed_forward(attention(x, memory))
        return memories

    def _next(self, latest: Tensor, step: int, region_tokens: int, memories: Tensor) -> Tensor:
        x = self.embed(latest, step)
        for (attention, feed_forward), memory in zip(self.layers, memories, strict=True):
            seen = memory[:, :, : region_tokens + step + 1]
            seen[:, :, -1:] = attention.memory(x)
            x = feed_forward(attention(x, seen))
        return x[:, 0]

    def _goes_on(self, tokens: list[int], among: Collection[str] | None) -> bool:
        if tokens[-1] == bert.END or among is None:
            return tokens[-1] != bert.END
        # Later tokens can only add letters and take spaces away.
        start = self.vocabulary.decode(tokens).replace(" ", "")
        return any(name.replace(" ", "").startswith(start) for name in among)
