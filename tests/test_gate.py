"""The verdict: its error rates, its refusals, and its files."""

import csv
import json
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.gate_rates import SCENARIOS, rates, read_noise
from tests.support import make_run, shared, write
from vbench.results import output, statistics
from vbench.results.comparable import NotComparableError
from vbench.results.gate import Outcome, compare_runs
from vbench.results.gate_options import GateOptions, Margins
from vbench.results.reading import load_run

NOISE = np.random.default_rng(0).normal(size=(4, 40))


def noisy(mean, spread=0.01, row=0, prompts=40):
    return (mean + spread * NOISE[row, :prompts]).tolist()


def outcome(before, after, *margins, dimensions=None):
    return compare_runs(make_run(before), make_run(after), GateOptions(Margins.parse(margins), dimensions)).outcome


@given(st.integers(0, 2**32), st.integers(3, 30), st.integers(1, 5))
def test_one_dimension_is_the_paired_t_test_on_the_prompts_means(seed, prompts, samples):
    before, after = np.random.default_rng(seed).random((2, prompts, samples))
    verdict = compare_runs(make_run({"color": before.tolist()}), make_run({"color": after.tolist()}), GateOptions())
    expected = stats.ttest_rel(100 * after.mean(axis=1), 100 * before.mean(axis=1))
    for change in verdict.comparisons:
        assert change.difference.compute_bounds() == pytest.approx(np.clip(expected.confidence_interval(), -100, 100))
        assert change.difference.p_below_zero == pytest.approx(stats.t.cdf(expected.statistic, prompts - 1))


def test_holm_stops_at_the_first_that_fails():
    assert statistics.select_significant_holm({"a": 0.01, "b": 0.03, "c": 0.04}, 0.05) == {"a"}
    assert statistics.select_significant_holm({"a": 0.01, "b": 0.02, "c": 0.04}, 0.05) == {"a", "b", "c"}


def test_the_three_outcomes_and_the_margins():
    base = {"imaging_quality": noisy(0.6), "aesthetic_quality": noisy(0.6, row=1)}
    assert outcome(base, base) is Outcome.PASSED
    assert outcome(base, base | {"imaging_quality": noisy(0.595)}) is Outcome.PASSED
    hidden = {"imaging_quality": noisy(0.55, row=2), "aesthetic_quality": noisy(0.66, row=3)}
    assert outcome(base, hidden) is Outcome.REGRESSED
    assert outcome(base, hidden, "imaging_quality=6") is outcome(base, hidden, "6") is Outcome.PASSED
    few = {"color": noisy(0.6, prompts=9)}
    assert outcome(few, few) is outcome(few, {"color": noisy(0.1, prompts=9)}) is Outcome.INCONCLUSIVE


