"""Folders, names, prompt files and flags as users really bring them."""

import csv
import json
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import drawn, require, steady, steps, write, write_suite
from vbench.assets import table
from vbench.errors import InputError
from vbench.names import DIMENSIONS, parse_dimensions
from vbench.results.reading import load_run
from vbench.suite import suites
from vbench.suite.matching import match_suite
from vbench.suite.prompt_files import read_prompts
from vbench.suite.samples import Prompt, file_stem, tidy
from vbench.video.decode import VideoFile


def matched(prompts, folder, names, count=1):
    for name in names:
        folder.joinpath(name).parent.mkdir(exist_ok=True)
        folder.joinpath(name).touch()
    samples = match_suite([Prompt(text) for text in prompts], folder, {"scene": count})
    return [None if sample.absence else sample.path.name for sample in samples]


def prompts_used(tmp_path):
    return {os.path.basename(record.video): record.prompt for record in load_run(str(tmp_path / "results")).records}


def test_an_untidy_folder_scores_like_a_clean_one(flicker, tmp_path):
    folder = tmp_path / "my videos [final]"
    write(folder / "a-0.mp4", steps(10))
    write(folder / "b-0.MOV", steps(20), format="mov")
    folder.joinpath("c-0.mkv").symlink_to(write(tmp_path / "elsewhere.mkv", steps(30)))
    for stray in ("log.txt", ".DS_Store", "._a-0.mp4", "a-0.png", "a-0.json"):
        folder.joinpath(stray).write_text("x")
    folder.joinpath("plots").mkdir()
    for number in (1, 2):
        Image.new("RGB", (8, 8)).save(folder / f"plots/loss_{number}.png")
    before = sorted(folder.iterdir())
    folder.chmod(0o555)
    assert flicker(folder).score() == steady(20)
    suite = write_suite(tmp_path / "suite.json", "abc")
    assert flicker(folder, "--full_json_dir", suite, "--samples_per_prompt", 1).score() == steady(20)
    assert sorted(folder.iterdir()) == before
    folder.chmod(0o755)


def test_vbenchs_folders_for_each_dimension(tmp_path):
    prompts = [
        Prompt("alley", ("scene", "background_consistency")),
        Prompt("a bund", ("appearance_style",)),
        Prompt("a bund", ("imaging_quality",)),
    ]
    for name in ("scene/alley-0.mp4", "appearance_style/a bund-0.mp4", "overall_consistency/a bund-0.mp4"):
        tmp_path.joinpath(name).parent.mkdir()
        tmp_path.joinpath(name).touch()
    found = {
        d: s.path.parent.name
        for s in match_suite(prompts, tmp_path, dict.fromkeys(DIMENSIONS, 1))
        for d in s.dimensions
    }
    assert found == {
        "scene": "scene",
        "background_consistency": "scene",
        "appearance_style": "appearance_style",
        "imaging_quality": "overall_consistency",
    }


@pytest.mark.parametrize(
    ("prompt", "name"),
    [
        ("old façades", unicodedata.normalize("NFD", "old façades-0.mp4")),
        ("a cat", "a cat -0.mp4"),
        ("a cat", "a cat-0 .mp4"),
        ("a cat", "a cat-0.MP4"),
        ("a cat", "A Cat-0.mp4"),
        ("a cat", "a cat-00.gif"),
        ("R2-2", "R2-2-0.mp4"),
        ("R2-2", "R2-2.mp4"),
    ],
)
def test_names(tmp_path, prompt, name):
    assert matched([prompt], tmp_path, [name]) == [name]


def test_an_exact_name_shuts_out_near_ones(tmp_path):
    assert matched(["a cat"], tmp_path, ["a cat.mp4", "A Cat-0.mp4", "a cat-0.mp4"]) == ["a cat-0.mp4"]


def test_a_prompt_without_a_video_lowers_the_coverage(flicker, tmp_path):
    write(tmp_path / "videos/0.mp4")
    tmp_path.joinpath("p.json").write_text(json.dumps(PAIRS))
    for videos, coverage in {"videos": 50, "videos/0.mp4": 100}.items():
        assert load_run(flicker(videos, "--prompt_file", "p.json").results_file).coverage == coverage


def test_prompts_that_differ_in_case_keep_their_own_files(tmp_path):
    prompts = ["A fantasy landscape", "a fantasy landscape"]
    assert matched(prompts, tmp_path, ["a fantasy landscape-0.mp4"]) == [None, "a fantasy landscape-0.mp4"]
    assert matched(prompts, tmp_path, ["A fantasy landscape-0.mp4"]) == [f"{prompt}-0.mp4" for prompt in prompts]


