"""A verdict, or the reason that there is none, as terminal text, Markdown and JUnit XML."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from vbench.results.comparisons import HEADLINE
from vbench.results.gate import Outcome, Verdict
from vbench.results.tables import Cell, as_markdown, as_text, markdown_text, shown
from vbench.results.verdict_notes import list_verdict_notes

HEADER = ("Normalised points", "Baseline", "Candidate", "Change", "95% lower bound", "Margin", "Prompts", "")
WORST_PROMPTS_HEADER = ("Prompts that fell most", "Dimension", "Change")


@dataclass(frozen=True)
class _TestCase:
    name: str
    text: str
    problem: str | None = None  # the JUnit element: "failure" or "error"


def build_rows(verdict: Verdict) -> Iterator[list[Cell]]:
    """Yield the rows under HEADER."""
    for row in verdict.comparisons:
        yield [
            row.label,
            row.baseline.value,
            row.candidate.value,
            f"{row.difference.value:+z.2f}",
            f"{row.lower_bound:+z.2f}",
            f"{row.margin:g}",
            row.difference.prompt_count,
            "REGRESSED" if row.name in verdict.regressed else "",
        ]


def build_worst_prompt_rows(verdict: Verdict) -> list[list[Cell]]:
    """Return the worst prompts of the rows that regressed or, if none did, of the row that fell furthest."""
    rows = sorted((row for row in verdict.comparisons if row.name != HEADLINE), key=lambda row: row.difference.value)
    selected_rows = [row for row in rows if row.name in verdict.regressed or row.objection] or rows[:1]
    return [[prompt, row.label, f"{fall:+.2f}"] for row in selected_rows for prompt, fall in row.worst_prompts]


def format_heading(verdict: Verdict) -> str:
    """Return the title of a verdict."""
    return f"{verdict.candidate.name} against the baseline {verdict.baseline.name}"


def format_conclusion(verdict: Verdict) -> str:
    """Return the outcome with its reason."""
    return f"{verdict.outcome.name.title()}: {verdict.reason}"


def format_terminal(verdict: Verdict) -> str:
    """Return the verdict as plain text."""
    return _format_sections(verdict, as_text, shown)


def format_markdown(verdict: Verdict) -> str:
    """Return the verdict for a pull request or a job summary."""
    return "### " + _format_sections(verdict, as_markdown, lambda text: markdown_text(shown(text))) + "\n"


def format_markdown_error(reason: str) -> str:
    """Return the Markdown file of a run that reached no verdict."""
    return f"No verdict. {markdown_text(shown(reason))}\n"


def format_junit(verdict: Verdict) -> str:
    """Return a test case for each row. Inconclusive is an error of the headline, since its exit code is not 0."""
    cases = {}
    for row in verdict.comparisons:
        text = f"{row.label} changed by {row.difference.value:+z.2f} points (95% lower bound {row.lower_bound:+z.2f}). "
        text += "; ".join(f"{prompt}: {fall:+.2f}" for prompt, fall in row.worst_prompts)
        cases[row.name] = _TestCase(row.name, text, "failure" if row.name in verdict.regressed else None)
    if verdict.outcome is Outcome.INCONCLUSIVE:
        cases[HEADLINE] = _TestCase(HEADLINE, format_conclusion(verdict), "error")
    summary = " ".join([*list_verdict_notes(verdict), format_conclusion(verdict)])
    return _format_test_suite(format_heading(verdict), list(cases.values()), summary)


def format_junit_error(reason: str) -> str:
    """Return the JUnit file of a run that reached no verdict."""
    return _format_test_suite("vbench gate", [_TestCase("comparable", reason, "error")], f"No verdict. {reason}")


def _format_sections(verdict: Verdict, format_table: Callable[..., str], format_line: Callable[[str], str]) -> str:
    sections = [format_line(format_heading(verdict)), format_table(HEADER, build_rows(verdict))]
    if worst_prompts := build_worst_prompt_rows(verdict):
        sections.append(format_table(WORST_PROMPTS_HEADER, worst_prompts))
    sections += map(format_line, [*list_verdict_notes(verdict), format_conclusion(verdict)])
    return "\n\n".join(section.rstrip("\n") for section in sections)


def _format_test_suite(name: str, cases: list[_TestCase], summary: str) -> str:
    problems = [case.problem for case in cases]
    counts = {"tests": len(cases), "failures": problems.count("failure"), "errors": problems.count("error")}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(count) for key, count in counts.items()})
    suite.set("name", shown(name))
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname="vbench.gate", name=case.name)
        if case.problem:
            ElementTree.SubElement(element, case.problem, message=shown(case.text))
        ElementTree.SubElement(element, "system-out").text = shown(case.text)
    ElementTree.SubElement(suite, "system-out").text = shown(summary)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"
