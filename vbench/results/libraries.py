"""The versions of the libraries that can move a score."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata

import av

_DISTRIBUTIONS = (
    "av",
    "diffusers",
    "ftfy",
    "numpy",
    "opencv-python",
    "opencv-python-headless",
    "peft",
    "pillow",
    "scenedetect-headless",
    "timm",
    "tokenizers",
    "torch",
    "torchvision",
    "transformers",
    "vbench-harness",
)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed versions, without importing the libraries."""
    versions = {"python": platform.python_version(), "ffmpeg": av.ffmpeg_version_info}
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
