"""Tables, intervals and verdicts say what their numbers are, and compare only what can be compared."""

import json
import re
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest

from tests.support import make_run, read_csv, write, write_suite, write_vbench_results
from vbench.names import DIMENSIONS
from vbench.results import output
from vbench.results.reading import load_run, load_runs

NOISE = np.random.default_rng(0).normal(size=(6, 24))


def save_runs(tmp_path, *runs):
    for run in runs:
        output.save(tmp_path, run, [], named=True)


def rank_runs(vbench, tmp_path, *runs):
    save_runs(tmp_path, *runs)
    call = vbench("leaderboard", ".", "--output", "ranks.csv")
    assert call.code == 0, call.err
    return {row["Model Name"]: row for row in read_csv("ranks.csv")}, call.out


def drop_videos(run, count, status="missing"):
    gaps = [replace(record, value=None, status=status, reason="not found") for record in run.records[:count]]
    return replace(run, records=gaps + run.records[count:])


def replace_options(run, **options):
    return replace(run, methods={name: replace(method, options=options) for name, method in run.methods.items()})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda run: drop_videos(run, 20), "odd lacks 20 of first's videos"),
        (lambda run: replace_options(run, imaging_mode="shorter"), "imaging_mode for imaging_quality is None in first"),
        (lambda run: replace(run, records=run.records[1:]), "only first has 'prompt 0'"),
    ],
    ids=["coverage", "options", "prompts"],
)
def test_runs_that_the_gate_refuses_are_ranked_apart_with_the_reason(vbench, tmp_path, change, reason):
    means = {"first": 0.6, "second": 0.5, "odd": 0.9}
    first, second, odd = (
        make_run({"imaging_quality": (mean + NOISE[0] / 100).tolist()}, name, suite="official")
        for name, mean in means.items()
    )
    rows, text = rank_runs(vbench, tmp_path, first, second, change(odd))
    assert {name: row["Rank"] for name, row in rows.items()} == {"first": "1", "second": "2", "odd": "1"}
    assert reason in text
    assert vbench("gate", "--baseline", ".::first", "--candidate", ".::odd").code == 2


def test_rank_range_agrees_with_each_pair_of_runs(vbench, tmp_path):
    steady_runs = [make_run({"imaging_quality": [0.6 - index / 500] * 24}, f"steady {index}") for index in range(4)]
    noisy = make_run({"imaging_quality": (0.59 + (NOISE[0] - NOISE[0].mean()) / 10).tolist()}, "noisy")
    rows, _ = rank_runs(vbench, tmp_path, *steady_runs, noisy, make_run({"imaging_quality": [0.1] * 24}, "poor"))
    assert [row["Rank Range"] for row in rows.values()] == ["1 to 2", "2 to 3", "3 to 4", "4 to 5", "1 to 5", "6"]
    assert rows["noisy"]["Rank"] == rows["steady 0"]["Rank"] == "1"


def test_published_rows_are_marked_and_stand_only_beside_complete_runs(vbench, tmp_path):
    run = make_run({"scene": [0.5] * 24}, "complete", suite="official")
    save_runs(tmp_path, run, drop_videos(replace(run, name="partial"), 20))
    tmp_path.joinpath("paper.csv").write_text("model,scene\nSOTA,60\n")
    assert vbench("leaderboard", ".", "paper.csv", "--output", "ranks.csv").code == 0
    assert [(row["Model Name"], row["Source"], row["Table"]) for row in read_csv("ranks.csv")] == [
        ("SOTA", "published", "1"),
        ("complete", "measured", "1"),
        ("partial", "measured", "2"),
    ]


def test_incomplete_row_of_our_own_leaderboard_file_is_ranked_apart(vbench, tmp_path):
    run = make_run({"scene": [0.5] * 24}, "complete")
    save_runs(tmp_path, run, drop_videos(replace(run, name="partial"), 20))
    assert vbench("leaderboard", "leaderboard.csv", "--output", "ranks.csv").code == 0
    assert [row["Table"] for row in read_csv("ranks.csv")] == ["1", "2"]


