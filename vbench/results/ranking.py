"""Rank runs, each only among those that measure the same thing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

from vbench.names import DIMENSIONS, title
from vbench.results import statistics
from vbench.results.comparable import Aspect, find_differences, join_differences
from vbench.results.foreign import UNSTATED_SUITE, guess_suite
from vbench.results.records import Run
from vbench.results.statistics import Estimate
from vbench.results.tables import Cell
from vbench.results.totals import combined, totals

LEGEND = (
    "Dimensions are raw scores in percent; totals and the weighted mean are on the normalised scale. "
    "Rank counts the runs that are better by more than noise, and Rank Range gives every rank that noise allows."
)

_LEADING_COLUMNS = ("Model Name", "Rank", "Tie", "Total Score", "Weighted Mean", "95% Low", "95% High")
_KIND_COLUMNS = ("Profile", "Protocol", "Suite")
_ROUNDING_POINTS = 0.005  # published scores have two decimals


@dataclass(frozen=True)
class Table:
    """Runs that may be compared, best first."""

    kind: dict[str, str]  # the values of _KIND_COLUMNS
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]  # why the table stands apart, and how its runs differ

    @property
    def caption(self) -> str:
        """The table's title."""
        return "{Profile} profile, {Protocol} protocol, suite: {Suite}".format(**self.kind)


@dataclass(frozen=True, eq=False)
class _Entry:
    run: Run

    @cached_property
    def dimensions(self) -> list[str]:
        return [name for name in DIMENSIONS if name in self.run.scores]

    @cached_property
    def score(self) -> float | None:
        return 100 * combined(self.run.scores, self.dimensions) if self.dimensions else None

    @cached_property
    def estimate(self) -> Estimate | None:
        """None for a published row, whose noise is not known."""
        raw = statistics.estimate_dimensions(self.run)
        if self.score is None or raw.keys() != set(self.dimensions):
            return None
        points = {name: statistics.convert_to_points(name, raw[name]) for name in raw}
        return replace(statistics.estimate_aggregate(points), value=self.score)

    @property
    def is_published(self) -> bool:
        return not self.run.methods

    @property
    def origin(self) -> str:
        if self.is_published:
            return "published"
        return "measured" if all(method.rule for method in self.run.methods.values()) else "imported"


@dataclass
class _Group:
    """The first entry is the one that the others were compared with."""

    entries: list[_Entry]
    notes: list[str] = field(default_factory=list)


def rank_runs(runs: Sequence[Run]) -> list[Table]:
    """Return a table for each set of comparable runs, those with the most complete runs first."""
    entries = [_Entry(_resolve_suite(run)) for run in runs]
    # Runs that state the most about themselves come first, since the rest are compared with them.
    entries.sort(key=lambda entry: (entry.is_published, entry.origin != "measured", -(entry.run.coverage or 0)))
    groups: list[_Group] = []
    for entry in entries:
        differences = [_find_table_differences(group.entries[0], entry) for group in groups]
        matching_groups = [group for group, found in zip(groups, differences, strict=True) if not found]
        # A published row states no protocol, so it stands beside the runs of each.
        for group in matching_groups if entry.is_published else matching_groups[:1]:
            group.entries.append(entry)
        if not matching_groups:
            groups.append(_Group([entry], _explain_separation(groups, differences)))
    return [_build_table(group) for group in groups]


def join_tables(tables: Sequence[Table]) -> tuple[list[str], list[list[Cell]]]:
    """Return the header and rows for CSV: all columns, with each row's table."""
    rows: list[dict[str, Cell]] = [
        {**dict(zip(table.header, row, strict=True)), **table.kind, "Table": number, "Notes": " ".join(table.notes)}
        for number, table in enumerate(tables, 1)
        for row in table.rows
    ]
    columns = [*_LEADING_COLUMNS, "Quality Score", "Semantic Score", *map(title, DIMENSIONS), *_KIND_COLUMNS]
    columns += ["Coverage", "Rank Range", "Source", "Table", "Notes"]
    header = [name for name in columns if any(name in row for row in rows)]
    return header, [[row.get(name) for name in header] for row in rows]


