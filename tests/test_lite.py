"""The lite profile's real models, on real clips: does each score follow what it names?"""

import numpy as np
import pytest

import vbench
from benchmarks.lite_defects import DEFECTS, sweep
from tests.parity.answers import frames_of
from tests.support import shared
from vbench.models.colours import main_colour
from vbench.models.detections import Box


def lite(frames, name, target, prompt="a prompt"):
    return vbench.score([frames], name, {"prompt": prompt, "auxiliary_info": {name: target}}, profile="lite")[name]


def real(name):
    return frames_of(shared(f"clips/real/{name}.mp4"), [0, 20, 40])


@pytest.mark.parametrize(
    ("clip", "label"),
    [("cat", "cat"), *(pytest.param(*case, marks=pytest.mark.large) for case in [("train", "train"), ("cafe", "cup")])],
)
def test_the_object_is_found_and_no_giraffe(clip, label):
    assert lite(real(clip), "object_class", {"object": label}) > 0.9
    assert lite(real(clip), "object_class", {"object": "giraffe"}) == 0


@pytest.mark.large
def test_mirroring_a_real_clip_swaps_left_and_right():
    frames = [np.hstack(pair) for pair in zip(real("cat"), real("train"), strict=True)]
    layout = {"object_a": "cat", "object_b": "train", "relationship": "on the left of"}
    assert lite(frames, "spatial_relationship", layout) > 0.9
    assert lite([frame[:, ::-1] for frame in frames], "spatial_relationship", layout) == 0
    assert lite(frames, "multiple_objects", {"object": "cat and train"}) > 0.9


@pytest.mark.large
def test_colour_is_read_from_the_objects_box():
    tinted = [(frame.mean(axis=2, keepdims=True) * [0.3, 0.5, 1]).astype(np.uint8) for frame in real("cat")]
    assert [lite(tinted, "color", {"color": colour}, f"a {colour} cat") for colour in ("blue", "red")] == [1, 0]


def test_an_object_outside_coco_is_refused_by_name():
    with pytest.raises(vbench.InputError, match="'dragon' is not one"):
        lite(np.zeros((2, 32, 32, 3), np.uint8), "object_class", {"object": "dragon"})


def test_the_css_colours_get_their_own_names():
    from PIL import ImageColor

    for name in ("red", "orange", "yellow", "green", "blue", "purple", "pink", "black", "white", "gray"):
        frame = np.full((40, 40, 3), (0, 255, 255), np.uint8)
        frame[8:32, 8:32] = ImageColor.getrgb(name)
        assert main_colour(frame, Box(4, 4, 36, 36)) == name


@pytest.mark.large
@pytest.mark.parametrize("dimension", DEFECTS)
def test_each_score_falls_steadily_with_its_own_defect(dimension):
    scores = sweep(dimension, sorted(shared("clips/real").glob("*.mp4")))
    assert scores == sorted(scores, reverse=True)
    assert len(set(scores)) == len(scores) - max(0, scores.count(0) - 1) >= 4  # a share cannot fall below zero
