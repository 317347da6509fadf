"""Runs only where the user's own cache holds the published weights."""

import json
import os
from pathlib import Path

import pytest

import vbench
from tests.support import DEVICE, shared
from vbench.assets import cache
from vbench.dimensions import BY_PROFILE

OWN_CACHE = Path(os.environ.get("VBENCH_CACHE_DIR") or "~/.cache/vbench").expanduser()

# VBench's scores of backyard.mp4, as recorded in hao-ai-lab/FastVideo (2f3d407, Apache-2.0), on another decoder.
RECORDED = "parity/published_weights.json"


@pytest.mark.large
def test_the_recorded_scores_of_a_real_clip(monkeypatch):
    recorded = json.loads(shared(RECORDED).read_text())
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(OWN_CACHE))
    for asset in {asset for name in recorded["scores"] for asset in BY_PROFILE["official"][name].assets}:
        if not cache.path_of(asset).is_file() or cache.remembered_hash(cache.path_of(asset)) != asset.sha256:
            pytest.skip("the published weights are not in the cache")
    clip = shared(f"clips/real/{recorded['clip']}")
    scores = vbench.score(clip, list(recorded["scores"]), recorded["prompt"], precision="fp32", device=DEVICE)
    assert scores == pytest.approx(recorded["scores"], abs=1e-3)
