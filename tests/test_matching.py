"""Each way to name videos pairs them with the right prompts, or is refused."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import require, steady, steps, write, write_suite
from vbench.assets import cache, table
from vbench.errors import InputError
from vbench.planning import make_plan
from vbench.request import Request
from vbench.suite import suites
from vbench.suite.prompt_files import prompts_from, read_tasks
from vbench.suite.rules import pair_videos
from vbench.suite.samples import Prompt

FLICKERING = ("temporal_flickering",)
BOAT = "a wooden rowing boat tied to a mossy jetty at dawn while thin fog lies over the lake and nothing at all moves"
ATTIC = "an old brass telescope standing on a tripod beside a tall attic window, with dust hanging in the slanting sun"


@pytest.fixture
def plan_videos(tmp_path, monkeypatch):
    """Create empty videos with the given names, and plan a custom run of `prompts` or a standard run of `suite`."""
    monkeypatch.chdir(tmp_path)

    def plan(names, prompts=None, suite=None, **options):
        for name in names:
            Path("videos", name).parent.mkdir(parents=True, exist_ok=True)
            Path("videos", name).touch()
        if suite is not None:
            options = {"suite_path": write_suite(Path("suite.json"), suite), "samples_per_prompt": 1, **options}
        elif "suite_path" not in options:
            options |= {"mode": "custom_input", "prompts": prompts and prompts_from(prompts, "prompts")}
        return make_plan(Request(Path("videos"), **{"dimensions": FLICKERING, **options}), lambda: None)

    return plan


def get_pairs(plan):
    samples = [sample for sample in plan.samples if not sample.absence]
    return {sample.path.as_posix().removeprefix("videos/"): sample.prompt.text for sample in samples}


def get_missing_prompts(plan):
    return [sample.prompt.text for sample in plan.samples if sample.absence]


@pytest.mark.parametrize("mode", ["prompts", "suite"])
@pytest.mark.parametrize(
    ("make_name", "rule"),
    [
        (lambda text: f"{text[:100]}-0.mp4", "the start of the prompt"),
        (lambda text: f"{text[:50].strip()}.mp4", "the start of the prompt"),
        (lambda text: f"{text.replace(' ', '_').replace(',', '')[:80]}_0.mp4", "the start of the prompt"),
        (lambda text: f"{text.removesuffix('.')}-0.mp4", "without its last dot"),
        (lambda text: f"{text.replace(' ', '_')}.mp4", "underscores for spaces"),
        (lambda text: f"{text.replace(',', '').lower()}-0.mp4", "without its punctuation"),
    ],
)
def test_altered_names(plan_videos, mode, make_name, rule):
    texts = ["A kettle.", BOAT, ATTIC]
    plan = plan_videos(map(make_name, texts), **{mode: texts})
    assert get_pairs(plan) == {make_name(text): text for text in texts}
    assert any(rule in note for note in plan.notes)


def test_a_cut_name_that_fits_two_prompts_is_reported_and_not_scored(plan_videos):
    plan = plan_videos([f"{BOAT[:100]}-0.mp4", "a cat-0.mp4"], suite=["a cat", BOAT, f"{BOAT} nearby"])
    assert get_pairs(plan) == {"a cat-0.mp4": "a cat"}
    assert plan.notes == (f"Videos that matched no prompt, or several, not scored: 1, such as '{BOAT[:100]}-0.mp4'.",)


def test_another_prompts_whole_name_is_not_taken_for_a_cut_one(plan_videos):
    names = ["a coastal beach in spring-0.mp4", f"{BOAT}-0.mp4"]
    plan = plan_videos(names, suite=[BOAT, "a coastal beach in spring by Hokusai"])
    assert get_pairs(plan) == {f"{BOAT}-0.mp4": BOAT}


@pytest.mark.parametrize("mode", ["prompts", "suite"])
@pytest.mark.parametrize(
    "template",
    [
        "{0}",
        "clip_{0:03d}",
        "{1}",
        "render_{1:05d}_",
        "wan2.1_{0}_720p",
        "{0}-0_ema",
        "rank{2}-{0}-0_lora",
        "{0}_seed{3}",
    ],
)
def test_numbered_names(plan_videos, mode, template):
    texts = ["a lantern", "plums", "snow"]
    expected = {template.format(row, row + 1, row % 2, 99 - row) + ".mp4": text for row, text in enumerate(texts)}
    plan = plan_videos([*expected, "grid.mp4"], **{mode: texts})
    assert get_pairs(plan) == expected
    assert "by the prompt's number in the list: 3" in plan.notes[0]
    assert "'grid.mp4'" in plan.notes[1]


@pytest.mark.parametrize("template", ["{0}-{1}", "{0}-{1}_regular", "v_{0:02d}_{2}", "seed{3}_{0}"])
def test_numbered_names_with_samples(plan_videos, template):
    expected = {
        template.format(row, index, index + 1, 42 + index) + ".mp4": (text, index)
        for row, text in enumerate("abc")
        for index in range(2)
    }
    plan = plan_videos(expected, suite="abc", samples_per_prompt=2)
    assert {sample.path.name: (sample.prompt.text, sample.index) for sample in plan.samples} == expected


@pytest.mark.parametrize(
    ("stems", "message"),
    [
        (["clip_1", "clip_2"], "from 0 or from 1"),
        (["clip_0", "clip_1", "clip_2", "clip_3"], "do not fit"),
        (["0-0_ema", "0-1_ema", "0-2_ema"], "more than one number"),
        ([f"s{index}_p{row}" for index in range(2) for row in range(3)], "more than one number"),
        (["cat", "dog"], "'cat.mp4' fits none"),
    ],
)
def test_ambiguous_numbers_are_refused(plan_videos, stems, message):
    with pytest.raises(InputError, match=message):
        plan_videos([f"{stem}.mp4" for stem in stems], ["a", "b", "c"])


def test_numbers_that_may_count_another_list_than_the_suite_are_refused(plan_videos, tmp_path):
    with pytest.raises(InputError, match="at most half"):
        plan_videos(["0.mp4", "1.mp4"], suite="abcdef")
    entries = [{"prompt_en": text, "dimension": ["scene" if text == "a" else FLICKERING[0]]} for text in "abc"]
    tmp_path.joinpath("mixed.json").write_text(json.dumps(entries))
    with pytest.raises(InputError, match="whole suite or only its temporal_flickering prompts"):
        plan_videos([], suite_path=Path("mixed.json"))


@pytest.mark.parametrize(
    ("identifiers", "stems"),
    [
        ([3, 1, 2], ["3", "1", "2"]),
        ([3, 1, 2], ["video_003", "video_001", "video_002"]),
        ([3.0, 1.0, 2.0], ["3", "1", "2"]),
        (["p3", "p1", "p2"], ["out_p3", "out_p1", "out_p2"]),
        (["goat", "dough_1", "x9"], ["goat-0", "dough_1-0", "x9-0"]),
        ([1, 2, 3], ["0", "1", "2"]),
        ([10, 20, 30], ["1", "2", "3"]),
    ],
)
def test_prompt_ids(plan_videos, identifiers, stems):
    entries = [{"id": identifier, "prompt": text} for identifier, text in zip(identifiers, "abc", strict=True)]
    expected = {f"{stem}.mp4": text for stem, text in zip(stems, "abc", strict=True)}
    assert get_pairs(plan_videos(expected, entries)) == expected


def test_numbers_that_match_only_some_ids_are_not_paired_by_row(plan_videos):
    entries = [{"id": 7, "prompt": "a"}, {"id": 1, "prompt": "b"}]
    with pytest.raises(InputError, match="only some of the prompts' ids"):
        plan_videos(["v1.mp4", "v2.mp4"], entries)


@pytest.mark.parametrize("field", ["media_path", "video_file", "Generated Clip"])
def test_a_datasets_video_field(plan_videos, tmp_path, field):
    entries = [{"caption": text, field: f"videos/{number}.mp4"} for text, number in zip("abc", "201", strict=True)]
    assert get_pairs(plan_videos(["0.mp4", "1.mp4", "2.mp4"], entries)) == {"0.mp4": "b", "1.mp4": "c", "2.mp4": "a"}
    tmp_path.joinpath("dataset.json").write_text(json.dumps(entries))
    assert [task.video for task in read_tasks(tmp_path / "dataset.json")] == [None] * 3


def test_a_suites_video_field_overrules_the_row_numbers(plan_videos, tmp_path):
    entries = [{"prompt_en": "a", "video": "1.mp4"}, {"prompt_en": "b", "video": "0.mp4"}]
    tmp_path.joinpath("named.json").write_text(json.dumps(entries))
    assert get_pairs(plan_videos(["0.mp4", "1.mp4"], suite_path=Path("named.json"))) == {"0.mp4": "b", "1.mp4": "a"}


def test_a_datasets_training_videos_do_not_prevent_pairing_by_name(plan_videos):
    entries = [{"caption": text, "media_path": f"train/{text * 3}.mp4"} for text in "ab"]
    assert get_pairs(plan_videos(["a-0.mp4", "b-0.mp4"], entries)) == {"a-0.mp4": "a", "b-0.mp4": "b"}


@pytest.mark.parametrize("key", ["sub/0.mp4", "videos/sub/0.mp4", "sub\\0.mp4", "sub/0", "/moved/videos/sub/0.mp4"])
def test_a_listed_video_in_a_subdirectory(plan_videos, key):
    plan = plan_videos(["0.mp4", "sub/0.mp4", "1.bin"], {"0.mp4": "top", key: "nested", "1.bin": "odd", "2.mp4": "x"})
    assert get_pairs(plan) == {"0.mp4": "top", "sub/0.mp4": "nested", "1.bin": "odd"}
    assert get_missing_prompts(plan) == ["x"]


def test_listed_videos_are_scored(flicker, tmp_path):
    write(tmp_path / "videos/sub/a.mp4", steps(10))
    write(tmp_path / "videos/b.ts", steps(30))
    tmp_path.joinpath("p.json").write_text(json.dumps({"sub/a.mp4": "a", "b.ts": "b"}))
    assert flicker("videos", "--prompt_file", "p.json").score() == steady(20)


def test_another_models_video_does_not_replace_a_missing_one(plan_videos, tmp_path):
    entries = {str(write(tmp_path / f"other/{name}.mp4")): name for name in "ab"}
    plan = plan_videos(["a.mp4"], entries)
    assert (get_pairs(plan), get_missing_prompts(plan)) == ({"a.mp4": "a"}, ["b"])


def test_videos_that_are_left_out_are_named(plan_videos):
    plan = plan_videos(["a.mp4", "extra.mp4", "old/b.mp4"], {"a.mp4": "a"}, fps=16)
    assert [note.rpartition(" ")[2] for note in plan.notes] == ["'extra.mp4'.", "'old'.", "'a.mp4'."]
    assert "--fps 16 is ignored" in plan.notes[2]
    assert "'a-1.mp4'" in plan_videos(["a-0.mp4", "a-1.mp4"], suite="a").notes[1]


def test_sidecar_prompts(plan_videos, tmp_path):
    sidecars = {
        "0": "\ufeffa forklift reverses\r\n",
        "1": "[Prompt]\na crane\n[Negative Prompt]\nblur\n",
        "a red fox-0": "a long rewrite",
    }
    tmp_path.joinpath("videos").mkdir()
    for stem, text in sidecars.items():
        tmp_path.joinpath(f"videos/{stem}.txt").write_bytes(text.encode())
    plan = plan_videos([f"{stem}.mp4" for stem in sidecars])
    assert get_pairs(plan) == {"0.mp4": "a forklift reverses", "1.mp4": "a crane", "a red fox-0.mp4": "a red fox"}
    assert "'a red fox-0.txt'" in plan.notes[-1]


def test_a_copy_with_audio_is_scored_once(plan_videos, tmp_path):
    write(tmp_path / "videos/a.mp4", steps(10))
    write(tmp_path / "videos/a-audio.mp4", steps(10), container_options={"movflags": "faststart"})
    write(tmp_path / "videos/b.mp4", steps(10))
    write(tmp_path / "videos/b-audio.mp4", steps(20))
    plan = plan_videos([])
    assert set(get_pairs(plan)) == {"a.mp4", "b.mp4", "b-audio.mp4"}
    assert plan.notes == ("Duplicates of another video, not scored: 1, such as 'a-audio.mp4'.",)


def test_a_custom_suite_keeps_its_identity_and_is_labelled_by_its_file(plan_videos):
    suite = plan_videos(["a paper fan-0.mp4"], suite=["a paper fan", "a stone well"]).suite
    assert (suite.name, suite.label) == ("file c1442828", "suite.json")


def test_the_official_suite_is_recognized_by_content_and_by_a_missing_path(tmp_path):
    require(table.OFFICIAL_SUITE)
    entries = json.loads(cache.path_of(table.OFFICIAL_SUITE).read_text())
    path = tmp_path / "VBench_full_info.json"
    absent = suites.standard_suite(path)
    assert (absent.name, len(absent.prompts)) == ("official", 946)
    assert "does not exist, so the official suite was used" in absent.notes[0]
    path.write_text(json.dumps(entries) + "\r\n")
    assert suites.standard_suite(path).name == "official"
    path.write_text(json.dumps(entries[1:]))
    assert suites.standard_suite(path).name.startswith("file ")


NAMING_SCHEMES = {
    "exact": lambda text: text,
    "cut": lambda text: text[:40],
    "without the last dot": lambda text: text.rstrip("."),
    "underscores": lambda text: text.replace(" ", "_"),
    "underscores, cut": lambda text: text.replace(" ", "_")[:40],
    "lower case": str.lower,
}
# The first two beginnings end just before the cut, so that the endings straddle it.
SIMILAR_PROMPTS = st.builds(
    lambda beginning, ending: (beginning + "".join(ending)).strip(),
    st.sampled_from([BOAT[:37], BOAT[:39], BOAT[:60], "R2", "shot "]),
    st.lists(st.sampled_from([" ", ".", ",", "!", "-", "-0", "-1", "0", "1", "2", "a", "A"]), max_size=4),
)


@settings(max_examples=400)
@given(
    st.lists(SIMILAR_PROMPTS, min_size=2, max_size=8, unique=True),
    st.sampled_from(list(NAMING_SCHEMES)),
    st.sampled_from([[""], ["-0"], ["-0", "-1"]]),
)
def test_no_rule_pairs_a_video_with_another_prompt(texts, scheme, index_suffixes):
    texts = [*texts, "a plain prompt"]
    owners = {}
    for text in texts:
        for suffix in index_suffixes:
            owners.setdefault(NAMING_SCHEMES[scheme](text) + suffix, []).append((text, suffix))
    matches = pair_videos({stem: stem for stem in owners}, [Prompt(text) for text in texts]).matches
    for stem, match in matches.items():
        # Where several prompts wrote one file, it may go only to a prompt that needed no cut to get that name.
        candidates = [text for text, _ in owners[stem]]
        assert match.prompt.text in candidates
        assert len(candidates) == 1 or len(match.prompt.text) <= 40 or "cut" not in scheme
    if scheme == "exact":
        assert matches.keys() == owners.keys()


@settings(max_examples=150)
@given(st.lists(SIMILAR_PROMPTS, min_size=2, max_size=8, unique=True), st.data())
def test_a_missing_video_is_never_replaced_by_a_similar_prompts(texts, data):
    present = data.draw(st.lists(st.sampled_from(texts), min_size=1, unique=True))
    matches = pair_videos({text: f"{text}-0" for text in present}, [Prompt(text) for text in texts]).matches
    assert {name: match.prompt.text for name, match in matches.items()} == {text: text for text in present}
