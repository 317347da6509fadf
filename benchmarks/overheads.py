"""What the harness adds: to generation, and to the ideal time when one worker is slow.

torchrun --standalone --nproc_per_node 2 -m benchmarks.overheads ranks
python -m benchmarks.overheads pool
python -m benchmarks.overheads generation --generator FOLDER --generator_args JSON
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from typing import Any

from vbench import InferencePool, distributed
from vbench.scheduling import Team

# The seconds that each of 120 videos of unequal length takes.
_DURATIONS = [random.Random(index).uniform(0.02, 0.12) for index in range(120)]


def against_ideal(what: str, taken: float, slowdowns: list[int]) -> None:
    ideal = sum(_DURATIONS) / sum(1 / slowdown for slowdown in slowdowns)
    distributed.print0(f"{what}: {taken:.2f} s, {taken / ideal:.2f}x the ideal time")


def ranks(_: argparse.Namespace) -> None:
    distributed.dist_init()
    team = Team()
    slowdowns, started = [5] + [1] * (team.size - 1), time.perf_counter()
    team.map(lambda seconds: time.sleep(seconds * slowdowns[team.rank]), sorted(_DURATIONS, reverse=True))
    against_ideal(f"{team.size} ranks, one of them 5 times slower", time.perf_counter() - started, slowdowns)


def pool(_: argparse.Namespace) -> None:
    def load(slowdown: int) -> Any:
        def model(batch: list[float]) -> list[float]:
            time.sleep(sum(batch) * slowdown)
            return batch

        return model

    with InferencePool(load, [4, 1], batch_size=2) as devices:
        started = time.perf_counter()
        devices.generate_all(_DURATIONS, float)
        against_ideal("2 devices, one of them 4 times slower", time.perf_counter() - started, [4, 1])


def generation(arguments: argparse.Namespace) -> None:
    """The bare pipeline, which keeps no video, against all that it takes to have the files. Loading is left out."""
    from vbench.generation.pipelines import PipelineGenerator
    from vbench.generation.producer import Producer
    from vbench.generation.recipe import identify
    from vbench.generation.settings import GenerationSettings
    from vbench.group import Group
    from vbench.models.hardware import choose_device
    from vbench.suite.samples import Prompt, Sample

    settings = GenerationSettings(arguments.generator, json.loads(arguments.generator_args))
    pipeline, bare, ours = PipelineGenerator(settings, None, choose_device(None), Group()).pipeline, [], []
    with tempfile.TemporaryDirectory() as folder:
        producer = Producer(identify(settings, None), Path(folder), Path(folder), None, Team())
        for index in range(6):
            started = time.perf_counter()
            pipeline(prompt="a cat", **settings.arguments)
            bare.append(time.perf_counter() - started)
            producer.produce([Sample(Prompt("a cat"), index, Path(folder, f"{index}.mp4"), ())])
            ours.append(time.perf_counter() - started - bare[-1])
    alone, harnessed = sum(bare[1:]) / 5, sum(ours[1:]) / 5
    print(f"A video takes {alone:.2f} s alone and {harnessed:.2f} s in the harness: {harnessed / alone - 1:+.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranks, pool, generation)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--generator", help="a diffusers folder or hub id")
    parser.add_argument("--generator_args", default="{}")
    given = parser.parse_args()
    parts[given.part](given)
