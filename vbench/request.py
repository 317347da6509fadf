"""Everything that a user can ask of one evaluation. The command line and the Python interface both build this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vbench.errors import InputError
from vbench.generation.settings import GenerationSettings
from vbench.names import DEFAULT_CLIP_LENGTHS, IMAGING_MODES, MODES, PRECISIONS, PROFILES, choose
from vbench.results.gate_options import GateOptions
from vbench.scheduling import STALL_TIMEOUT
from vbench.suite.samples import SAMPLES_PER_PROMPT, Prompt

MAX_SAMPLES_PER_PROMPT = 10_000


@dataclass(frozen=True)
class Request:
    videos_path: Path | None = None
    output_path: Path = Path("results")
    dimensions: tuple[str, ...] | None = None  # None: all that the profile and the prompts allow
    mode: str | None = None
    suite_path: Path | None = None
    category: str | None = None
    prompts: Sequence[Prompt] | None = None
    samples_per_prompt: int | None = None
    limit: int | None = None
    static_filter: bool | None = None  # None: when generating for the official suite
    read_frame: bool = False
    fps: float | None = None
    profile: str = "official"
    precision: str = "auto"
    device: Any = None  # one device or several
    imaging_mode: str = "longer"
    name: str | None = None  # of the leaderboard row
    file_stem: str | None = None  # of the two result files
    generation: GenerationSettings | None = None
    clip_lengths: str = DEFAULT_CLIP_LENGTHS
    split_scenes: bool = False
    baseline: str | None = None
    gate_options: GateOptions = field(default_factory=GateOptions)
    stop_early: bool = False
    stall_timeout: float = STALL_TIMEOUT

    def __post_init__(self) -> None:
        choose("profile", self.profile, PROFILES)
        choose("precision", self.precision, PRECISIONS)
        choose("imaging mode", self.imaging_mode, IMAGING_MODES)
        if self.mode is not None:
            choose("mode", self.mode, MODES)
        for name in ("samples_per_prompt", "limit", "fps", "stall_timeout"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be more than 0, not {value}.")
        if self.count > MAX_SAMPLES_PER_PROMPT:
            raise InputError(f"samples_per_prompt is {self.count:,}, and the limit is {MAX_SAMPLES_PER_PROMPT:,}.")
        if self.videos_path is None and self.generation is None:
            raise InputError("There is nothing to score: give a videos_path or a generator.")
        if self.stop_early and not self.baseline:
            raise InputError("--stop_early needs a --baseline.")
        if self.prompts is not None and self.mode is not None and not self.mode.endswith("custom_input"):
            raise InputError(f"Prompts of your own need --mode custom_input, not {self.mode}.")

    @property
    def is_custom(self) -> bool:
        return self.mode.endswith("custom_input") if self.mode else self.prompts is not None

    @property
    def count(self) -> int:
        return self.samples_per_prompt or SAMPLES_PER_PROMPT
