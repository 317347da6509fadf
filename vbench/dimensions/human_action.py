"""human_action: whether UMT is confident of the Kinetics-400 action that the prompt names."""

import difflib
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from vbench import files
from vbench.assets import cache, table
from vbench.dimensions.base import Dimension, NoTarget, SampledPass, given
from vbench.errors import InputError
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt
from vbench.video.source import Pixels

_TOP = 5
# VBench rounds the sigmoid to four decimals, then asks for 0.85.
_CONFIDENT_LOGIT = math.log(0.84995 / 0.15005)
# A logit within this distance of a decision is computed again in fp32.
_NEAR = 0.25


class UmtPass(SampledPass):
    needs = (catalog.UMT,)

    def start(self) -> None:
        super().start()
        self._logits: dict[bool, np.ndarray] = {}

    def look(self, frames: Sequence[Pixels]) -> Sequence[Any]:
        return self.models.get(catalog.UMT).crop(frames)

    def logits(self, exact: bool = False) -> np.ndarray:
        if exact not in self._logits:
            self._logits[exact] = self.models.get(catalog.UMT, exact).logits(self.repeated(self.seen))
        return self._logits[exact]


@lru_cache
def _classes(path: Path) -> dict[str, int]:
    rows = (line.rsplit("\t", 1) for line in files.read_text(path).splitlines() if line.strip())
    return {name.lower(): int(index) for name, index in rows}


def action_of(prompt: Prompt) -> int:
    classes = _classes(cache.fetch(table.KINETICS_LABELS))
    stated = "human_action" in prompt.auxiliary_info
    text = given(prompt, "human_action", "action") if stated else prompt.text
    label = text.lower().split("person is ")[-1].strip(" .")
    label = re.split("[-_]", label)[0].strip()  # as VBench cuts a file's name
    if label not in classes:
        nearest = "".join(f"; the nearest is {name!r}" for name in difflib.get_close_matches(label, classes, n=1))
        raise (InputError if stated else NoTarget)(f"{label!r} is not a Kinetics-400 action{nearest}")
    return classes[label]


def _lead(logits: np.ndarray, action: int) -> float:
    """How far the action is above both the confidence limit and the fifth best of the other classes."""
    return float(logits[action] - max(_CONFIDENT_LOGIT, np.sort(np.delete(logits, action))[-_TOP]))


def is_recognised(seen: UmtPass, action: int) -> Measurement:
    lead = _lead(seen.logits(), action)
    if abs(lead) < _NEAR and seen.models.needs_settling(catalog.UMT):
        lead = _lead(seen.logits(exact=True), action)
    return Measurement(float(lead >= 0), details={"video_results": lead >= 0, "cor_num_per_video": int(lead >= 0)})


OFFICIAL = (Dimension("human_action", UmtPass, is_recognised, action_of, (table.KINETICS_LABELS,)),)
