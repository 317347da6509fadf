"""How often the gate is right, in seeded simulations on the noise between two real models' videos."""

import argparse
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from vbench.gating import Gate, plan_stages
from vbench.names import DIMENSIONS
from vbench.results.gate import Outcome
from vbench.results.gate_options import GateOptions
from vbench.results.records import STOPPED_EARLY, Measurement, Method, Record, Run
from vbench.results.tables import as_markdown
from vbench.results.totals import normalised
from vbench.suite.samples import Prompt, Sample

Noise = dict[str, np.ndarray]  # dimension: (2 models, prompts), from 0 to 1

_YES_OR_NO = ("dynamic_degree", "human_action", "scene")


@dataclass(frozen=True)
class Scenario:
    falls: dict[str, float] = field(default_factory=dict)  # in points
    samples: int = 1
    yes_or_no: bool = False


_IMAGING = {"imaging_quality": 5.0}
SCENARIOS = {
    "Equal": Scenario(),
    "Equal, 5 samples": Scenario(samples=5),
    "Equal, 5 samples, yes/no": Scenario(samples=5, yes_or_no=True),
    "Imaging quality 5 points worse": Scenario(_IMAGING),
    "Imaging quality 5 points worse, 5 samples": Scenario(_IMAGING, samples=5),
    "Imaging quality 5 points worse, 5 samples, yes/no": Scenario(_IMAGING, samples=5, yes_or_no=True),
    "All dimensions 5 points worse": Scenario(dict.fromkeys(DIMENSIONS, 5.0)),
}


@dataclass(frozen=True)
class Rates:
    regressed: float
    passed: float
    mean_prompts: float  # as shares of all
    most_prompts: float


def read_noise(path: Path) -> Noise:
    """A row for each video: `video_id` with the prompt's number at its end, the model as `group`, and scores x100."""
    table = pd.read_csv(path)
    table["prompt"] = table["video_id"].str.extract(r"(\d+)$")
    return {
        name: table.pivot(index="group", columns="prompt", values=name).to_numpy() / 100
        for name in DIMENSIONS
        if name in table
    }


def _simulate(noise: Noise, scenario: Scenario, chance: np.random.Generator) -> tuple[Run, Run]:
    """Two equal checkpoints: for each prompt, a coin says which gets which model's score.

    With several samples, half of the variance of that difference is the prompt's and half each sample's own.
    """
    prompts = next(iter(noise.values())).shape[1]
    signs: np.ndarray = chance.choice([-1.0, 1.0], (prompts, 1))
    if scenario.samples > 1:
        signs = (signs + chance.choice([-1, 1], (prompts, scenario.samples))) / np.sqrt(2)
    runs: tuple[list[Record], list[Record]] = [], []
    for name, (first, second) in noise.items():
        middle, half = (first + second)[:, None] / 2, (first - second)[:, None] / 2
        fall = scenario.falls.get(name, 0) / 100 / (normalised(name, 1) - normalised(name, 0))
        for records, values in zip(runs, (middle + signs * half, middle - signs * half - fall), strict=True):
            if scenario.yes_or_no and name in _YES_OR_NO:
                values = (chance.random(values.shape) < values).astype(float)
            records += [
                Record(value, dimension=name, prompt=str(prompt), index=index, video="")
                for prompt, row in enumerate(values.tolist())
                for index, value in enumerate(row)
            ]
    methods = dict.fromkeys(noise, Method("simulated", {}, {}, True))
    return Run("", "", "", "", "", methods, runs[0]), Run("", "", "", "", "", methods, runs[1])


def rates(noise: Noise, scenario: Scenario, stop_early: bool, trials: int) -> Rates:
    chance, outcomes, shares = np.random.default_rng(0), [], []
    samples = [
        Sample(Prompt(str(prompt)), 0, Path(), tuple(noise)) for prompt in range(next(iter(noise.values())).shape[1])
    ]
    stages = plan_stages(samples, stop_early)
    unreached = vars(Measurement.without_value("missing", STOPPED_EARLY))
    placeholders = [
        replace(record, **unreached) for record in _simulate(noise, scenario, np.random.default_rng(0))[1].records
    ]
    for _ in range(trials):
        baseline, candidate = _simulate(noise, scenario, chance)
        gate, seen = Gate(baseline, GateOptions()), set()
        for stage in stages:
            seen |= {sample.prompt.text for sample in stage.samples}
            pairs = zip(candidate.records, placeholders, strict=True)
            records = [record if record.prompt in seen else placeholder for record, placeholder in pairs]
            if verdict := gate.compare_stage(replace(candidate, records=records), stage):
                break
        outcomes.append(verdict and verdict.outcome)
        shares.append(len(seen) / len(samples))
    return Rates(
        outcomes.count(Outcome.REGRESSED) / trials,
        outcomes.count(Outcome.PASSED) / trials,
        float(np.mean(shares)),
        max(shares),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="a CSV file of two models' scores on the same prompts")
    parser.add_argument("--trials", type=int, default=500)
    arguments = parser.parse_args()
    noise, rows = read_noise(arguments.scores), []
    for name, scenario in SCENARIOS.items():
        plain, early = (rates(noise, scenario, stop_early, arguments.trials) for stop_early in (False, True))
        figures = plain.regressed, plain.passed, early.regressed, early.passed, early.mean_prompts, early.most_prompts
        rows.append([name, *(f"{figure:.1%}" for figure in figures)])
    print(
        as_markdown(
            ["Candidate", "Regressed", "Passed", "Regressed, early", "Passed, early", "Prompts used, mean", "At most"],
            rows,
        )
    )


if __name__ == "__main__":
    main()
