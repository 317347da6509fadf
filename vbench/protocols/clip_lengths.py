"""How long the clips of each prompt's videos are."""

import math
from collections.abc import Sequence
from pathlib import Path

from vbench import files
from vbench.errors import InputError
from vbench.names import DEFAULT_CLIP_LENGTHS, DIMENSIONS
from vbench.suite.samples import Prompt

CUSTOM_SECONDS = 2.0

# VBench-Long's four files, by their names.
_BUILT_IN = {
    DEFAULT_CLIP_LENGTHS: dict.fromkeys(DIMENSIONS, 2.0)
    | dict.fromkeys(("human_action", "temporal_style", "overall_consistency"), 10.0),
    "clip_length_short.yaml": dict.fromkeys(DIMENSIONS, 2.0),
    "clip_length_1.0.yaml": dict.fromkeys(DIMENSIONS, 1.0),
    "clip_length_0.5.yaml": dict.fromkeys(DIMENSIONS, 0.5),
}


def read_clip_lengths(config: str) -> dict[str, float]:
    if config in _BUILT_IN:
        return _BUILT_IN[config]
    import yaml

    try:
        lengths = {name: float(seconds) for name, seconds in yaml.safe_load(files.read_text(Path(config))).items()}
    except InputError as error:
        raise InputError(f"{error} --clip_length_config takes a YAML file or one of {', '.join(_BUILT_IN)}.") from None
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{config} must give seconds for each dimension, as in 'scene: 2' ({error}).") from None
    for name, seconds in lengths.items():
        if name not in DIMENSIONS or not 0 < seconds < math.inf:
            raise InputError(f"{config} has '{name}: {seconds:g}', which is not a dimension and its seconds.")
    return _BUILT_IN[DEFAULT_CLIP_LENGTHS] | lengths


def seconds_by_prompt(prompts: Sequence[Prompt], lengths: dict[str, float]) -> dict[str, float]:
    """The longest of all dimensions that list the prompt, so aesthetic_quality gets overall_consistency's 10 s."""
    seconds: dict[str, float] = {}
    for prompt in prompts:
        own = [lengths[dimension] for dimension in prompt.dimensions or ()] or [CUSTOM_SECONDS]
        seconds[prompt.text] = max(seconds.get(prompt.text, 0), *own)
    return seconds
