"""The `vbench` command. Each command's file parses, calls and prints; heavy imports wait until it runs."""

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

from vbench import distributed
from vbench.cli import evaluate, flags, gate, launch, leaderboard, models, static_filter, submit
from vbench.cli.process_exit import set_forced_exit_code, unwind_on_sigterm
from vbench.cli.terminal import print_error
from vbench.cli.verdict_outputs import VerdictOutputs
from vbench.errors import VBenchError, reason_for
from vbench.redaction import register_secrets

_COMMANDS = {
    "evaluate": evaluate,
    "static_filter": static_filter,
    "leaderboard": leaderboard,
    "gate": gate,
    "submit": submit,
    "models": models,
}
_URL_VARIABLES = ("VBENCH_MIRROR", "HF_ENDPOINT", "OPENAI_BASE_URL")

UNUSABLE, INTERRUPTED = 2, 130

# Loading NumPy or OpenCV starts OpenBLAS's threads, which otherwise spin on every core for 0.1 s. This is 2^20 cycles.
ENVIRONMENT = {"OPENBLAS_THREAD_TIMEOUT": "20"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. Codes 0, 1 and 3 come only from a command that finished."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    words = _replace_flag_hyphens(sys.argv[1:] if argv is None else argv)
    for text in (*words, *(os.environ.get(name, "") for name in _URL_VARIABLES)):
        register_secrets(text)
    arguments = _parse_arguments(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not fail a run that has finished
    if not getattr(arguments, "generator", None):
        atexit.register(_skip_final_collection)  # not for a generator, whose objects may have files to close
        return _run_command(arguments, words)
    set_forced_exit_code(UNUSABLE)
    code = _run_command(arguments, words)
    set_forced_exit_code(code)  # for the generator's exit handlers
    return code


def _run_command(arguments: argparse.Namespace, words: list[str]) -> int:
    outputs = VerdictOutputs()
    try:
        VerdictOutputs.from_arguments(arguments).require_distinct(words)
        outputs = VerdictOutputs.from_arguments(arguments)
        outputs.write_no_verdict("The command has not finished: it is still running, or it was killed.")
        if getattr(arguments, "ngpus", 1) > 1 and not launch.is_launched():
            return launch.on_ranks(arguments.ngpus, words)
        with unwind_on_sigterm():
            code: int = _COMMANDS[arguments.command].run(arguments)
    except BaseException as error:
        return _report_error(error, outputs)
    # torchrun stops every rank when one fails, which could cut rank 0 short.
    return code if distributed.get_rank() == 0 else 0


def _skip_final_collection() -> None:
    """Collecting torch's objects adds 0.4 s to the exit. Triton, though, prints its uncollected objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = flags.ArgumentParser("vbench", description="Score video generation models as VBench does.")
    parser.add_argument("--version", action=flags.PrintVersion, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    try:
        return parser.parse_args(words)
    except flags.UsageError as error:
        with suppress(VBenchError, OSError, argparse.ArgumentError):
            outputs = VerdictOutputs.from_invalid_command(words)
            outputs.require_distinct(words)
            outputs.write_no_verdict(str(error))
        print_error(f"{error.usage}vbench: error: {error}")
        sys.exit(UNUSABLE)


def _report_error(error: BaseException, outputs: VerdictOutputs) -> int:
    """Say why the command did not finish, in the terminal and in the verdict files, and return the exit code."""
    is_first_rank = distributed.get_rank() == 0
    is_on_all_ranks = isinstance(error, VBenchError | KeyboardInterrupt)
    if isinstance(error, KeyboardInterrupt):
        reason = "interrupted. Run the same command again to resume."
    elif isinstance(error, VBenchError | OSError):
        reason = str(error)
    elif isinstance(error, MemoryError):
        reason = "out of memory."
    else:
        print_error("".join(traceback.format_exception(error)))
        reason = f"crashed with {reason_for(error)}"
    with suppress(VBenchError, OSError):
        outputs.write_no_verdict(reason)
    if is_first_rank or not is_on_all_ranks:
        print_error(f"vbench: {reason}")
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    return UNUSABLE if is_first_rank or not is_on_all_ranks else 0


def _replace_flag_hyphens(words: Sequence[str]) -> list[str]:
    replaced = []
    for index, word in enumerate(words):
        flag, equals, value = word.partition("=")
        if flag.startswith("--") and " " not in flag:
            word = f"--{flag[2:].replace('-', '_')}{equals}{value}"
        replaced.append(word.replace("static-filter", "static_filter") if index == 0 else word)
    return replaced
