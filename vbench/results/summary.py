"""What a run prints when it ends."""

from collections import defaultdict
from collections.abc import Iterator

from vbench.names import DIMENSIONS, LONG_FROM_SECONDS, title
from vbench.results.defects import list_scored_videos
from vbench.results.records import Record, Run
from vbench.results.tables import Cell, as_text, shown
from vbench.results.totals import totals
from vbench.suite.suites import CUSTOM

_FAILURES_SHOWN = 20


def closing_summary(run: Run) -> str:
    rows: list[list[Cell]] = []
    for dimension in sorted(run.methods, key=DIMENSIONS.index):
        records, score = run.by_dimension[dimension], run.scores.get(dimension)
        scored = sum(record.status == "scored" for record in records)
        rows.append([title(dimension), "not scored" if score is None else 100 * score, f"{scored}/{len(records)}"])
    rows += [[f"{name} (normalised)", 100 * total, None] for name, total in reversed(totals(run.scores).items())]
    heading = f"{run.name}: {run.labelled_profile} profile, {run.labelled_protocol} protocol"
    table = as_text(["Dimension", "Raw score", "Clips" if run.protocol == "long" else "Videos"], rows)
    return "\n".join([shown(heading), "", table, "", *map(shown, notes(run))])


def notes(run: Run) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    yield from run.notes
    if not run.verified:
        yield "Some weights differ from the published ones, so these scores are not VBench's. See vbench models verify."
    if advice := protocol_advice(run):
        yield advice
    for dimension, records in run.by_dimension.items():
        if omitted := [record for record in records if record.status == "omitted"]:
            yield f"{title(dimension)} leaves out {len(omitted)} of {len(records)} videos: {omitted[0].reason}."
    videos = list_scored_videos(run.by_dimension)
    if duplicates := [video.path for video in videos if video.is_duplicate]:
        yield f"Duplicates: {len(duplicates)} of {len(videos)} videos repeat another's frames, such as {duplicates[0]}"
    if blanks := [video.path for video in videos if video.is_blank]:
        yield f"Blank: {len(blanks)} of {len(videos)} videos are one colour throughout, such as {blanks[0]}"
    for reason, missing in _by_reason(run.with_status("missing")).items():
        paths = list(dict.fromkeys(record.video for record in missing))
        yield f"Missing: {len(paths)} ({reason}), such as {paths[0]}"
    failures = defaultdict(list)
    for record in run.with_status("failed"):
        failures[record.video, record.reason].append(record.dimension)
    for (video, reason), dimensions in list(failures.items())[:_FAILURES_SHOWN]:
        yield f"Failed: {video}: {reason} ({', '.join(dict.fromkeys(dimensions))})"
    if len(failures) > _FAILURES_SHOWN:
        yield f"Failed: {len(failures) - _FAILURES_SHOWN} more, each named in the records."


def protocol_advice(run: Run) -> str | None:
    if run.protocol == "long" or all(record.seconds < LONG_FROM_SECONDS for record in run.records):
        return None
    mode = "long_custom_input" if run.suite.startswith(CUSTOM) else "long_vbench_standard"
    return (
        f"Some videos last {LONG_FROM_SECONDS} s or more, and the public leaderboard "
        f"would score those with --mode {mode}."
    )


def _by_reason(records: list[Record]) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.reason].append(record)
    return groups
