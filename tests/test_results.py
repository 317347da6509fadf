"""The output folder, resuming, and reading results back."""

import errno
import json
import os
import random
import shutil
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, journal_keys, make_run, read_csv, shared, steady, steps, write
from vbench.names import DIMENSIONS
from vbench.results import output
from vbench.results.published import read_published
from vbench.results.reading import load_run
from vbench.results.records import Measurement, weighted_mean
from vbench.results.totals import totals
from vbench.scorer import Scorer


@pytest.fixture
def scored(monkeypatch):
    """The videos that are really scored, and not found in the journal."""
    videos, score = [], Scorer.score

    def record_and_score(self, video, questions, *rest):
        if any(question.dimension.name in DIMENSIONS for question in questions):
            videos.append(video.path.name)
        return score(self, video, questions, *rest)

    monkeypatch.setattr(Scorer, "score", record_and_score)
    return videos


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 500)), min_size=1), st.randoms())
def test_a_score_does_not_depend_on_the_order_of_its_records(pairs, chance):
    records = [Measurement(*pair) for pair in pairs]
    assert weighted_mean(records) == weighted_mean(chance.sample(records, len(records)))


def test_the_files_have_vbenchs_shapes(flicker, tmp_path):
    write(tmp_path / "my model/a cat-0.mp4")
    assert flicker("my model").results == {
        "temporal_flickering": [steady(), [{"video_path": "my model/a cat-0.mp4", "video_results": steady()}]]
    }
    results, info = sorted(tmp_path.glob("results/**/*.json"))
    assert ":" not in results.name
    assert json.loads(info.read_text()) == [
        {"prompt_en": "a cat", "dimension": ["temporal_flickering"], "video_list": ["my model/a cat-0.mp4"]}
    ]
    (row,) = read_csv("results/leaderboard.csv")
    assert list(row) == list(output.COLUMNS) == list(read_csv(ROOT / "results/example_leaderboard.csv")[0])
    filled = {
        "Model Name": "my model",
        "temporal flickering": "96.0784",
        "Profile": "official",
        "Protocol": "short",
        "Videos": "1",
        "Coverage": "100.0",
    }
    assert {column: cell for column, cell in row.items() if cell} == filled


def test_records_follow_content_and_not_names(flicker, tmp_path, scored):
    write(tmp_path / "videos/a.mp4", steps(10))
    write(tmp_path / "videos/b.mp4", steps(20))
    assert flicker("videos").score() == steady(15)
    tmp_path.joinpath("videos/a.mp4").rename(tmp_path / "videos/c.mp4")
    write(tmp_path / "videos/b.mp4", steps(30))
    assert flicker("videos", "--profile", "strict").score() == steady(20)
    assert [*sorted(scored[:2]), *scored[2:]] == ["a.mp4", "b.mp4", "b.mp4"]  # the first two run side by side


def test_precision_is_part_of_a_records_key(vbench, tmp_path, scored):
    flags = (
        "--videos_path",
        write(tmp_path / "a.mp4"),
        "--mode",
        "custom_input",
        "--profile",
        "lite",
        "--dimension",
        "subject_consistency",
    )
    for precision in ("fp32", "fp32", "auto"):
        assert vbench("evaluate", *flags, "--precision", precision).code == 0
    assert len(scored) == 2


def test_a_torn_journal_line_costs_one_video(flicker, tmp_path, scored):
    for step in (10, 20, 30):
        write(tmp_path / f"videos/{step}.mp4", steps(step))
    first = flicker("videos")
    (journal,) = tmp_path.glob("results/records/journal/*")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert flicker("videos").results == first.results
    assert len(scored) == 4


@pytest.mark.parametrize("writes", range(8))
def test_a_disk_that_fills_at_any_write_leaves_a_folder_that_resumes(flicker, tmp_path, monkeypatch, writes):
    for step in (10, 20, 30):
        write(tmp_path / f"videos/{step}.mp4", steps(step))
    room = iter(range(writes))

    def filling(descriptor):
        if next(room, None) is None:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 9)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        assert "No space left" in flicker("videos").refusal()
    for file in tmp_path.glob("results/*.json"):
        json.loads(file.read_text())
    assert flicker("videos").score() == steady(20)
    assert len(journal_keys(tmp_path / "results")) == 3
    assert len(read_csv("results/leaderboard.csv")) == 1


