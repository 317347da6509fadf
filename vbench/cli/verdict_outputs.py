"""The files that carry a gate's verdict. From a command's start, each says what happened in that command."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from vbench import files
from vbench.cli import flags
from vbench.cli.terminal import print_output
from vbench.errors import InputError
from vbench.redaction import redact_text

if TYPE_CHECKING:
    from vbench.results.gate import Verdict


@dataclass(frozen=True)
class VerdictOutputs:
    """The paths that a `gate` or `evaluate` command was given."""

    junit: Path | None = None
    markdown: Path | None = None
    report: Path | None = None
    output_path: Path | None = None  # of a gated `evaluate`, whose report.html may show an earlier verdict

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        """Collect the paths. Other commands have none."""
        values = vars(arguments)
        output_path = values.get("output_path") if values.get("baseline") is not None else None
        return cls(values.get("junit"), values.get("markdown"), values.get("report"), output_path)

    @classmethod
    def from_invalid_command(cls, words: Sequence[str]) -> Self:
        """Collect the paths from a command line that the full parser refused."""
        if not words or words[0] not in ("gate", "evaluate"):
            return cls()
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for flag in ("--junit", "--markdown", "--report"):
            parser.add_argument(flag, nargs="?", type=lambda text: flags.path(text) if text else None)
        parser.add_argument("--baseline", nargs="?", const="")
        parser.add_argument(
            "--output_path", nargs="?", type=Path, default="results" if words[0] == "evaluate" else None
        )
        return cls.from_arguments(parser.parse_known_args(words)[0])

    def require_distinct(self, words: Sequence[str]) -> None:
        """Refuse a path that the command line also gives as an input or as another output."""
        values = [word.partition("=")[2] if word.startswith("--") else word for word in words]
        paths = [os.path.realpath(os.path.expanduser(value.partition("::")[0])) for value in values if value]
        for flag, path in {"--junit": self.junit, "--markdown": self.markdown, "--report": self.report}.items():
            if path and paths.count(os.path.realpath(path)) > 1:
                raise InputError(f"{flag} would replace {path}, which the command also uses for something else.")

    def write_no_verdict(self, reason: str) -> None:
        """Replace what an earlier command left, so that CI cannot take it for this one's verdict."""
        if self == VerdictOutputs() or not _is_first_rank():
            return
        from vbench.results import output, pages, verdict_files

        reason = redact_text(reason)
        page = pages.render_page("no_verdict.html", heading="No verdict", reason=reason)
        texts = {
            self.junit: verdict_files.format_junit_error(reason),
            self.markdown: verdict_files.format_markdown_error(reason),
            self.report: page,
        }
        if self.output_path and pages.shows_verdict(report := output.choose_report_path(self.output_path)):
            texts[report] = page
        _write_files(texts)

    def write_verdict(self, verdict: "Verdict") -> None:
        """Write the files, and then print."""
        from vbench.results import report, verdict_files

        if _is_first_rank():
            _write_files(
                {
                    self.report: report.report_page(verdict.candidate, verdict) if self.report else "",
                    self.junit: verdict_files.format_junit(verdict),
                    self.markdown: verdict_files.format_markdown(verdict),
                }
            )
        print_output(verdict_files.format_terminal(verdict))


def _is_first_rank() -> bool:
    """By torchrun's variables, since the first write comes before the ranks have joined."""
    return os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0"


def _write_files(texts: dict[Path | None, str]) -> None:
    """Write all that can be written before raising: one bad path must not leave another file out of date."""
    errors: list[Exception] = []
    for path, text in texts.items():
        try:
            if path:
                files.write_text(path, text)
        except (InputError, OSError) as error:
            errors.append(error)
    if errors:
        raise errors[0]
