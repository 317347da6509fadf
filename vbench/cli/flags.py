"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from vbench.names import PRECISIONS, PROFILES

Flags = argparse.ArgumentParser | argparse._ArgumentGroup

RUN_HELP = "an output directory (DIRECTORY::NAME if it holds several runs), a result or records file, or a zip"


class UsageError(Exception):
    """The command line cannot be parsed."""

    def __init__(self, message: str, usage: str) -> None:
        super().__init__(message)
        self.usage = usage


class ArgumentParser(argparse.ArgumentParser):
    """Raises in place of exiting, so that the verdict files can say what was wrong."""

    def error(self, message: str) -> NoReturn:
        """Raise UsageError."""
        raise UsageError(message, self.format_usage())


class PrintVersion(argparse.Action):
    """argparse's own action would look the version up on every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        """Print the installed version and exit."""
        from importlib import metadata

        versions = [each.version for each in metadata.distributions(name="vbench-harness")]
        print(f"vbench-harness {versions[0] if versions else '(not installed)'}")
        parser.exit()


def parse_text(text: str) -> str:
    """Refuse an empty value, which an unset shell variable gives and which would turn the flag off."""
    if not text.strip():
        raise argparse.ArgumentTypeError("the value is empty")
    return text


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def truth(text: str) -> bool:
    try:
        return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}[text.lower()]
    except KeyError:
        raise argparse.ArgumentTypeError(f"expected True or False, not {text!r}") from None


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def add_switch(flags: Flags, name: str, help: str, default: Any = False) -> None:
    """VBench's switches take a value, so these may stand alone or be followed by True or False."""
    flags.add_argument(name, type=truth, nargs="?", const=True, default=default, metavar="True|False", help=help)


def add_profile(flags: Flags) -> None:
    flags.add_argument(
        "--profile", choices=PROFILES, help="VBench's rules (official, the default), fixed rules, or small models"
    )


def add_hardware(flags: Flags) -> None:
    flags.add_argument(
        "--precision", choices=PRECISIONS, default="auto", help="auto uses half only where it keeps the scores"
    )
    flags.add_argument("--device", help="default: this rank's GPU, else the CPU; several may be given, with commas")


def add_ranks(flags: Flags) -> None:
    flags.add_argument("--ngpus", type=count, default=1, metavar="N", help="start N ranks on this machine")
