"""Pack a complete official run for the public leaderboard."""

import argparse

from vbench.cli import flags
from vbench.cli.terminal import print_output
from vbench.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="an output folder")
    parser.add_argument("--output", type=flags.path, required=True, metavar="F.zip")


def run(arguments: argparse.Namespace) -> int:
    from vbench.results.reading import load_run, split_location
    from vbench.results.submission import write_submission

    if arguments.output.resolve() == split_location(arguments.run)[0].resolve():
        raise InputError(f"--output would replace {arguments.output}, which is being read.")
    write_submission(load_run(arguments.run), arguments.output)
    print_output(f"The submission is in {arguments.output}")
    return 0