def test_calls_add_up_to_one_row_but_other_videos_never_join_it(vbench, tmp_path):
    def call(folder, dimension):
        assert (
            vbench(
                "evaluate",
                "--videos_path",
                folder,
                "--mode",
                "custom_input",
                "--profile",
                "lite",
                "--dimension",
                dimension,
            ).code
            == 0
        )
        return {
            row["Model Name"]: (bool(row["temporal flickering"]), bool(row["motion smoothness"]))
            for row in read_csv("results/leaderboard.csv")
        }

    write(tmp_path / "a/videos/x.mp4")
    write(tmp_path / "b/videos/x.mp4", steps(20))
    call("a/videos", "temporal_flickering")
    assert call("a/videos", "motion_smoothness") == {"videos": (True, True)}
    assert call("b/videos", "motion_smoothness") == {"videos": (True, True), "videos (2)": (False, True)}
    write(tmp_path / "a/videos/x.mp4", steps(30))
    assert call("a/videos", "motion_smoothness")["videos"] == (False, True)


def test_sixteen_calls_make_the_totals(tmp_path):
    for count, dimension in enumerate(DIMENSIONS, 1):
        output.save(tmp_path, make_run({dimension: [0.5]}), [], named=True)
        (row,) = read_csv(tmp_path / "leaderboard.csv")
        assert [bool(row[f"{name} Score"]) for name in ("Total", "Quality", "Semantic")] == [
            count == 16,
            count >= 7,
            count == 16,
        ]


def test_the_totals_of_a_published_row():
    # CogVideoX-5B, as republished in the README of Saiyan-World/goku (dd61b15).
    raw = [
        96.23,
        96.52,
        98.66,
        96.92,
        70.97,
        61.98,
        62.90,
        85.23,
        62.11,
        99.40,
        82.81,
        66.35,
        53.20,
        24.91,
        25.38,
        27.59,
    ]
    found = totals({name: score / 100 for name, score in zip(DIMENSIONS, raw, strict=True)})
    assert [100 * total for total in found.values()] == pytest.approx([81.61, 82.75, 77.04], abs=0.01)


@pytest.mark.parametrize("name", ["leaderboard_rows.csv", "three_checkpoints.csv"])
def test_the_totals_of_every_published_row(name):
    path = shared(f"results/{name}")
    for run, row in zip(read_published(path), read_csv(path), strict=True):
        for column, total in totals(run.scores).items():
            assert 100 * total == pytest.approx(float(row[column]), abs=0.01), run.name
        assert len(totals(run.scores)) == 3


def test_stored_results_of_format_1_open_whole_and_resume(vbench, tmp_path, scored, flicker):
    shutil.copytree(ROOT / "tests/stored/format_1", tmp_path, dirs_exist_ok=True)
    run = load_run("results")
    assert (run.name, run.profile, run.scores) == ("videos", "official", {"temporal_flickering": steady(15)})
    assert [(r.prompt, r.index, r.status) for r in run.records] == [
        ("a", 0, "scored"),
        ("a", 1, "scored"),
        ("b", 0, "failed"),
    ]
    assert flicker("videos").results["temporal_flickering"][0] == steady(15)
    assert scored == []


def full_run(name, shift=0.0, seed=0, **kind):
    chance = random.Random(seed)
    return make_run(
        {
            dimension: [[0.5 + shift + chance.gauss(0, 0.02) for _ in range(5)] for _ in range(12)]
            for dimension in DIMENSIONS
        },
        name,
        **kind,
    )