@given(
    st.lists(
        st.text(min_size=1, max_size=300).map(str.strip).filter(bool),
        min_size=1,
        max_size=4,
        unique_by=tidy,
    )
)
def test_any_prompt_finds_the_file_that_is_named_for_it(tmp_path_factory, prompts):
    names = [f"{file_stem(prompt)}-0.mp4" for prompt in prompts]
    assert matched(prompts, tmp_path_factory.mktemp("names"), names) == names


def test_the_official_suite_and_a_category(vbench, flicker, tmp_path):
    require(table.OFFICIAL_SUITE, table.CATEGORY_PROMPTS["food"])
    write(tmp_path / "model/temporal_flickering/In a still frame, a stop sign-3.mp4")
    call = flicker(tmp_path / "model/temporal_flickering", "--mode", "vbench_standard")
    assert call.score() == steady()
    assert "Missing: 374" in call.out
    assert len(call.out.splitlines()) < 15
    (row,) = csv.DictReader(tmp_path.joinpath("results/leaderboard.csv").open())
    assert (row["Model Name"], float(row["Coverage"])) == ("model", pytest.approx(100 / 375, abs=1e-4))
    write(tmp_path / "food" / f"{suites.category_suite('food').prompts[3].text}-7.mp4", steps(20))
    assert flicker(tmp_path / "food", "--mode", "vbench_category", "--category", "food").score() == steady(20)


def test_the_bundled_ci_suite_gives_every_dimension_twelve_prompts_with_targets():
    from vbench.dimensions import BY_PROFILE

    require(table.KINETICS_LABELS)
    prompts = suites.standard_suite(suites.bundled("ci")).prompts
    for name in DIMENSIONS:
        own = [prompt for prompt in prompts if name in prompt.dimensions]
        assert len(own) == 12
        for profile in BY_PROFILE.values():
            for prompt in own * (name in profile):
                profile[name].target(prompt)


def test_a_limit_takes_the_same_prompts_each_time(flicker, tmp_path):
    for name in "abcdefgh":
        write(tmp_path / f"videos/{name}-0.mp4")
    taken = [
        [row["video_path"] for row in flicker(tmp_path / "videos", "--limit", n).results["temporal_flickering"][1]]
        for n in (3, 3, 5)
    ]
    assert taken[0] == taken[1]
    assert len(taken[0]) == 3
    assert set(taken[0]) < set(taken[2])


PAIRS = {"0.mp4": "a cat, asleep", "1.mp4": "café"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "\ufeffa\xa0cat, asleep\r\n\r\ncafé \r\n\r\n"),
        ("p.json", "\ufeff" + json.dumps(PAIRS)),
        ("p.json", json.dumps({"videos/0.mp4": "a cat, asleep", "ROOT/videos/1.mp4": {"Prompt": "café"}})),
        ("p.json", json.dumps({"0": "a cat, asleep", "C:\\clips\\1.MP4": "café"})),
        ("p.json", json.dumps(list(PAIRS.values()))),
        ("p.jsonl", "\n\n".join(json.dumps({"video": key, "prompt": text}) for key, text in PAIRS.items())),
        ("p.csv", '\ufeffVideo,PROMPT\r\n1.mp4,café\r\n\r\n0.mp4,"a cat, asleep"\r\n,\r\n'),
        ("p.csv", "Shot list\n\nFile Name; Caption\n0.mp4; a cat, asleep\n1.mp4; café\n"),
    ],
)
def test_prompt_files(flicker, tmp_path, name, text):
    for video in PAIRS:
        write(tmp_path / "videos" / video)
    tmp_path.joinpath(name).write_bytes(text.replace("ROOT", str(tmp_path)).encode())
    assert flicker("videos", "--prompt_file", name).score() == steady()
    assert prompts_used(tmp_path) == PAIRS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.json", b'{\n"0.mp4": "a",\n"1.mp4" "b"}', "line 3"),
        ("p.json", b'{"0.mp4": "a", "0.mp4": "b"}', "given twice"),
        ("p.json", b'{"0.mp4": 7}', "'0.mp4': expected a prompt"),
        ("p.jsonl", b'{"prompt": "a"}\n{"prompt": }', "line 2"),
        ("p.csv", b"video,prompt\n0.mp4,a cat, asleep\n", "line 2: more cells"),
        ("p.csv", b'video,prompt\n0.mp4,"a cat\n1.mp4,a dog\n', "line 2: a quote is opened"),
        ("p.csv", b"0.mp4,a cat\n", "no header"),
        ("p.txt", "café".encode("utf-16"), "not UTF-8"),
        ("p.txt", b"\n\n", "no prompts"),
    ],
)
def test_a_malformed_prompt_file_is_refused_with_the_place(tmp_path, name, data, message):
    tmp_path.joinpath(name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)


