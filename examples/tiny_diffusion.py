"""A tiny text-to-video diffusion model, trained on `shapes` clips in a few CPU minutes.

    python examples/tiny_diffusion.py results/tiny
    vbench evaluate --generator examples/tiny_diffusion.py:factory --checkpoint results/tiny/step_1200.pt \
        --full_json_dir demo --profile lite --samples_per_prompt 1 --output_path results/tiny
"""

import argparse
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import trange

from vbench.generation.shapes import Defects, draw
from vbench.suite.suites import bundled, standard_suite

FRAMES, SIDE, WORDS, WIDTH = 8, 32, 128, 48


def bag_of_words(prompt: str) -> Tensor:
    return torch.zeros(WORDS).index_fill_(
        0, torch.tensor([zlib.crc32(word.encode()) % WORDS for word in prompt.split()]), 1
    )


class Denoiser(nn.Module):
    """Predicts the clean video from a noisy one, on patches of 4x4 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Conv3d(3, WIDTH, (1, 4, 4), (1, 4, 4))
        self.positions = nn.Parameter(torch.zeros(WIDTH, FRAMES, SIDE // 4, SIDE // 4))
        self.condition = nn.Sequential(nn.Linear(WORDS + 8, 128), nn.SiLU(), nn.Linear(128, 2 * WIDTH))
        self.blocks = nn.ModuleList(nn.Sequential(nn.SiLU(), nn.Conv3d(WIDTH, WIDTH, 3, padding=1)) for _ in range(6))
        self.leave = nn.ConvTranspose3d(WIDTH, 3, (1, 4, 4), (1, 4, 4))

    def forward(self, noisy: Tensor, noise_level: Tensor, words: Tensor) -> Tensor:
        waves = (noise_level[:, None] * torch.arange(1, 9, device=noisy.device) * torch.pi).cos()
        scale, shift = self.condition(torch.cat([words, waves], dim=1))[..., None, None, None].chunk(2, dim=1)
        x = self.enter(noisy) + self.positions
        for block in self.blocks:
            x = x + block(F.group_norm(x, 4) * (1 + scale) + shift)
        return self.leave(x)


def train(folder: Path, steps: int, early: int) -> None:
    torch.manual_seed(0)
    prompts = [prompt.text for prompt in standard_suite(bundled("demo")).prompts] * 20
    clips = np.array([list(draw(prompt, seed, FRAMES, SIDE, SIDE, Defects())) for seed, prompt in enumerate(prompts)])
    videos = torch.from_numpy(clips).permute(0, 4, 1, 2, 3) / 127.5 - 1
    words = torch.stack([bag_of_words(prompt) for prompt in prompts])
    model = Denoiser()
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    folder.mkdir(parents=True, exist_ok=True)
    for step in trange(1, steps + 1, desc="Training"):
        chosen, level = torch.randint(len(videos), (12,)), torch.rand(12).sqrt()
        noisy = videos[chosen].lerp(torch.randn_like(videos[chosen]), level.view(-1, 1, 1, 1, 1))
        optimiser.zero_grad()
        F.mse_loss(model(noisy, level, words[chosen]), videos[chosen]).backward()
        optimiser.step()
        schedule.step()
        if step in (early, steps):
            torch.save(model.state_dict(), folder / f"step_{step}.pt")


def factory(device: torch.device, checkpoint: str, steps: int = 20) -> Callable[[str, int], Tensor]:
    model = Denoiser().to(device).eval()
    model.load_state_dict(torch.load(checkpoint, map_location=device))

    @torch.no_grad()
    def generate(prompt: str, seed: int) -> Tensor:
        video = torch.randn(1, 3, FRAMES, SIDE, SIDE, generator=torch.Generator().manual_seed(seed)).to(device)
        for left in range(steps, 0, -1):
            clean = model(video, video.new_tensor([left / steps]), bag_of_words(prompt)[None].to(device))
            video = video.lerp(clean, 1 / left)
        return F.interpolate(video[0].transpose(0, 1), scale_factor=4, mode="bilinear").clamp(-1, 1) / 2 + 0.5

    return generate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--early", type=int, default=10, help="the step of the early checkpoint")
    arguments = parser.parse_args()
    train(arguments.folder, arguments.steps, arguments.early)
