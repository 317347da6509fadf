"""The HTML report of a run or a gate."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import PurePath
from typing import Any

from vbench.names import DIMENSIONS, title
from vbench.results import charts, statistics, summary, verdict_files
from vbench.results.gate import Verdict
from vbench.results.pages import render_page
from vbench.results.records import Record, Run, compute_coverage
from vbench.results.tables import Cell
from vbench.results.thumbnails import thumbnail
from vbench.results.totals import totals
from vbench.results.verdict_notes import list_verdict_notes

_WORST_VIDEOS = 3
_GAPS_LISTED = 1000


def report_page(run: Run, verdict: Verdict | None = None, comparability_error: str = "") -> str:
    """Return the page of one run, with its verdict or the reason that it has none."""
    gaps = [[r.video, title(r.dimension), r.status, r.reason] for r in run.records if r.status != "scored"]
    return render_page(
        "report.html",
        heading=verdict_files.format_heading(verdict) if verdict else run.name,
        run=run,
        totals=totals(run.scores),
        scores=_build_score_table(run),
        gate=verdict and _build_gate_section(verdict),
        comparability_error=comparability_error,
        notes=list(summary.notes(run)),
        gaps=(("Video", "Dimension", "Status", "Reason"), gaps[:_GAPS_LISTED]),
        details=_worst_videos(run, verdict.baseline if verdict else None),
        charts=charts.figures({"baseline": verdict.baseline, "candidate": run} if verdict else {"candidate": run}),
        plotly=resources.files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
    )


def _build_score_table(run: Run) -> tuple[Sequence[str], list[list[Cell]]]:
    estimates = statistics.estimate_dimensions(run)
    rows: list[list[Cell]] = []
    for name in sorted(run.methods, key=DIMENSIONS.index):
        coverage = compute_coverage(run.by_dimension[name])
        if estimate := estimates.get(name):
            bounds = estimate.scale(100).compute_bounds()
            interval = "{:.2f} to {:.2f}".format(*bounds) if estimate.degrees_of_freedom else None
            rows.append([title(name), 100 * run.scores[name], interval, estimate.prompt_count, coverage])
        else:
            rows.append([title(name), "not scored", None, 0, coverage])
    return ("Dimension", "Raw score", "95% interval", "Prompts", "Coverage"), rows


def _build_gate_section(verdict: Verdict) -> dict[str, Any]:
    return {
        "outcome": verdict.outcome.name.lower(),
        "conclusion": verdict_files.format_conclusion(verdict),
        "notes": list(list_verdict_notes(verdict)),
        "table": (verdict_files.HEADER, list(verdict_files.build_rows(verdict))),
        "fell_most": (verdict_files.WORST_PROMPTS_HEADER, verdict_files.build_worst_prompt_rows(verdict)),
    }


def _worst_videos(run: Run, baseline: Run | None) -> dict[str, list[dict[str, Any]]]:
    """In a gate, each is shown under the baseline's video of the same sample."""
    before = (
        {(r.dimension, r.prompt, r.index, r.clip): r for r in baseline.records if r.value is not None}
        if baseline
        else {}
    )
    pairs: dict[str, list[list[Record]]] = {}
    for name in (name for name in DIMENSIONS if name in run.scores):
        worst = sorted((r for r in run.by_dimension[name] if r.value is not None), key=lambda r: r.value or 0)[
            :_WORST_VIDEOS
        ]
        pairs[name] = [[*filter(None, [before.get((name, r.prompt, r.index, r.clip))]), r] for r in worst]
    videos = {record.video for each in pairs.values() for pair in each for record in pair}
    with ThreadPoolExecutor(4) as threads:
        pictures = dict(zip(videos, threads.map(thumbnail, videos), strict=True))
    return {
        name: [
            {
                "pictures": [pictures[record.video] for record in pair if pictures[record.video]],
                "score": " \N{RIGHTWARDS ARROW} ".join(f"{100 * (record.value or 0):.2f}" for record in pair),
                "prompt": pair[-1].prompt,
                "file": f"{PurePath(pair[-1].video).name} {pair[-1].clip}",
            }
            for pair in each
        ]
        for name, each in pairs.items()
    }
