"""Tag2Text: a Swin encoder, a tagger, and a caption written from the tags."""

import math
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import torch
from timm.models.swin_transformer import SwinTransformer
from torch import Tensor

from vbench.models import bert, pixels
from vbench.models.beam_search import BEAMS, BeamSearch, Candidate
from vbench.models.layers import checked, sent, speed_up_linears
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels

_TAG_LOGIT = math.log(0.7 / 0.3)
_NEVER_TAGGED = [127, 3265, 3338, 3351, 3355, 3359]
_TAG_START, _TAG_TOKENS = 30523, 40
_PROMPT = (30522, 1037, 3861, 1997)
_PROMPT_TEXT = "a picture of "
_MIN_LENGTH, _MAX_LENGTH = 10, 30


def _swin(w: Weights) -> SwinTransformer:
    with torch.device("meta"):
        swin = SwinTransformer(
            384, 4, num_classes=0, embed_dim=128, depths=(2, 2, 18, 2), num_heads=(4, 8, 16, 32), window_size=12
        )

    def published(name: str) -> str:
        """timm merges patches at the start of a stage; the original, at the end of the one before."""
        _, stage, *rest = [*name.split("."), ""]
        return name.replace(f"layers.{stage}", f"layers.{int(stage) - 1}") if rest[0] == "downsample" else name

    swin.load_state_dict({name: w[published(name)] for name in swin.state_dict()}, assign=True)
    module: Any
    for module in swin.modules():  # the index and mask buffers are computed, never read from the file
        if hasattr(module, "init_non_persistent_buffers") and module is not swin:
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, torch.empty_like(buffer, device=w.placement.device))
            module.init_non_persistent_buffers()
    speed_up_linears(swin, w.placement.dtype)
    return swin.eval()


class _Stack:
    """Twelve layers of self-attention, cross-attention and an MLP."""

    def __init__(self, w: Weights, words: Tensor) -> None:
        embeddings = w / "embeddings"
        self.embed = bert.Embedding(
            words, embeddings["position_embeddings.weight"], embeddings.norm("LayerNorm", 1e-12)
        )
        self.layers = [
            (bert.Attention(layer / "attention"), bert.Attention(layer / "crossattention"), bert.FeedForward(layer))
            for layer in (w / "encoder.layer" / index for index in range(12))
        ]


