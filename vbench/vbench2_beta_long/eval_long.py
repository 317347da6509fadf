"""`python -m vbench2_beta_long.eval_long`: `vbench evaluate`, with VBench-Long's further flags."""

import argparse
import sys
from collections.abc import Sequence

from vbench import cli
from vbench.errors import InputError
from vbench.names import parse_dimensions
from vbench.vbench2_beta_long.options import LONG_OPTIONS, check_long_options


def main(argv: Sequence[str] | None = None) -> int:
    """Check VBench-Long's own flags, pass the others to `vbench evaluate`, and return its exit code."""
    parser = argparse.ArgumentParser(
        "python -m vbench2_beta_long.eval_long",
        epilog="Every flag of `vbench evaluate` is accepted too.",
        allow_abbrev=False,
    )
    parser.add_argument("--videos_path", required=True)
    parser.add_argument("--dimension", nargs="+", action="extend", required=True)
    for option in LONG_OPTIONS:
        parser.add_argument(f"--{option}", help="accepted only with the leaderboard's value")
    arguments, other_flags = parser.parse_known_args(argv)
    try:
        check_long_options(vars(arguments), parse_dimensions(arguments.dimension))
    except InputError as error:
        parser.exit(2, f"vbench: {error}\n")
    return cli.main(
        ["evaluate", f"--videos_path={arguments.videos_path}", "--dimension", *arguments.dimension, *other_flags]
    )


if __name__ == "__main__":
    sys.exit(main())