def test_numbered_videos_that_could_start_at_0_or_1_are_refused(flicker, tmp_path):
    write(tmp_path / "videos/1.mp4")
    write(tmp_path / "videos/2.mp4")
    tmp_path.joinpath("p.txt").write_text("a\nb\nc\n")
    assert "from 0 or from 1" in flicker("videos", "--prompt_file", "p.txt").refusal()
    tmp_path.joinpath("p.txt").write_text("a\nb\n")
    assert flicker("videos", "--prompt_file", "p.txt").code == 0
    assert prompts_used(tmp_path) == {"1.mp4": "a", "2.mp4": "b"}


@pytest.mark.parametrize(
    "given",
    [
        "scene subject_consistency",
        ["scene,subject-consistency"],
        ["Scene", "Subject Consistency"],
        ["scene", "subject", "consistency", "scene"],
    ],
)
def test_spellings_of_dimensions(given):
    assert parse_dimensions(given) == ("scene", "subject_consistency")


def test_vbenchs_flags_in_either_spelling(vbench, tmp_path):
    video = write(tmp_path / "a.mp4")
    flags = "--load-ckpt-from-local", "False", "--read_frame=False", "--prompt", "None", "--full_json_dir", ""
    assert (
        vbench(
            "evaluate", "--videos-path", video, "--mode=custom_input", "--dimension", "Temporal Flickering", *flags
        ).score()
        == steady()
    )


@pytest.mark.parametrize(
    ("flags", "messages"),
    [
        (["--full_json_dir", "suite.json"], ["'a dog-0.mp4'", "'cat-0.gif'", "--mode custom_input"]),
        (["--full_json_dir", "cat.json"], ["claim one sample", "cat-0.gif", "cat-0.mp4"]),
        (["--dimension", "subjet_consistency"], ["Did you mean subject_consistency?"]),
        (["--dimension", "scene", "--profile", "lite"], ["lite profile lacks scene"]),
        (["--dimension", "color"], ["color cannot score", "auxiliary_info"]),
        (["--output_path", "suite.json/results"], ["Cannot write to the folder"]),
        (["--videos_path", "absent"], ["absent"]),
        (["--prompt", "a", "--prompt_file", "suite.json"], ["not both"]),
        (["--checkpoint", "x.pt"], ["needs --generator"]),
        (["--stop_early"], ["needs a --baseline"]),
        (["--mode", "vbench_category"], ["needs --category"]),
    ],
)
def test_mistakes_get_a_message(flicker, tmp_path, flags, messages):
    write(tmp_path / "videos/cat-0.mp4")
    tmp_path.joinpath("videos/cat-0.gif").touch()
    write_suite(tmp_path / "suite.json", ["a dog"])
    write_suite(tmp_path / "cat.json", ["cat"])
    refusal = flicker("videos", *flags).refusal()
    assert [message for message in messages if message not in refusal] == []


def test_an_action_outside_kinetics_is_refused_before_any_work(vbench, tmp_path):
    require(table.KINETICS_LABELS)
    write(tmp_path / "videos/clip.mp4")
    flags = "--videos_path", "videos", "--dimension", "human_action", "--prompt"
    assert "the nearest is 'playing violin'" in vbench("evaluate", *flags, "A person is playing the violin").refusal()


def test_more_ranks_than_gpus(monkeypatch):
    from vbench.models.hardware import choose_device

    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with pytest.raises(InputError, match="3 ranks on this node but 2 visible GPUs"):
        choose_device(None)
    assert choose_device("cpu").type == "cpu"


def test_copies_of_a_video_are_decoded_once_whatever_their_prompts(vbench, tmp_path, monkeypatch):
    for name in ("kite", "dog", "cup"):
        write(tmp_path / f"videos/{name}.mp4", drawn(count=2))
    prompts = {
        f"{n}.mp4": {"prompt": n, "auxiliary_info": {"object_class": {"object": n}}} for n in ("kite", "dog", "cup")
    }
    tmp_path.joinpath("p.json").write_text(json.dumps(prompts))
    decodes, frames = [], VideoFile.frames
    monkeypatch.setattr(VideoFile, "frames", lambda video: decodes.append(video) or frames(video))
    monkeypatch.setattr("vbench.results.report.thumbnail", lambda _: None)
    flags = "--mode", "custom_input", "--prompt_file", "p.json", "--profile", "lite", "--dimension", "object_class"
    assert len(vbench("evaluate", "--videos_path", "videos", *flags).results["object_class"][1]) == 3
    assert len(decodes) == 1
