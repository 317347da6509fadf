"""One evaluation: plan, generate, score, gate, write. Every rank runs this."""

from dataclasses import dataclass, replace

from vbench import distributed
from vbench.collecting import Collector
from vbench.errors import InputError
from vbench.gating import Gate, plan_stages
from vbench.planning import make_plan
from vbench.request import Request
from vbench.results import output, reading
from vbench.results.comparable import NotComparableError
from vbench.results.gate import Verdict
from vbench.results.records import Run
from vbench.scheduling import Team


@dataclass(frozen=True)
class Evaluation:
    """What a finished run saved, and its verdict."""

    saved: output.Saved
    verdict: Verdict | None
    comparability_error: NotComparableError | None  # why there is no verdict, though the results stand


def evaluate(request: Request) -> Evaluation:
    """Carry out `request`, and return the same outcome on every rank."""
    distributed.dist_init()
    team = Team(request.stall_timeout)
    gate = team.first(lambda: _load_gate(request))
    plan = team.first(lambda: make_plan(request, team.beat))
    collector = Collector(request, plan, team)
    if gate:
        expected_run = collector.build_expected_run()
        team.first(lambda: _require_separate_baseline(request, expected_run))
        gate.require_comparable(expected_run)
    verdict, comparability_error = None, None
    for stage in plan_stages(plan.samples, request.stop_early):
        collector.collect(stage.samples, last=stage.is_last)
        run = collector.build_run()
        try:
            verdict = gate.compare_stage(run, stage) if gate else None
        except NotComparableError as error:
            comparability_error = error
        if verdict:
            run = verdict.candidate  # which records an early stop
            break

    def save() -> Evaluation:
        saved = output.save(
            request.output_path, run, collector.samples, named=bool(request.name), stem=request.file_stem
        )
        named_verdict = replace(verdict, candidate=saved.run) if verdict else None
        output.write_report(saved, named_verdict, comparability_error)
        return Evaluation(saved, named_verdict, comparability_error)

    return team.first(save)


def _load_gate(request: Request) -> Gate | None:
    if request.baseline is None:
        return None
    _require_separate_baseline(request, None)
    return Gate(reading.load_run(request.baseline), request.gate_options)


def _require_separate_baseline(request: Request, run: Run | None) -> None:
    """Refuse a run that the same command would take for its baseline when it is repeated, as after a restart."""
    assert request.baseline is not None
    path, baseline_name = reading.split_location(request.baseline)
    if not reading.includes_output_directory(path, request.output_path):
        return
    run_name = run and (request.name or output.predict_default_name(request.output_path, run))
    if not baseline_name or baseline_name == run_name:
        raise InputError(
            f"This run would become its own baseline: --output_path {request.output_path} writes into "
            f"--baseline {request.baseline}. Give another --output_path, or write --baseline DIRECTORY::NAME "
            "and give this run another --name."
        )