def test_the_leaderboard_ranks_marks_ties_and_keeps_kinds_apart(vbench, tmp_path):
    official = {"suite": "official"}
    runs = [full_run("low", -0.1, **official), full_run("a", 0, 1, **official), full_run("b", 0, 2, **official)]
    runs += [
        full_run("lite", 0.2, profile="lite", **official),
        full_run("long", 0.2, protocol="long", **official),
        full_run("own", 0.2),
    ]
    for run in runs:
        output.save(tmp_path, run, [], named=True)
    tmp_path.joinpath("published.csv").write_text(f"Model;{';'.join(DIMENSIONS)}\nSOTA{';60,0%' * 16}\n")
    assert vbench("leaderboard", ".", "published.csv", "--output", "out.csv").code == 0
    rows = read_csv("out.csv")
    short = [
        (row["Model Name"], row["Rank"], row["Tie"])
        for row in rows
        if (row["Profile"], row["Protocol"], row["Suite"]) == ("official", "short", "official")
    ]
    assert sorted(short) == [("SOTA", "1", ""), ("a", "2", "tie"), ("b", "2", "tie"), ("low", "4", "")]
    assert [row["Rank"] for row in rows if row["Model Name"] in ("lite", "long", "own")] == ["1"] * 3
    (low,) = (row for row in rows if row["Model Name"] == "low")
    assert float(low["95% Low"]) < float(low["Total Score"]) < float(low["95% High"]) < float(low["95% Low"]) + 1


def test_vbenchs_own_files_and_zips_open(vbench, tmp_path):
    short, long = shared("results/short_eval_results.json"), shared("results/long_color_eval_results.json")
    with zipfile.ZipFile(tmp_path / "theirs.zip", "w") as archive:
        archive.write(short, f"inner/{short.name}")
    assert vbench("leaderboard", f"file={short}", "theirs.zip", f"clips={long}", "--output", "out.csv").code == 0
    rows = {row["Model Name"]: row for row in read_csv("out.csv")}
    assert rows["file"]["subject consistency"] == rows["theirs"]["subject consistency"] == "91.7465"
    assert (rows["clips"]["color"], rows["clips"]["Protocol"]) == ("73.9982", "long")


def test_a_lite_file_without_its_records_is_still_lite(flicker, tmp_path):
    call = flicker(write(tmp_path / "videos/a.mp4"), "--profile", "lite")
    assert load_run(shutil.copy(call.results_file, tmp_path)).profile == "lite"


@pytest.mark.parametrize(
    "content",
    ["", "{", "[]", '{"name": 1}', '{"scene": null}', '{"scene": [NaN, []]}', '{"scene": [0.5, [{"video_path": 3}]]}'],
)
def test_a_damaged_or_foreign_file_is_named(vbench, tmp_path, content):
    for name in ("x_eval_results.json", "x.zip", "x.csv", "x/records/run-1.jsonl"):
        tmp_path.joinpath(name).parent.mkdir(exist_ok=True, parents=True)
        tmp_path.joinpath(name).write_text(content)
        assert name in vbench("leaderboard", name.split("/")[0]).refusal()


def test_submit_packs_a_complete_official_run_and_refuses_any_other(vbench, tmp_path):
    good = full_run("good", suite="official")
    unverified = {name: replace(method, verified=False) for name, method in good.methods.items()}
    bad = {
        "profile is strict": replace(good, profile="strict"),
        "official suite": replace(good, suite="official, limit 3"),
        "not the published ones": replace(good, methods=unverified),
        "no score for scene": replace(good, methods={name: m for name, m in good.methods.items() if name != "scene"}),
        "missing or failed": replace(
            good, records=[replace(good.records[0], value=None, status="failed"), *good.records[1:]]
        ),
        "5 samples": replace(good, records=[record for record in good.records if record.index < 2]),
        "long_vbench_standard": replace(good, records=[replace(record, seconds=5.06) for record in good.records]),
    }
    for number, (message, run) in enumerate(bad.items()):
        tmp_path.joinpath(str(number)).mkdir()
        output.save(tmp_path / str(number), run, [], named=True)
        assert message in vbench("submit", number, "--output", "out.zip").refusal()
    assert not tmp_path.joinpath("out.zip").exists()
    output.save(tmp_path, good, [], named=True)
    assert vbench("submit", ".", "--output", "out.zip").code == 0
    assert load_run("out.zip").scores == good.scores
