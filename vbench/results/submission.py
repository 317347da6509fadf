"""The zip that the public leaderboard takes."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath

from vbench import files
from vbench.errors import InputError
from vbench.names import DIMENSIONS
from vbench.results.comparable import Aspect, find_differences
from vbench.results.records import ANY_PROTOCOL, Run
from vbench.results.summary import protocol_advice
from vbench.results.vbench_files import RESULTS_SUFFIX, eval_results
from vbench.suite.samples import SAMPLES_PER_PROMPT
from vbench.suite.suites import OFFICIAL

_LEADERBOARD_ROW = Run("", "official", ANY_PROTOCOL, OFFICIAL, "", {}, [], stated=dict.fromkeys(DIMENSIONS, 0.0))


def write_submission(run: Run, path: Path) -> None:
    """Write the zip, or raise InputError with every reason that the run cannot stand on the public leaderboard."""
    if objections := list(_list_objections(run)):
        raise InputError(f"{run.name!r} cannot be submitted:\n" + "\n".join(f"  - {each}" for each in objections))
    # The zip is published, so it must not reveal the directories on the user's machine.
    records = [replace(record, video=PurePath(record.video).name) for record in run.records]
    with files.atomic(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"results{RESULTS_SUFFIX}", json.dumps(eval_results(replace(run, records=records)), indent=4))


def _list_objections(run: Run) -> Iterator[str]:
    aspects = Aspect.MEASUREMENT | Aspect.SUITE | Aspect.SCORES
    for difference in find_differences(_LEADERBOARD_ROW, run, aspects, DIMENSIONS, ("the leaderboard", "the run")):
        yield f"{difference}."
    if not all(method.rule for method in run.methods.values()):
        yield "It has no records, so its metric weights are not known to be the published ones."
    for name, records in run.by_dimension.items():
        samples, prompts = {(record.prompt, record.index) for record in records}, {record.prompt for record in records}
        if len(samples) != SAMPLES_PER_PROMPT * len(prompts) and "static_filter" not in run.methods[name].options:
            yield f"It does not have {SAMPLES_PER_PROMPT} samples of each prompt for {name}."
            break
    if advice := protocol_advice(run):
        yield advice
