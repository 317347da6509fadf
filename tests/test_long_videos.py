"""The long protocol's cutting, weighting and file shapes, and the static filter in both protocols."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.answers import frames_of
from tests.support import drawn, require, steady, steps, write, write_suite
from vbench.assets import table
from vbench.protocols.clip_lengths import read_clip_lengths, seconds_by_prompt
from vbench.protocols.scenes import find_scenes
from vbench.results import report
from vbench.results.reading import load_run
from vbench.scorers import Scorers
from vbench.suite.samples import Prompt
from vbench.video.clips import Reader, Stream, cut, reencoded
from vbench.video.decode import VideoFile
from vbench.video.source import StillFrame, VideoInfo

LONG = "--mode", "long_custom_input"
SLICED = *LONG, "--profile", "strict"


@given(st.integers(1, 500), st.integers(1, 60))
def test_clips_are_equally_long_and_cover_the_video(frames, length):
    spans = cut(frames, length)
    assert {stop - start for start, stop in spans} == {min(frames, length)}
    assert {index for span in spans for index in range(*span)} == set(range(frames))
    assert len(spans) == -(-frames // length)


def test_a_prompt_gets_the_longest_clips_of_all_its_dimensions():
    prompts = [
        Prompt("bund", ("appearance_style",)),
        Prompt("bund", ("overall_consistency",)),
        Prompt("alley", ("scene",)),
    ]
    assert seconds_by_prompt(prompts, read_clip_lengths("clip_length_mix.yaml")) == {"bund": 10, "alley": 2}


def test_the_score_is_the_mean_over_clips_and_the_folder_is_left_alone(flicker, tmp_path):
    write(tmp_path / "videos/a_b-0.mov", steps(10, 4) + steps(20, 4) + steps(30, 4), fps=2)
    write(tmp_path / "videos/c-0.mp4", steps(60, 3), fps=2)
    call = flicker("videos", *SLICED, "--dev_flag")
    score, clips, videos = call.results["temporal_flickering"]
    assert score == steady(30)
    assert [row["video_path"].split("split_clip/")[1] for row in clips] == [
        *(f"a_b-0/a_b-0_00{n}.mp4" for n in range(3)),
        "c-0/c-0_full.mp4",
    ]
    assert [row["video_results"] for row in videos] == [steady(20), steady(60)]
    assert len(list(tmp_path.joinpath("videos").iterdir())) == 2
    assert "long protocol" in call.out
    write(tmp_path / "videos/c-0.mp4", steps(20, 3), fps=2)
    assert flicker("videos", *SLICED).score() == steady(20)


def test_an_odd_size_is_reencoded_and_two_runs_agree(flicker, tmp_path):
    write(tmp_path / "videos/a.mp4", drawn(count=20, size=(61, 83)), fps=4)
    first, second = (flicker("videos", *LONG, "--output_path", folder) for folder in "ab")
    assert first.results == second.results
    sliced = flicker("videos", *SLICED).score()
    assert first.score() != sliced
    assert first.score() == pytest.approx(sliced, abs=2e-3)


def test_reencoding_in_memory_gives_the_pixels_of_an_mp4_file(tmp_path):
    frames = drawn(count=16, size=(480, 832), jitter=1)
    options = {"b": "1024000", "threads": "2", "x264-params": "cpu-independent=1"}
    on_disk = frames_of(write(tmp_path / "a.mp4", frames, 16, "libx264", "yuv420p", options))
    for first_only, count in ((False, 16), (True, 1)):
        assert np.array_equal(
            [each.pixels() for each in reencoded(map(StillFrame, frames), 16, first_only)], on_disk[:count]
        )


@pytest.fixture
def decoded(monkeypatch):
    """Counts the frames decoded from files, apart from those of the report's thumbnails."""
    count, frames = [], VideoFile.frames
    monkeypatch.setattr(report, "thumbnail", lambda _: None)
    monkeypatch.setattr(VideoFile, "frames", lambda self: (count.append(1) or frame for frame in frames(self)))
    return count


@given(st.integers(1, 60), st.integers(1, 12), st.booleans(), st.data())
def test_a_reader_gives_any_clips_and_decodes_once_for_those_in_order(frames, length, huge, data):
    side, spans, reader, starts = 16_384 if huge else 16, cut(frames, length), Reader(), []
    video = Stream(VideoInfo(side, side, frames, 8), lambda: starts.append(1) or iter(range(frames)))
    assert [list(reader.take("a", video, span)) for span in spans] == [list(range(*span)) for span in spans]
    too_much_to_keep = huge and frames > length and -frames % length > 1
    assert len(starts) == 1 + too_much_to_keep
    for span in data.draw(st.lists(st.sampled_from(spans))):
        assert list(reader.take("a", video, span)) == list(range(*span))


