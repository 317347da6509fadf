"""Generators that misbehave on purpose."""

import os
import signal
import time
from pathlib import Path

import numpy as np


def noise(device, checkpoint, log=None, pause=0.0, die_once=None, hang_on_rank=None, frames=4):
    log = log or os.environ.get("GENERATOR_LOG")

    def generate(prompt, seed, **conditions):
        if log:
            with open(log, "a") as file:
                file.write(f"{prompt}|{seed}\n")
        if (
            die_once
            and os.environ["RANK"] == "1"
            and len(Path(log).read_text().splitlines()) > 4
            and not os.path.exists(die_once)
        ):
            os.mkdir(die_once)
            os.kill(os.getpid(), signal.SIGKILL)
        if hang_on_rank is not None and os.environ["RANK"] == str(hang_on_rank):
            time.sleep(600)
        video = np.random.default_rng(seed).integers(
            0, 256 if checkpoint is None else 128, (frames, 32, 48, 3), np.uint8
        )
        yield video[:2]
        time.sleep(pause)
        if prompt == "raise":
            raise RuntimeError("out of ideas")
        yield video[2:]

    return generate


def sometimes_still(device, checkpoint, log):
    from vbench.generation.shapes import Defects, draw

    def generate(prompt, seed):
        still = seed % 2 and prompt != "never"
        with open(log, "a") as file:
            file.write(f"{prompt}|{bool(still)}\n")
        return list(draw("a still star" if still else "a star", seed, 8, 64, 64, Defects()))

    return generate
