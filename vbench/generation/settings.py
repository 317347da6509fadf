"""What the user says about generation."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vbench.errors import InputError


@dataclass(frozen=True)
class Tiling:
    counts: tuple[int, int, int]  # in time, height and width
    overlap: int = 4  # in tokens
    start_step: int = 0
    local_positions: bool = True

    def __post_init__(self) -> None:
        if min(self.counts) < 1 or self.overlap < 0 or self.start_step < 0:
            raise InputError("Tile counts must be at least 1, and the overlap and the start step at least 0.")

    @staticmethod
    def parse_counts(text: str) -> tuple[int, int, int]:
        if not (match := re.fullmatch(r"([0-9]+)x([0-9]+)x([0-9]+)", text.strip().lower())):
            raise InputError(f"--tiles takes counts in time, height and width, such as 1x2x2, not {text!r}.")
        return int(match[1]), int(match[2]), int(match[3])

    def __str__(self) -> str:
        return "tiles " + "x".join(map(str, self.counts)) + (f" from step {self.start_step}" if self.start_step else "")


@dataclass(frozen=True)
class GenerationSettings:
    generator: str
    arguments: dict[str, Any] = field(default_factory=dict)
    checkpoint: str | None = None
    lora: str | None = None
    seed: int = 0
    ulysses: int = 1
    tiling: Tiling | None = None
    rewrite_model: str | None = None
    rewrite_file: Path | None = None

    def __post_init__(self) -> None:
        if self.ulysses < 1:
            raise InputError(f"--ulysses must be at least 1, not {self.ulysses}.")
        if self.ulysses > 1 and self.tiling:
            raise InputError("--ulysses and --tiles both share one sample among ranks. Choose one.")
        if self.rewrite_model and self.rewrite_file:
            raise InputError("--rewrite_file stands in for --rewrite_model. Choose one.")
