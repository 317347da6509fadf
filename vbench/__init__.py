"""A fast, distributed evaluation harness for video generation models that gives VBench's scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vbench.errors import InputError, VBenchError, VideoError

if TYPE_CHECKING:
    from vbench.api import VBench, release_models, score
    from vbench.pool import InferencePool

__all__ = ["InferencePool", "InputError", "VBench", "VBenchError", "VideoError", "release_models", "score"]

# Imported on first use, which keeps `vbench --help` quick.
_HOMES = {"VBench": "vbench.api", "score": "vbench.api", "release_models": "vbench.api", "InferencePool": "vbench.pool"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vbench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