class Tag2Text:
    def __init__(self, placement: Placement, checkpoint: Path, tag_names: Path, vocabulary: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.vocabulary = bert.Vocabulary(vocabulary)
        self.tag_names = tag_names.read_text(encoding="utf-8").splitlines()
        self.swin = _swin(w / "visual_encoder")
        self.tag_queries, self.tag_weights, self.tag_biases = w["label_embed.weight"][None], w["fc.W"], w["fc.b"]
        self.tag_encoder = _Stack(w / "tag_encoder", w["tag_encoder.embeddings.word_embeddings.weight"])
        # The tagger is the tag encoder's first two layers without their self-attention, and with 4 heads.
        self.tagger = [(copy(cross), feed_forward) for _, cross, feed_forward in self.tag_encoder.layers[:2]]
        for cross, _ in self.tagger:
            cross.heads = 4
        head = w / "text_decoder.cls.predictions"
        words, bias = head.affine("decoder")
        self.decoder = _Stack(w / "text_decoder.bert", words)
        self.head = head.linear("transform.dense", "gelu"), head.norm("transform.LayerNorm", 1e-12)
        self.to_logits = w.linear_of(words, bias)

    def captions(self, frames: Sequence[Pixels]) -> list[str]:
        """Of frames that are 384 pixels square."""
        # A frame at a time stays in the CPU's cache. The search then runs on all of them together.
        groups = [[frame] for frame in frames] if self.device.type == "cpu" else [frames]
        images = [self.image_tokens(group) for group in groups]
        tags = [names for image in images for names in self.tags(image)]
        found = self._search(self.encode_tags(tags, torch.cat(images)))
        return [self.vocabulary.decode(tokens)[len(_PROMPT_TEXT) :] for tokens in found]

    def image_tokens(self, frames: Sequence[Pixels]) -> Tensor:
        images = pixels.normalised(pixels.upload(frames, self.device), pixels.IMAGENET)
        tokens = checked(self.swin.forward_features(images)).flatten(1, 2)
        return torch.cat([tokens.mean(dim=1, keepdim=True), tokens], dim=1)

    def tag_logits(self, image: Tensor) -> Tensor:
        x = self.tag_queries
        for cross, feed_forward in self.tagger:
            x = feed_forward(cross(x, cross.memory(image)))
        return checked((x * self.tag_weights).sum(dim=-1) + self.tag_biases)

    def tags(self, image: Tensor) -> list[list[str]]:
        present = (self.tag_logits(image) > _TAG_LOGIT).cpu()
        present[:, _NEVER_TAGGED] = False
        return [[self.tag_names[index] for index in row.nonzero()[:, 0].tolist()] for row in present]

    def encode_tags(self, tags: Sequence[Sequence[str]], image: Tensor) -> Tensor:
        rows = [[_TAG_START, *self.vocabulary.encode(" | ".join(names))[: _TAG_TOKENS - 2], bert.END] for names in tags]
        ids = sent([row + [0] * (_TAG_TOKENS - len(row)) for row in rows], self.device)
        x, padding = self.tag_encoder.embed(ids), (ids == 0)[:, None, None] * -10000.0
        for attention, cross, feed_forward in self.tag_encoder.layers:
            x = feed_forward(cross(attention(x, attention.memory(x), padding), cross.memory(image)))
        return x

    def _search(self, encoded: Tensor) -> list[tuple[int, ...]]:
        searches = active = [BeamSearch([_PROMPT] * BEAMS, bert.END) for _ in encoded]
        tags = [cross.memory(encoded) for _, cross, _ in self.decoder.layers]
        past: list[Tensor] = []
        states = []
        for length in range(len(_PROMPT), _MAX_LENGTH):
            start = length - 1 if past else 0
            ids = sent([beam[start:] for search in active for beam in search.beams], self.device)
            state, past = self._next(ids, start, past, tags)
            states.append(state)
            going, rows = [], []
            for place, candidates in enumerate(self._candidates(state, active, may_end=length >= _MIN_LENGTH)):
                parents = active[place].advance(candidates)
                if not active[place].done:
                    going.append(place)
                    rows += [place * BEAMS + parent for parent in parents]
            if not going:
                break
            if len(going) < len(active):
                active, tags = [active[place] for place in going], _selected(tags, going)
            past = _selected(past, rows)
        checked(torch.cat(states))
        return [search.best() for search in searches]

    def _candidates(self, state: Tensor, searches: list[BeamSearch], may_end: bool) -> list[list[Candidate]]:
        log_probabilities = self.to_logits(state).float().log_softmax(dim=-1)
        if not may_end:
            log_probabilities[:, bert.END] = -math.inf
        sums = sent([[total] for search in searches for total in search.sums], self.device)
        best = (log_probabilities + sums).view(len(searches), -1).topk(2 * BEAMS)
        # As floats, the places are exact, and come to the host in the same copy.
        pairs = torch.stack([best.values, best.indices.float()], dim=2).tolist()
        words = log_probabilities.shape[1]
        return [[(total, *divmod(int(place), words)) for total, place in own] for own in pairs]

    def _next(self, ids: Tensor, start: int, past: list[Tensor], tags: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        x, memories = self.decoder.embed(ids, start), []
        for index, (attention, cross, feed_forward) in enumerate(self.decoder.layers):
            memories.append(torch.cat([*past[index : index + 1], attention.memory(x)], dim=2))
            x = attention(x, memories[-1], causal=not past)
            # A frame's beams read the same tags, so they ask as one sequence.
            x = feed_forward(cross(x.view(len(tags[index]), -1, x.shape[2]), tags[index])).view(x.shape)
        return self.head[1](self.head[0](x[:, -1])), memories


def _selected(memories: list[Tensor], rows: list[int]) -> list[Tensor]:
    kept = sent(rows, memories[0].device)
    return [memory.index_select(0, kept) for memory in memories]
