"""The rules of the five detection dimensions, on detections that are given."""

import json
import math
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT
from vbench.dimensions import BY_PROFILE, scene
from vbench.dimensions.base import Options
from vbench.dimensions.sightings import Sightings
from vbench.errors import InputError
from vbench.models.detections import Box
from vbench.results.records import weighted_mean
from vbench.suite.samples import Prompt
from vbench.video.source import VideoInfo

CASES = json.loads(ROOT.joinpath("tests/parity/rules.json").read_text())["cases"]


class Given(Sightings):
    """Like GRiT, it spoils every label that was not asked for."""

    detector = SimpleNamespace(
        labels=lambda places, among: [text if (text := f.found[box]["label"]) in among else "?" for f, box in places],
        descriptions=lambda places: [frame.found[box]["description"] for frame, box in places],
    )

    def look(self, frames):
        return [SimpleNamespace(found=found, boxes=[Box(*each["box"]) for each in found]) for found in frames]


class GivenCaptions(scene.CaptionPass):
    def look(self, frames):
        return frames


def seeing(frames, kind=Given):
    seen = kind(VideoInfo(64, 64, len(frames), 8), None, Options())
    seen.count = len(frames)
    seen.feed(frames)
    return seen


def judge(profile, name, frames, info, prompt="", seen=None):
    dimension = BY_PROFILE[profile][name]
    seen = seen or seeing(frames, GivenCaptions if name == "scene" else Given)
    return dimension.rule(seen, dimension.target(Prompt(prompt, None, info)))


def box(label, left=0, top=0, description=""):
    return {"label": label, "description": description, "box": [left, top, left + 10, top + 10]}


def layout(relation, first="dog", second="cat"):
    return {"spatial_relationship": {"object_a": first, "object_b": second, "relationship": relation}}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['dimension']}: {case['name']}")
def test_official_rules_are_vbenchs(case):
    def measured():
        return [
            judge("official", case["dimension"], v["frames"], v["auxiliary_info"], v["prompt"]) for v in case["videos"]
        ]

    if case.get("error") == "ValueError":
        with pytest.raises(InputError, match="two names"):
            measured()
    elif case.get("error"):  # VBench divides by zero
        assert weighted_mean(measured()) == (None if case["dimension"] == "color" else 0)
    else:
        for video, measurement in zip(case["videos"], measured(), strict=True):
            assert measurement.value == pytest.approx(video["video_results"])
            for key, value in measurement.details.items():
                assert value == pytest.approx(video[key])
        assert weighted_mean(measured()) == pytest.approx(case["score"])


@pytest.mark.parametrize(
    ("relation", "place"),
    [
        ("on the left of", (50, 0)),
        ("on the top of", (0, 50)),
        ("on the right of", (-50, 0)),
        ("on the bottom of", (0, -50)),
    ],
)
def test_only_strict_tells_a_layout_from_its_mirror_image(relation, place):
    right, mirrored = [[box("dog"), box("cat", *place)]], [[box("dog", *place), box("cat")]]
    for profile, values in {"official": [1, 1], "strict": [1, 0]}.items():
        assert [judge(profile, "spatial_relationship", f, layout(relation)).value for f in (right, mirrored)] == values


def test_strict_needs_a_box_of_each_object():
    two_dogs = [[box("dog"), box("dog", 50)]]
    assert judge("strict", "spatial_relationship", two_dogs, layout("on the left of")).value == 0
    assert judge("strict", "spatial_relationship", two_dogs, layout("left", "dog", "dog")).value == 1
    with pytest.raises(InputError, match="inside of"):
        judge("strict", "spatial_relationship", two_dogs, layout("inside of"))


@pytest.mark.parametrize(
    ("frame", "value"),
    [
        ([box("tree", description="a green tree"), box("banana", description="a red banana")], 1),
        ([box("banana", description="a blue banana"), box("car", description="a red car")], 0),
        ([box("banana", description="a blue covered banana")], 0),
        ([box("car", description="a red car")], 0),
        ([], 0),
    ],
)
def test_strict_color_reads_whole_words_in_the_objects_own_box(frame, value):
    measurement = judge("strict", "color", [frame], {"color": {"color": "red"}}, "A red banana.")
    assert (measurement.value, measurement.status) == (value, "scored")