@pytest.mark.parametrize(("lanes", "videos", "most"), [(1, 1, 1), (4, 1, 4), (4, 12, 1.7)])
def test_lanes_decode_little_twice(lanes, videos, most, decoded, flicker, tmp_path, monkeypatch):
    monkeypatch.setattr(Scorers, "lanes", lambda self, _: self.all * lanes)
    for index in range(videos):
        write(tmp_path / f"videos/{index}.mp4", steps(count=61, size=(48, 48 + 2 * index)), fps=2)
    assert flicker("videos", *SLICED).score() == steady()
    assert 1 <= len(decoded) / (61 * videos) <= most


@pytest.mark.parametrize("flags", [LONG, SLICED])
def test_many_scenes_cost_no_more_decodes_than_one(flags, decoded, flicker, tmp_path, monkeypatch):
    monkeypatch.setattr(Scorers, "lanes", lambda self, _: self.all)
    colours = [(200, 30, 30), (20, 40, 120)] * 4
    path = write(tmp_path / "a.mp4", [np.full((48, 64, 3), colour, np.uint8) for colour in colours for _ in range(20)])
    assert len(flicker(path, *flags, "--use_semantic_splitting").results["temporal_flickering"][1]) == 16
    assert len(decoded) == 2 * 160  # once to count the frames, and once for the clips


@pytest.mark.parametrize("filtered", [[], ["--static_filter_flag"]])
@pytest.mark.parametrize("listed", [3, 16, 19, 21, 60])
def test_a_file_that_lists_a_wrong_number_of_frames_is_cut_by_the_right_one(
    listed, filtered, flicker, tmp_path, monkeypatch
):
    path = write(tmp_path / "a.mp4", still(1) + still(2) + still(3, 4), fps=4)
    flags = *LONG, "--profile", "lite", *filtered
    right, probe = flicker(path, *flags, "--output_path", "right").results, VideoFile.probe
    assert len(right["temporal_flickering"][1]) == 3
    monkeypatch.setattr(VideoFile, "probe", lambda self: replace(probe(self), frames=listed))
    for _ in ("scored", "from the journal"):
        assert flicker(path, *flags).results == right


