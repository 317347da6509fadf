"""Say whether a candidate run has regressed from a baseline."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from vbench.cli import flags
from vbench.cli.verdict_outputs import VerdictOutputs
from vbench.names import parse_dimensions
from vbench.results.gate_options import ALPHA_SPENDING, GateOptions, Margins

if TYPE_CHECKING:
    from vbench.results.gate import Verdict
    from vbench.results.records import Run

VERDICT_FLAGS = ("margin", "allow_format_change", "junit", "markdown")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's flags."""
    parser.add_argument("--baseline", type=flags.parse_text, required=True, metavar="RUN", help=flags.RUN_HELP)
    parser.add_argument("--candidate", type=flags.parse_text, required=True, metavar="RUN")
    parser.add_argument("--dimension", nargs="+", action="extend", help="default: all that the baseline has")
    add_verdict_arguments(parser)
    parser.add_argument("--report", type=flags.path, metavar="F.html", help="write a page with both runs side by side")


def add_verdict_arguments(parser: flags.Flags) -> None:
    """Define VERDICT_FLAGS, which `evaluate` shares."""
    parser.add_argument(
        "--margin", nargs="+", action="extend", default=[], metavar="[DIMENSION=]POINTS", help="default: 1"
    )
    flags.add_switch(parser, "--allow_format_change", "gate runs that differ in resolution, frame rate or frame count")
    parser.add_argument("--junit", type=flags.path, metavar="F.xml")
    parser.add_argument("--markdown", type=flags.path, metavar="F.md")


def build_gate_options(arguments: argparse.Namespace) -> GateOptions:
    """Read the flags that decide the verdict."""
    dimensions = parse_dimensions(arguments.dimension or "all")
    return GateOptions(Margins.parse(arguments.margin), dimensions, arguments.allow_format_change)


def run(arguments: argparse.Namespace) -> int:
    """Gate two stored runs, and return the verdict's exit code."""
    from vbench.results.gate import compare_runs
    from vbench.results.reading import load_run

    options = build_gate_options(arguments)
    baseline, candidate = load_run(arguments.baseline), load_run(arguments.candidate)
    verdict = _repeat_early_verdict(baseline, candidate, options, bool(arguments.margin))
    verdict = verdict or compare_runs(baseline, candidate, options)
    VerdictOutputs.from_arguments(arguments).write_verdict(verdict)
    return verdict.outcome.value


def _repeat_early_verdict(
    baseline: "Run", candidate: "Run", options: GateOptions, has_margins: bool
) -> "Verdict | None":
    """Repeat the look at which the candidate stopped, with that look's options except where flags are given."""
    from vbench.results.gate import find_early_regression
    from vbench.results.records import STOPPED_EARLY

    if not any(record.reason == STOPPED_EARLY for record in candidate.records):
        return None
    # Format 1 did not store the look. No early look spends more than all of them together.
    early_alpha = sum(alpha for fraction, alpha in ALPHA_SPENDING.items() if fraction < 1)
    stored = candidate.early_stop or GateOptions(alpha=early_alpha)
    options = replace(
        stored,
        margins=options.margins if has_margins else stored.margins,
        dimensions=options.dimensions or stored.dimensions,
        allow_format_change=options.allow_format_change or stored.allow_format_change,
    )
    return find_early_regression(baseline, candidate, options)
