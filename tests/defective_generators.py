"""A small, sound generator, with one defect on demand."""

import sys

import numpy as np

from vbench.generation.shapes import Defects, draw


def factory(device, checkpoint, defect=None, shaking_prompts=0, log=None):
    def generate(prompt, seed, **inputs):
        if log:
            with open(log, "a") as file:
                file.write(f"{prompt}\n")
        if defect == "exit":
            sys.exit()
        if defect == "ignores_seed":
            seed = int(prompt.split()[-1])
        if defect == "one_clip":
            prompt, seed = "a still star 0", 0
        if checkpoint and defect != "ignores_checkpoint":
            seed += len(checkpoint)
        is_shaking = "still" in prompt and int(prompt.split()[-1]) < shaking_prompts
        defects = Defects(freeze=float(defect == "frozen"), jitter=float(is_shaking))
        frames = np.stack(list(draw(prompt, seed, 3 if defect == "truncated" else 5, 64, 48, defects)))
        if defect == "black":
            frames[:] = 0
        if defect == "noisy":
            frames = (frames + np.random.default_rng(seed).normal(0, 12, frames.shape)).clip(0, 255).astype(np.uint8)
        return frames

    return generate