def _resolve_suite(run: Run) -> Run:
    return replace(run, suite=guess_suite(run.records)) if run.suite == UNSTATED_SUITE else run


def _find_table_differences(first: _Entry, second: _Entry) -> list[str]:
    """Runs share a table if either could be gated against the other. Their video formats may differ."""
    aspects = Aspect.MEASUREMENT | Aspect.SUITE | Aspect.SCORES
    dimensions = [name for name in DIMENSIONS if name in first.dimensions or name in second.dimensions]
    labels = first.run.name, second.run.name
    differences = find_differences(first.run, second.run, aspects, dimensions, labels)
    return differences or find_differences(second.run, first.run, Aspect.COVERAGE, dimensions, labels[::-1])


def _explain_separation(groups: Sequence[_Group], differences: Sequence[list[str]]) -> list[str]:
    if not groups:
        return []
    nearest_group, found = min(zip(groups, differences, strict=True), key=lambda pair: len(pair[1]))
    return [f"Ranked apart from {nearest_group.entries[0].run.name}: {join_differences(found)}."]


def _build_table(group: _Group) -> Table:
    reference = group.entries[0]
    entries = sorted(group.entries, key=lambda entry: -(entry.score or 0))
    subtotals = [name for name in totals(reference.run.scores) if name != "Total Score"]
    rows: list[list[Cell]] = []
    for entry, (best_rank, worst_rank) in _compute_rank_ranges(entries).items():
        scores, estimate = entry.run.scores, entry.estimate
        is_tied = best_rank != worst_rank
        rows.append(
            [
                entry.run.name,
                best_rank,
                f"{best_rank} to {worst_rank}" if is_tied else str(best_rank),
                "tie" if is_tied else None,
                entry.score,
                *(estimate.compute_bounds() if estimate and estimate.degrees_of_freedom else (None, None)),
                *(100 * totals(scores)[name] for name in subtotals),
                *(100 * scores[name] for name in reference.dimensions),
                entry.run.coverage,
                entry.origin,
            ]
        )
    score_column = "Total Score" if len(reference.dimensions) == len(DIMENSIONS) else "Weighted Mean"
    header = ["Model Name", "Rank", "Rank Range", "Tie", score_column, "95% Low", "95% High", *subtotals]
    header += [*map(title, reference.dimensions), "Coverage", "Source"]
    kind = reference.run.labelled_profile, reference.run.labelled_protocol, reference.run.suite_name
    return Table(dict(zip(_KIND_COLUMNS, kind, strict=True)), header, rows, [*group.notes, *_list_notes(group.entries)])


def _compute_rank_ranges(entries: Sequence[_Entry]) -> dict[_Entry, list[int]]:
    """Return each entry's best and worst rank. `entries` is sorted, best first."""
    ranges = {entry: [1, len(entries)] for entry in entries}
    for better, worse in combinations(entries, 2):
        if (better.score or 0) - (worse.score or 0) > _estimate_noise(better, worse):
            ranges[worse][0] += 1
            ranges[better][1] -= 1
    return ranges


def _estimate_noise(first: _Entry, second: _Entry) -> float:
    """Return the half width of the 95% interval on the gap between two runs."""
    if first.estimate and second.estimate:
        return (first.estimate - second.estimate).compute_half_width(0.025)
    estimate = first.estimate or second.estimate
    return estimate.compute_half_width(0.025) if estimate else _ROUNDING_POINTS


def _list_notes(entries: Sequence[_Entry]) -> Iterator[str]:
    reference = entries[0]
    for entry in entries:
        run, labels = entry.run, (reference.run.name, entry.run.name)
        aspects = Aspect.FORMAT | Aspect.CODEC
        if entry is not reference and (
            found := find_differences(reference.run, run, aspects, entry.dimensions, labels)
        ):
            yield f"The video formats differ, which moves scores by itself: {join_differences(found)}."
        if unranked := [name for name in [*run.methods, *run.unknown_dimensions] if name not in run.scores]:
            yield f"Not ranked in {run.name}: {', '.join(unranked)}."
        if entry.origin == "imported":
            yield from run.notes
