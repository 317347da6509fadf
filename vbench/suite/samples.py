"""A prompt, one sample of it, and the file name that joins the two."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SAMPLES_PER_PROMPT = 5

_UNSAFE_IN_NAMES = re.compile(r'[/\\:*?"<>|\x00-\x1f]|^\.')
_INDEXED_STEM = re.compile(r"(.*)-([0-9]+)\s*", re.DOTALL)
_MAX_STEM_BYTES = 245  # file systems allow 255, and "-<index>.mp4" follows


@dataclass(frozen=True, eq=False)
class Prompt:
    text: str
    dimensions: tuple[str, ...] | None = None  # None: any
    auxiliary_info: dict[str, Any] = field(default_factory=dict)
    video: str | None = None  # the video to score or, for a generator, the one to condition on
    image: str | None = None  # the image to condition on
    output: str | None = None  # the name to generate under
    literal: str | None = None  # what ViCLIP reads in place of the text
    identifier: str | None = None  # the prompt file's id, after which a video may be named
    media_path: str | None = None  # a dataset's video: it is scored if it is there, and never conditioned on
    notes: tuple[str, ...] = ()  # how the prompt file was interpreted


@dataclass(frozen=True)
class Sample:
    prompt: Prompt
    index: int
    path: Path
    dimensions: tuple[str, ...]
    absence: str = ""  # why there is no video at `path`
    # SHA-256 of the image or video that a generator is conditioned on. None if the video is not generated here.
    input_hashes: dict[str, str] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class SampleSet:
    """The samples that were found, and notes on how the files were interpreted."""

    samples: list[Sample]
    notes: list[str]


def file_stem(prompt: str) -> str:
    """The prompt itself, as VBench names videos, wherever a file can be called that."""
    if _UNSAFE_IN_NAMES.search(prompt) or len(prompt.encode()) > _MAX_STEM_BYTES:
        return hashed_stem(prompt)
    return prompt


def hashed_stem(prompt: str) -> str:
    start = _UNSAFE_IN_NAMES.sub("_", prompt).encode()[:160].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(prompt.encode()).hexdigest()[:10]}"


def split_stem(stem: str) -> tuple[str, int | None]:
    """ "a cat-3" gives ("a cat", 3)."""
    match = _INDEXED_STEM.fullmatch(stem)
    return (match[1], int(match[2])) if match else (stem, None)


def tidy(text: str) -> str:
    """Without the differences that file systems and editors introduce unseen."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()