def test_an_inconclusive_verdict_says_how_many_prompts_would_settle_it():
    def verdict(repeats):
        swings = [0.5, 0.5] * 10 * repeats, [0.6, 0.4] * 10 * repeats
        return compare_runs(*(make_run({"color": values}) for values in swings), GateOptions())

    more = int(verdict(1).reason.split("About ")[1].split()[0])
    assert verdict(1 + more // 20).outcome is Outcome.PASSED
    assert verdict(more // 30).outcome is Outcome.INCONCLUSIVE


def test_a_frozen_candidate_is_caught_though_only_consistency_is_asked_for():
    before = {"subject_consistency": noisy(0.9), "dynamic_degree": [1.0] * 40}
    after = {"subject_consistency": noisy(0.97), "dynamic_degree": [0.0] * 40}
    assert outcome(before, after, dimensions=["subject_consistency"]) is Outcome.REGRESSED


def test_differences_are_named():
    values = {"scene": [[0.5, 0.5]] * 12, "color": [[0.5, 0.5]] * 12}
    base = make_run(values)
    failed = [replace(base.records[0], value=None, status="failed"), *base.records[1:]]
    cases = {
        "profile": make_run(values, profile="strict"),
        "protocol": make_run(values, protocol="long"),
        "metric weights": make_run(values, weights="b"),
        "prompts for scene differ": make_run(values | {"scene": [[0.5, 0.5]] * 13}),
        "lacks 12 of the baseline's videos": make_run(values | {"scene": [0.5] * 12}),
        "failed 1 of the baseline's videos": replace(base, records=failed),
        "candidate has no color": make_run({"scene": values["scene"]}),
    }
    for message, candidate in cases.items():
        with pytest.raises(NotComparableError, match=message):
            compare_runs(base, candidate, GateOptions())
    omitting = make_run(values | {"color": [[None, None], *[[0.5, 0.5]] * 11]})
    assert compare_runs(base, omitting, GateOptions()).outcome is Outcome.PASSED
    assert compare_runs(replace(base, records=failed), base, GateOptions()).outcome is Outcome.PASSED


def test_the_static_filter_may_keep_other_videos_in_each_run():
    def filtered(samples):
        run = make_run({"temporal_flickering": [[0.9] * samples] * 12})
        return replace(
            run, methods={name: replace(each, options={"static_filter": "a"}) for name, each in run.methods.items()}
        )

    assert compare_runs(filtered(3), filtered(2), GateOptions()).outcome is Outcome.PASSED
    with pytest.raises(NotComparableError, match="static_filter"):
        compare_runs(make_run({"temporal_flickering": [0.9] * 12}), filtered(1), GateOptions())


def test_a_candidate_that_fails_a_video_keeps_its_results_but_gets_no_verdict(flicker, tmp_path):
    write(tmp_path / "videos/a.mp4")
    broken = write(tmp_path / "videos/b.mp4")
    assert flicker("videos", "--output_path", "baseline").code == 0
    broken.write_bytes(b"")
    call = flicker("videos", "--baseline", "baseline")
    assert "failed 1 of the baseline's videos" in call.refusal()
    assert len(call.results["temporal_flickering"][1]) == 1


@pytest.mark.large
@pytest.mark.parametrize("early", [False, True])
def test_error_rates_on_real_noise(early):
    noise = read_noise(shared("results/paired_runs.csv"))
    found = {name: rates(noise, scenario, early, trials=200) for name, scenario in SCENARIOS.items()}
    for name, rate in found.items():
        if name.startswith("Equal"):
            assert rate.regressed <= 0.05
            assert rate.passed >= 0.8
        else:
            assert rate.regressed >= 0.95
    assert not early or found["All dimensions 5 points worse"].most_prompts <= 0.25


def shapes(vbench, *flags, **defects):
    arguments = json.dumps({"frames": 8, "width": 96, "height": 96, **defects})
    return vbench("evaluate", "--samples_per_prompt", 1, "--generator_args", arguments, *flags)


@pytest.mark.parametrize(
    ("defect", "dimension"),
    [
        ("flicker", "temporal_flickering"),
        pytest.param("drift", "subject_consistency", marks=pytest.mark.large),
        ("jitter", "motion_smoothness"),
        ("freeze", "dynamic_degree"),
    ],
)
def test_each_defect_of_shapes_is_caught_in_its_own_dimension(vbench, defect, dimension):
    assert shapes(vbench, "--dimension", dimension, "--output_path", "clean").code == 0
    assert vbench("gate", "--baseline", "clean", "--candidate", "clean").code == 0
    call = shapes(vbench, "--dimension", dimension, "--baseline", "clean", "--junit", "gate.xml", **{defect: 0.9})
    assert call.code == 1
    assert ElementTree.parse("gate.xml").find(f".//testcase[@name='{dimension}']/failure") is not None


def test_stopping_early_spares_most_of_the_generation(vbench, tmp_path):
    tmp_path.joinpath("prompts.txt").write_text("".join(f"still star {number}\n" for number in range(48)))
    flags = "--prompt_file", "prompts.txt", "--dimension", "temporal_flickering"
    assert shapes(vbench, *flags, "--output_path", "clean").code == 0
    gating = *flags, "--baseline", "clean", "--stop_early"
    assert shapes(vbench, *gating, "--output_path", "same").code == 0
    assert load_run("same").scores == load_run("clean").scores
    assert shapes(vbench, *gating, flicker=0.1).code == 1
    assert len(list(tmp_path.glob("results/videos/*.mp4"))) == 10
    assert load_run("results").coverage == pytest.approx(100 * 10 / 48)
    assert (
        "prompts for temporal_flickering differ"
        in shapes(vbench, *gating, "--limit", 20, "--output_path", "other", "--markdown", "gate.md").refusal()
    )
    assert len(list(tmp_path.glob("other/videos/*.mp4"))) <= 1
    assert "No verdict" in tmp_path.joinpath("gate.md").read_text()


MARKUP = '=1+1 <img src=x onerror="document.title=1"></script> | *[a](b)* @you \x1b[31m'


@pytest.fixture
def marked_up(vbench, tmp_path):
    """A gate in which a name and the prompts are markup."""
    video = str(write(tmp_path / "a.mp4"))
    for name, mean in (("base", 0.6), (MARKUP, 0.4)):
        run = make_run({dimension: noisy(mean) for dimension in ("scene", "color", "object_class")}, name)
        records = [replace(record, prompt=MARKUP + record.prompt, video=video) for record in run.records]
        output.save(tmp_path, replace(run, records=records), [], named=True)
    files = "--junit", "gate.xml", "--markdown", "gate.md", "--report", "gate.html"
    call = vbench("gate", "--baseline", ".::base", "--candidate", f".::{MARKUP}", *files)
    assert call.code == 1
    assert (
        vbench("leaderboard", ".", "--output", "ranks.csv", "--output", "ranks.md", "--output", "ranks.html").code == 0
    )
    return call


def test_markup_stays_text_in_csv_xml_markdown_and_the_terminal(marked_up, tmp_path):
    from markdown_it import MarkdownIt

    text = MARKUP.replace("\x1b", " ")
    assert text in marked_up.out
    for name in ("leaderboard.csv", "ranks.csv"):
        assert [row[0] for row in csv.reader(tmp_path.joinpath(name).read_text().splitlines())][-1] == f"'{MARKUP}"
    assert ElementTree.parse("gate.xml").find("testsuite").get("name").startswith(text)
    for name in ("gate.md", "ranks.md"):
        page = ElementTree.fromstring(
            f"<p>{MarkdownIt().enable('table').render(tmp_path.joinpath(name).read_text())}</p>"
        )
        assert any(cell.text and cell.text.startswith(text) for cell in page.iter("td"))
        assert {element.tag for element in page.iter()} <= {"p", "h3", "table", "thead", "tbody", "tr", "th", "td"}


def test_the_pages_work_offline_in_a_browser_and_markup_stays_text(marked_up, tmp_path):
    from playwright.sync_api import sync_playwright

    if not (browser := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH, or named in CHROMIUM")
    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        for name in ("ranks.html", "gate.html"):
            page.goto(tmp_path.joinpath(name).as_uri())
            assert MARKUP.split(" \x1b")[0] in page.inner_text("body")
            assert page.locator("img[src='x']").count() == 0
        page.wait_for_selector("#radar .scatterlayer path")
        assert page.locator("#radar .scatterlayer .trace").count() == 2
        assert page.locator(".histogram .barlayer .trace").count() == 6
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 18
    assert problems == []