@pytest.mark.parametrize("flags", [LONG, SLICED, (*LONG, "--profile", "lite", "--static_filter_flag")])
def test_damage_late_in_a_video_fails_all_of_it(flags, decoded, flicker, tmp_path, monkeypatch):
    monkeypatch.setattr(Scorers, "lanes", lambda self, _: self.all)
    noise = list(np.random.default_rng(0).integers(0, 256, (80, 48, 64, 3), np.uint8))
    data = bytearray(write(tmp_path / "a.mp4", noise, fps=2).read_bytes())
    data[len(data) * 6 // 10 : len(data) * 7 // 10] = bytes(len(data) * 7 // 10 - len(data) * 6 // 10)
    tmp_path.joinpath("a.mp4").write_bytes(data)
    call = flicker("a.mp4", *flags)
    assert (call.code, call.results) == (1, {})
    assert "damaged" in call.out
    assert [record.status for record in load_run("results").records] == ["failed"]
    assert len(decoded) < 2 * 80


def test_clip_lengths_from_a_file(flicker, tmp_path):
    write(tmp_path / "videos/a-0.mp4", steps(count=12), fps=4)
    tmp_path.joinpath("mine.yaml").write_text("temporal_flickering: 1.5\n")
    flags = (
        "--mode",
        "long_vbench_standard",
        "--full_json_dir",
        write_suite(tmp_path / "s.json", "a"),
        "--num_of_samples_per_prompt",
        1,
    )
    for config, clips in {"clip_length_0.5.yaml": 6, "clip_length_1.0.yaml": 3, "mine.yaml": 2}.items():
        assert len(flicker("videos", *flags, "--clip_length_config", config).results["temporal_flickering"][1]) == clips
    assert "clip_length_mix.yaml" in flicker("videos", *flags, "--clip_length_config", "absent.yaml").refusal()


def test_no_clip_crosses_a_change_of_scene(flicker, tmp_path):
    scenes = [np.full((48, 64, 3), colour, np.uint8) for colour in ((200, 30, 30), (20, 40, 120)) for _ in range(20)]
    path = write(tmp_path / "a.mp4", scenes)
    assert flicker(path, *SLICED).score() < 1
    assert flicker(path, *SLICED, "--use_semantic_splitting").score() == 1
    assert flicker(path, *LONG, "--use_semantic_splitting").score() == pytest.approx(1, abs=1e-4)


def test_finding_scenes_does_not_turn_ffmpegs_log_on(capfd, tmp_path):
    find_scenes(write(tmp_path / "a.mp4"), 6)
    assert len(list(reencoded(VideoFile(tmp_path / "a.mp4").frames(), 8))) == 6
    assert capfd.readouterr().err == ""


def test_lite_fuses_with_its_own_model_unmapped(vbench, tmp_path):
    write(tmp_path / "videos/a.mp4", drawn(count=6, drift=1), fps=1)
    write(tmp_path / "videos/b.mp4", drawn(count=2), fps=1)
    *several, single = vbench(
        "evaluate", "--videos_path", "videos", *LONG, "--profile", "lite", "--dimension", "subject_consistency"
    ).results["subject_consistency"][1]
    for row in several:
        assert 0 < row["clip2clip_score"] == row["mapped_clip2clip_score"] < row["inclip_score"]
        assert row["video_results"] == (row["inclip_score"] + row["clip2clip_score"]) / 2
    assert single["video_results"] == single["inclip_score"]


def still(step, count=8):
    """A static video whose flickering is `steady(step)`."""
    frame = drawn("a still star", 1, (64, 64))[0] // 2
    return [frame + np.uint8(step * (index % 2)) for index in range(count)]


def test_the_static_filter_keeps_the_first_five_by_name_in_both_commands(vbench, flicker, tmp_path):
    require(table.OFFICIAL_SUITE)
    prompt = "In a still frame, a stop sign"
    for index in range(12):
        write(
            tmp_path / f"videos/{prompt}-{index}.mp4", drawn(size=(64, 64)) if index in (1, 2) else still(1 + index % 2)
        )
    kept = [f"videos/{prompt}-{index}.mp4" for index in (0, 10, 11, 3, 4)]
    assert vbench("static_filter", "--videos_path", "videos", "--profile", "lite").code == 0
    listing = json.loads(tmp_path.joinpath("filter_results/filtered_static_video.json").read_text())
    assert (len(listing), listing[prompt]) == (75, {"static_count": 5, "static_path": kept})
    assert (
        tmp_path.joinpath(f"filter_results/filtered_videos/{prompt}-2.mp4").read_bytes()
        == tmp_path.joinpath(kept[2]).read_bytes()
    )
    call = flicker("videos", "--mode", "vbench_standard", "--static_filter_flag", "--profile", "lite")
    assert [row["video_path"] for row in call.results["temporal_flickering"][1]] == kept
    assert call.score() == flicker("filter_results/filtered_videos").score() == steady(1.4)


def test_the_static_filters_other_scopes_leave_no_stale_copy(vbench, tmp_path):
    for name in ("a-0", "a-1", "b-0"):
        write(tmp_path / f"videos/{name}.mp4", still(1))
    tmp_path.joinpath("scope.json").write_text('["some/where/b-3.mp4"]')
    for scope, copies in {"all": ["a-0", "a-1", "b-0"], "scope.json": ["b-0"]}.items():
        assert (
            vbench("static_filter", "--videos_path", "videos", "--profile", "lite", "--filter_scope", scope).code == 0
        )
        assert sorted(path.stem for path in tmp_path.glob("filter_results/filtered_videos/*.mp4")) == copies


def test_the_long_static_filter_keeps_five_clips_and_averages_by_video(flicker, tmp_path):
    for index, step in enumerate((1, 2, 3)):
        write(tmp_path / f"videos/a-{index}.mp4", still(step, 32), fps=4)
    suite = write_suite(tmp_path / "suite.json", "a")
    call = flicker(
        "videos",
        "--mode",
        "long_vbench_standard",
        "--full_json_dir",
        suite,
        "--static_filter_flag",
        "--profile",
        "lite",
    )
    assert call.score() == steady(1.5)
    assert [record.index for record in load_run("results").records] == [0, 0, 0, 0, 1]