@pytest.mark.parametrize(("yes_count", "expected_low"), [(12, 100 * 0.025 ** (1 / 12)), (11, 73.3251)])
def test_interval_of_a_rate_has_width_and_ends_at_100(vbench, tmp_path, yes_count, expected_low):
    run = make_run({"dynamic_degree": [1.0] * yes_count + [0.0] * (12 - yes_count)})
    rows, _ = rank_runs(vbench, tmp_path, run)
    assert (float(rows["run"]["95% Low"]), float(rows["run"]["95% High"])) == pytest.approx(
        (expected_low, 100), abs=1e-4
    )
    assert vbench("gate", "--baseline", ".", "--candidate", ".", "--report", "gate.html").code == 0
    assert f"{expected_low:.2f} to 100.00" in tmp_path.joinpath("gate.html").read_text()


def gate_runs(vbench, tmp_path, baseline, candidate, *flags):
    save_runs(tmp_path, replace(baseline, name="old"), replace(candidate, name="new"))
    return vbench("gate", "--baseline", ".::old", "--candidate", ".::new", *flags)


def test_gate_prints_the_bound_that_it_decides_on(vbench, tmp_path):
    runs = (make_run({"imaging_quality": (0.6 + NOISE[row] / 200).tolist(), "scene": [1.0] * 24}) for row in (0, 1))
    call = gate_runs(vbench, tmp_path, *runs)
    assert call.code == 0
    assert "Normalised points" in call.out
    bound = re.search(r"95% bound, (\S+),", call.out)[1]
    assert next(line for line in call.out.splitlines() if line.startswith("Weighted mean")).split()[5] == bound
    assert f"scene {100 / 0.8222 * (1 - 0.05 ** (1 / 24)):.2f}" in call.out


def test_mean_of_15_dimensions_is_not_called_total(vbench, tmp_path):
    run = make_run({name: [0.5] * 12 for name in DIMENSIONS})
    assert "\nTotal " in gate_runs(vbench, tmp_path, run, run).out
    call = gate_runs(vbench, tmp_path, run, run, "--dimension", *set(DIMENSIONS) - {"dynamic_degree"})
    assert "\nWeighted mean " in call.out
    assert "Total" not in call.out


def test_summary_labels_raw_scores(flicker, tmp_path):
    assert "Raw score" in flicker(write(tmp_path / "a.mp4")).out


def test_gate_names_the_baselines_gaps_and_other_sampler_settings(vbench, tmp_path):
    run = make_run({"scene": [0.5] * 24})
    baseline = replace(drop_videos(run, 3), generation={"sampler": {"num_inference_steps": 50}})
    call = gate_runs(vbench, tmp_path, baseline, replace(run, generation={"sampler": {"num_inference_steps": 4}}))
    assert "The baseline lacks or failed 3 of its videos" in call.out
    assert "num_inference_steps is 50 in the baseline and 4 in the candidate" in call.out


def test_advice_counts_the_prompts_that_would_show_a_dimensions_regression(vbench, tmp_path):
    def gate_repeats(repeats):
        before = {"imaging_quality": [0.6] * 12 * repeats, "dynamic_degree": [1.0] * 12 * repeats}
        after = {"imaging_quality": [0.711] * 12 * repeats, "dynamic_degree": ([1.0] * 9 + [0.0] * 3) * repeats}
        return gate_runs(vbench, tmp_path, make_run(before), make_run(after))

    advice = re.search(r"About (\d+) more prompts, in both the baseline and the candidate", gate_repeats(1).out)
    assert 0 < int(advice[1]) <= 12
    assert gate_repeats(2).code == 1


