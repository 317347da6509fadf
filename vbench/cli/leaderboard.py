"""Rank several runs in one table."""

import argparse
import os
from dataclasses import replace
from typing import TYPE_CHECKING

from vbench import files
from vbench.cli import flags
from vbench.cli.terminal import print_output
from vbench.errors import InputError

if TYPE_CHECKING:
    from vbench.results.ranking import Table
    from vbench.results.records import Run

_MAX_TERMINAL_DIMENSIONS = 5  # more would not fit a terminal's width


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's flags."""
    parser.add_argument("runs", nargs="+", metavar="[NAME=]RUN", help=f"{flags.RUN_HELP}, or a CSV of published rows")
    parser.add_argument("--output", type=flags.path, action="append", default=[], help="a .csv, .md or .html file")


def run(arguments: argparse.Namespace) -> int:
    """Write the tables to each --output, and print them."""
    from vbench.results import ranking
    from vbench.results.reading import split_location

    locations = [_split_name(argument) for argument in arguments.runs]
    inputs = [split_location(location)[0] for _, location in locations]
    for path in arguments.output:
        if path.suffix.lower() not in (".csv", ".md", ".html"):
            raise InputError(f"--output writes .csv, .md or .html, not {path.name!r}.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise InputError(f"--output would replace {path}, which is being read.")
    tables = ranking.rank_runs([run for name, location in locations for run in _load_named_runs(name, location)])
    for path in arguments.output:
        files.write_text(path, _format_file(tables, path.suffix.lower()))
    print_output("\n\n".join([*map(_format_terminal, tables), ranking.LEGEND]))
    return 0


def _split_name(argument: str) -> tuple[str, str]:
    """Split NAME=RUN. A path may hold "=" itself, as in lr=0.1/."""
    name, _, location = argument.partition("=")
    if not location or os.path.exists(argument.partition("::")[0]):
        return "", argument
    return name, location


def _load_named_runs(name: str, location: str) -> "list[Run]":
    from vbench.results.reading import load_runs

    runs = load_runs(location)
    if not name:
        return runs
    return [replace(run, name=name if len(runs) == 1 else f"{name}: {run.name}") for run in runs]


def _format_terminal(table: "Table") -> str:
    from vbench.results.tables import as_text, shown

    dimension_indices = [index for index, name in enumerate(table.header) if name.islower()]
    hidden_indices = dimension_indices if len(dimension_indices) > _MAX_TERMINAL_DIMENSIONS else []
    indices = [index for index in range(len(table.header)) if index not in hidden_indices]
    header = [table.header[index] for index in indices]
    rows = [[row[index] for index in indices] for row in table.rows]
    return "\n\n".join([shown(table.caption), as_text(header, rows), *map(shown, table.notes)])


def _format_file(tables: "list[Table]", suffix: str) -> str:
    from vbench.results import pages, ranking
    from vbench.results.tables import as_csv, as_markdown, markdown_text, shown

    if suffix == ".csv":
        return as_csv(*ranking.join_tables(tables))
    if suffix == ".html":
        return pages.render_page("leaderboard.html", heading="Leaderboard", tables=tables, legend=ranking.LEGEND)
    sections = []
    for table in tables:
        sections += [f"### {markdown_text(shown(table.caption))}\n", as_markdown(table.header, table.rows)]
        sections += [f"{markdown_text(shown(note))}\n" for note in table.notes]
    return "\n".join([*sections, f"{ranking.LEGEND}\n"])
