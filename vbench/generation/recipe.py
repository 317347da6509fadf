"""What decides a generator's videos, so that one run never takes another's for its own."""

import math
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from vbench import distributed, files
from vbench.assets.cache import remembered_hash
from vbench.errors import InputError
from vbench.file_state import HashedFile
from vbench.generation.factories import find_source_root, source_file, split_factory
from vbench.generation.settings import GenerationSettings
from vbench.redaction import redact_text
from vbench.video.encode import CODEC, CODEC_OPTIONS

# What trainers call the weights inside each checkpoint's directory.
_GENERIC_NAME = re.compile(
    r"transformer|(model|(diffusion_)?pytorch_model|pytorch_lora_weights|adapter_model)\.(safetensors|bin|pth?|ckpt)"
)


@dataclass(frozen=True)
class Recipe:
    """A generator with its settings, identified by content."""

    settings: GenerationSettings
    fps: float | None
    hashes: dict[str, str]  # of the generator, its weights, and the files that its arguments name
    named_files: list[HashedFile]  # the files behind `hashes`, to check that they are the ones that get loaded
    generator_directory: str  # of a user's factory, whose further files are recorded; otherwise empty

    @property
    def facts(self) -> dict[str, Any]:
        """By content and not by path: a checkpoint that is saved over is another model; a moved one is not."""
        settings = self.settings
        return {
            "function": (split_factory(settings.generator) or [None])[-1],
            "hashes": self.hashes,
            "arguments": settings.arguments,
            "seed": settings.seed,
            "fps": self.fps,
            "tiling": asdict(settings.tiling) if settings.tiling else None,
            "rewrite_model": settings.rewrite_model,
            "codec": {"name": CODEC, **CODEC_OPTIONS},
        }

    @property
    def fingerprint(self) -> str:
        return files.value_hash(self.facts)[:16]

    @property
    def name(self) -> str:
        """The run's default name: that of the weights or, where theirs is generic, of the directory that holds them."""
        settings = self.settings
        location = (
            settings.lora or settings.checkpoint or (split_factory(settings.generator) or [settings.generator])[0]
        )
        if "://" in location:  # the rest may hold credentials or a signature
            url = urlsplit(location)
            return redact_text(PurePosixPath(url.path).name or url.hostname or url.scheme)
        path = Path(os.path.abspath(location))
        while (settings.lora or settings.checkpoint or path.is_dir()) and _GENERIC_NAME.fullmatch(path.name):
            path = path.parent
        return redact_text(path.stem if path.is_file() else path.name.removeprefix("vbench.generation."))

    @property
    def checkpoint_directory(self) -> str:
        """The absolute parent of --checkpoint, or an empty string if that is not a path."""
        checkpoint = self.settings.checkpoint
        return os.path.dirname(os.path.abspath(checkpoint)) if checkpoint and os.path.exists(checkpoint) else ""

    @property
    def group_size(self) -> int:
        """How many ranks share one sample."""
        if self.settings.tiling is None:
            return self.settings.ulysses
        ranks, tiles = distributed.get_world_size(), math.prod(self.settings.tiling.counts)
        return max(size for size in range(1, min(ranks, tiles) + 1) if ranks % size == 0)


def identify(settings: GenerationSettings, fps: float | None) -> Recipe:
    """Check the settings, and hash the files that they name."""
    if (ranks := distributed.get_world_size()) % settings.ulysses:
        raise InputError(f"--ulysses {settings.ulysses} does not divide the number of ranks, {ranks}.")
    paths, hashes, generator_directory = {}, {}, ""
    if factory := split_factory(settings.generator):
        for flag, used in {"lora": settings.lora, "ulysses": settings.ulysses > 1, "tiles": settings.tiling}.items():
            if used:
                raise InputError(f"--{flag} works on diffusers pipelines, and {settings.generator} is not one.")
        paths["generator"] = source_file(factory[0])
        generator_directory = find_source_root(factory[0])
    else:
        from vbench.generation.pipelines import check_request, pipeline_folder

        check_request(settings)
        if os.path.exists(settings.generator):
            paths["generator"] = Path(settings.generator)
        else:  # a snapshot from the hub never changes, and other nodes may not have it yet
            hashes["generator"] = remembered_hash(pipeline_folder(settings.generator))
    locations = {"checkpoint": settings.checkpoint, "lora": settings.lora, "rewrites": settings.rewrite_file}
    for role, location in locations.items():
        if location is not None and os.path.exists(location):
            paths[role] = Path(location)
        elif location is not None:  # a factory may take a checkpoint that is no path, such as a tag
            hashes[role] = files.value_hash(str(location))
    named_files = {role: HashedFile.from_path(path, remembered_hash) for role, path in paths.items()}
    hashes |= {role: file.content_hash for role, file in named_files.items()}
    # These are not among `named_files`, because the generator may write to one, such as its log.
    for name, value in settings.arguments.items():
        if isinstance(value, str) and os.path.isfile(value):
            hashes[f"arguments.{name}"] = remembered_hash(Path(value))
    return Recipe(settings, fps, hashes, list(named_files.values()), generator_directory)