def test_strict_scene_matches_whole_words_in_all_sixteen_frames():
    captions, info = ["a barn in a field", "a Bar, at night"], {"scene": {"scene": {"scene": "bar"}}}
    assert judge("strict", "scene", captions, info).details["success_frame_count"] == 1
    video = VideoInfo(64, 64, 32, 8)
    assert len(BY_PROFILE["strict"]["scene"].reads(video, None, Options()).wanted()) == 16
    assert len(BY_PROFILE["official"]["scene"].reads(video, None, Options()).wanted()) == 6


LABELS = st.sampled_from(["dog", "cat", "cup", "car"])


@given(
    st.lists(st.lists(LABELS, max_size=9), min_size=1, max_size=5),
    st.lists(st.tuples(LABELS, LABELS), min_size=1, max_size=4),
)
def test_reading_labels_lazily_for_several_rules_changes_no_answer(labels, pairs):
    seen = seeing([[box(label) for label in frame] for frame in labels])
    for pair in pairs:
        measurement = judge(
            "official", "multiple_objects", None, {"multiple_objects": {"object": " and ".join(pair)}}, seen=seen
        )
        assert measurement.details["success_frame_count"] == sum(set(pair) <= set(frame) for frame in labels)


class Rounding:
    """Models whose half precision lands just on the wrong side of a threshold."""

    def __init__(self, quick, exact):
        self.answers, self.asked = {False: quick, True: exact}, []

    def get(self, model, exact=False):
        self.asked.append(exact)
        return SimpleNamespace(
            motion=lambda *_: [self.answers[exact]],
            logits=lambda _: np.full(400, -9.0) + np.eye(400)[7] * (9 + self.answers[exact]),
        )

    def needs_settling(self, model):
        return True


@pytest.mark.parametrize(("quick", "verdict", "settled"), [(0.99, 1, True), (0.5, 0, False)])
def test_only_a_decision_near_its_threshold_is_settled_in_fp32(quick, verdict, settled):
    for name, threshold, target in (("dynamic_degree", 6, None), ("human_action", math.log(0.85 / 0.15), 7)):
        dimension, models = BY_PROFILE["official"][name], Rounding(quick * threshold, 1.01 * threshold)
        seen = dimension.reads(VideoInfo(256, 256, 4, 8), models, Options())
        if name == "dynamic_degree":
            seen.feed([0, 1])
        else:
            seen.seen = [0] * 4
        assert (dimension.rule(seen, target).value, True in models.asked) == (verdict, settled)


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(1, 8), st.booleans())
def test_stopping_the_flow_early_changes_no_verdict(fast, batch, ends_differ):
    """Frames are their own numbers, and a pair of neighbours is fast if the list says so."""
    count = len(fast) + 1
    measured = []

    def motion(frames, _):
        measured.extend(pairs := list(pairwise(frames)))
        return [1e3 * (fast[first] if second == first + 1 else ends_differ) for first, second in pairs]

    models = SimpleNamespace(get=lambda _: SimpleNamespace(motion=motion), needs_settling=lambda _: False)
    verdicts = {}
    for name in ("dynamic_degree", "static_filter"):
        measured.clear()
        dimension = BY_PROFILE["official"][name]
        seen = dimension.reads(VideoInfo(256, 256, count, 8), models, Options())
        for start in range(0, count, batch):
            if not seen.settled:
                seen.feed(range(count)[start : start + batch])
        verdicts[name] = dimension.rule(seen, None).value
    allowance = round(count / 8)
    assert verdicts["dynamic_degree"] == (sum(fast) >= round(count / 4))
    assert verdicts["static_filter"] == (sum(fast) <= allowance and not ends_differ)
    if batch == 1 and not any(fast):
        assert len(measured) == len(fast) - allowance + 2