def test_gate_repeats_the_verdict_of_a_run_that_stopped_early(vbench, tmp_path):
    suite = write_suite(tmp_path / "suite.json", [f"a still star {number}" for number in range(14)])

    def evaluate(flicker, *flags):
        arguments = json.dumps({"frames": 2, "width": 32, "height": 32, "flicker": flicker})
        common = "--generator", "shapes", "--full_json_dir", suite, "--samples_per_prompt", 1
        return vbench("evaluate", *common, "--generator_args", arguments, *flags)

    assert evaluate(0, "--output_path", "baseline").code == 0
    stopped = evaluate(0.01, "--baseline", "baseline", "--stop_early", "--margin", 0.1)
    repeated = vbench("gate", "--baseline", "baseline", "--candidate", "results")
    assert (stopped.code, repeated.code) == (1, 1)
    assert stopped.out.endswith(repeated.out)
    assert "lacks 4" in vbench("gate", "--baseline", "baseline", "--candidate", "results", "--margin", 50).refusal()


def test_report_shows_coverage_and_a_dimension_whose_videos_all_failed(vbench, tmp_path):
    write(tmp_path / "videos/a.mp4", [np.zeros((8, 8, 3), np.uint8)] * 4)  # too small for optical flow
    flags = "--mode", "custom_input", "--profile", "lite", "--dimension", "temporal_flickering", "motion_smoothness"
    assert vbench("evaluate", "--videos_path", "videos", *flags).code == 1
    page = tmp_path.joinpath("results/report.html").read_text()
    assert "<td>motion smoothness</td><td>not scored</td>" in page
    assert "coverage: 50.00%" in page


def test_header_records_library_versions_and_the_records_file_is_a_run(vbench, flicker, tmp_path):
    flicker(write(tmp_path / "a.mp4"))
    (path,) = tmp_path.glob("results/records/run-*.jsonl")
    libraries = json.loads(path.read_text().splitlines()[0])["run"]["libraries"]
    assert libraries.items() >= {name: metadata.version(name) for name in ("av", "numpy", "torch")}.items()
    assert load_run(str(path)).records == load_run("results").records == load_run("results/records").records


@pytest.mark.parametrize(
    "names",
    [["alpha/results_2030-01-01", "beta/results_2030-01-02"], ["alpha", "beta"]],
    ids=["subdirectories", "files"],
)
def test_results_of_several_models_in_one_directory_are_several_runs(tmp_path, names):
    for name, score in zip(names, (0.9, 0.7), strict=True):
        write_vbench_results((tmp_path / name).parent, {"scene": [score]}, (tmp_path / name).name)
    assert {run.name: run.scores["scene"] for run in load_runs(str(tmp_path))} == {"alpha": 0.9, "beta": 0.7}


def test_dated_results_are_split_by_their_video_directories(tmp_path):
    for day, (videos, score) in enumerate([("alpha", 0.1), ("beta", 0.7), ("alpha", 0.9)], 1):
        write_vbench_results(tmp_path, {"scene": [score]}, f"results_2030-01-0{day}", videos)
    alpha, beta = load_runs(str(tmp_path))
    assert (alpha.name, alpha.scores, beta.name, beta.scores) == ("alpha", {"scene": 0.9}, "beta", {"scene": 0.7})
    assert "a later file replaces scene of results_2030-01-01" in alpha.notes[0]


def test_results_in_a_subdirectory_for_each_dimension_are_one_run(tmp_path):
    for dimension in ("scene", "color"):
        write_vbench_results(tmp_path / dimension, {dimension: [0.5]}, videos=f"{dimension} videos")
    assert load_run(str(tmp_path)).scores == {"scene": 0.5, "color": 0.5}


@pytest.mark.parametrize("scores", [{"scene": "0.9125", "color": 0.5}, {"Scene": 91.25, "color": 50, "total": 1}])
def test_summary_with_totals_only_is_a_row_but_no_baseline(vbench, tmp_path, scores):
    tmp_path.joinpath("summary.json").write_text(json.dumps(scores))
    (run,) = load_runs("summary.json")
    assert (run.name, run.scores) == ("summary", pytest.approx({"scene": 0.9125, "color": 0.5}))
    assert "totals only" in vbench("gate", "--baseline", "summary.json", "--candidate", "summary.json").refusal()
