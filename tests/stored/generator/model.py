import numpy as np


def factory(device, checkpoint, step=10, frames=4):
    def generate(prompt, seed, image=None):
        video = np.tile(np.random.default_rng(seed).integers(0, 100, (1, 16, 16, 3), np.uint8), (frames, 1, 1, 1))
        video[1::2] += np.uint8(step + seed % 5)
        return video

    return generate
