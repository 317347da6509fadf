"""Run on several ranks, in groups of a given size: Ulysses, tiles, streaming, and their failures."""

import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from tests.tiny_pipelines import load
from vbench import distributed
from vbench.errors import InputError, VideoError
from vbench.generation import ulysses
from vbench.generation.settings import Tiling
from vbench.group import Group

distributed.dist_init()
folder, group = Path(sys.argv[1]), Group(int(sys.argv[2]), timeout=120)
seed = distributed.get_rank() // group.size  # each group has a sample of its own


def gap(shared, alone):
    video = shared("a cat", seed)
    assert (video is None) == (group.rank > 0)
    return group.first(lambda: (video - alone("a cat", seed)).abs().max().item())


def own_tokens_only(self, query, key, value, **options):
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, **options)


for name in ("wan22", "ltx", "wan"):
    plain, shared = load(folder, name), load(folder, name, group, ulysses=group.size)
    assert gap(shared, plain) < 1e-5
    with mock.patch.object(ulysses._SharedTokens, "attend", own_tokens_only):
        assert gap(shared, plain) > 1e-4, "the control, without the all-to-all, must fail"
    assert gap(load(folder, name, group, tiling=Tiling((1, 1, 1))), plain) == 0
    tiling = Tiling((1, 2, 2), overlap=1)
    assert gap(load(folder, name, group, tiling=tiling), load(folder, name, tiling=tiling)) < 1e-5

chunks = []
shared.stream("a cat", seed, chunks.append)
assert len(chunks) == (0 if group.rank else 5)


def failing(_):
    raise RuntimeError("the disk is on fire")


decodes = []
with (
    shared.pipeline.vae.decoder.register_forward_hook(lambda *_: decodes.append(1)),
    pytest.raises(VideoError, match="on fire"),
):
    shared.stream("a cat", seed, failing)
assert len(decodes) == (0 if group.rank else 5), "the error is held until the decode ends"
with pytest.raises(InputError, match="all ranks of a group stream"):
    shared.stream("a cat", seed, None if group.rank else chunks.append)

# One rank alone raises between two collectives.
block = shared.pipeline.transformer.blocks[1]
with (
    block.register_forward_pre_hook(lambda *_: failing(None) if group.rank == 1 else None),
    pytest.raises(VideoError, match="on fire"),
):
    shared("a cat", seed)
assert gap(shared, plain) < 1e-5, "the group is still usable"

escaping = mock.patch("diffusers.models.transformers.transformer_wan.dispatch_attention_fn", lambda q, *_, **__: q)
with escaping, pytest.raises(InputError, match="native attention backend"):
    shared("a cat", seed)
with pytest.raises(InputError, match="not on CogVideoXPipeline"):
    load(folder, "cogvideox", group, ulysses=group.size)

shared = group = block = None  # so that the groups end before Python does
