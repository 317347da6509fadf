"""VBench's own answers on the seeded checkpoints, and one way to score their clips."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import DEVICE, require, shared
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Options
from vbench.models.store import ModelStore
from vbench.scorer import Question, Scorer
from vbench.suite.samples import Prompt
from vbench.video.decode import VideoFile

HERE = Path(__file__).parent
SETS = pytest.mark.parametrize("source", ["rendered", "expected"])


def answers(source, name):
    """The answer file, with each clip's path filled in."""
    folders = (HERE / "rendered",) * 2 if source == "rendered" else (shared("parity/expected"), shared("clips/parity"))
    content = json.loads(folders[0].joinpath(f"{name}.json").read_text())
    for video in content["videos"]:
        video["path"] = folders[1] / video["clip"]
    return content


def frames_of(path, indices=None, square=None):
    frames = [frame.pixels(square) for frame in VideoFile(path).frames()]
    return frames if indices is None else [frames[index] for index in indices]


def scorer_for(name, precision="fp32", device=DEVICE):
    require(*BY_PROFILE["official"][name].assets)
    return Scorer(ModelStore(device, precision), Options())


def measure(scorer, name, videos, **changes):
    """The measurement of each entry, and its finished pass. Entries of one clip share a decode."""
    dimension, passes, found = BY_PROFILE["official"][name], {}, {}
    for path in dict.fromkeys(video["path"] for video in videos):

        def keeping(seen, target, path=path):
            passes[path] = seen
            return dimension.rule(seen, target)

        mine = [index for index, video in enumerate(videos) if video["path"] == path]
        prompts = [Prompt(videos[index]["prompt"], None, videos[index].get("auxiliary_info", {})) for index in mine]
        questions = [
            Question(replace(dimension, rule=keeping, **changes), dimension.target(prompt)) for prompt in prompts
        ]
        found |= zip(mine, scorer.score(VideoFile(path), questions), strict=True)
    assert not [each.reason for each in found.values() if each.status == "failed"]
    return [(found[index], passes[video["path"]]) for index, video in enumerate(videos)]


def close(ours, theirs, tolerance=1e-5):
    ours = ours.float().cpu() if hasattr(ours, "cpu") else ours
    np.testing.assert_allclose(np.asarray(ours, np.float64), theirs, rtol=0, atol=tolerance)


def same_statistics(tensor, summary, tolerance=1e-5):
    assert list(tensor.shape) == summary["shape"]
    close([tensor.double().mean().item(), tensor.double().std().item()], [summary["mean"], summary["std"]], tolerance)
    if "first" in summary:
        close(tensor.flatten()[:8], summary["first"], 1e-4)
