"""Generate with a diffusers pipeline from a folder or the hub."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from transformers.utils import logging as transformers_logging

from vbench import files
from vbench.errors import InputError, VideoError, reason_for
from vbench.generation import finetuned
from vbench.generation.settings import GenerationSettings
from vbench.generation.streaming import OnFrames, run_streamed
from vbench.generation.tiles import Tiled
from vbench.generation.ulysses import SHAREABLE, share_tokens
from vbench.group import Group
from vbench.names import choose
from vbench.video.images import image_pixels, open_video

try:
    import diffusers
except ImportError:
    raise InputError('That generator needs diffusers. In the checkout, run: pip install ".[diffusers]"') from None

_LOADING_ARGUMENTS = ("dtype", "vae_tiling")
_OURS_TO_SET = ("prompt", "generator", "output_type", "return_dict", "num_videos_per_prompt", "callback_on_step_end")


def pipeline_folder(generator: str) -> Path:
    if Path(generator).joinpath("model_index.json").is_file():
        return Path(generator)
    if Path(generator).exists() or generator.count("/") != 1 or generator.startswith((".", "/")):
        raise InputError(
            f"The generator {generator!r} is not shapes, a folder with a "
            "model_index.json, a hub id, or file.py:factory."
        )
    try:
        return Path(diffusers.DiffusionPipeline.download(generator))
    except Exception as error:
        raise InputError(f"Cannot get the generator {generator} from the hub: {reason_for(error)}") from None


def _class_of(folder: Path) -> Any:
    """The concrete class, because DiffusionPipeline itself ignores a transformer that is passed for Wan."""
    try:
        return getattr(diffusers, json.loads(files.read_text(folder / "model_index.json"))["_class_name"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / 'model_index.json'} names no pipeline of diffusers ({error}).") from None


def _parameters(pipeline: Any) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(pipeline.__call__).parameters.items()}


def check_request(settings: GenerationSettings) -> None:
    """Refuse what can be refused before the weights are read."""
    kind = _class_of(pipeline_folder(settings.generator))
    known = [name for name in (*_parameters(kind), *_LOADING_ARGUMENTS) if name not in (*_OURS_TO_SET, "self")]
    for name in settings.arguments:
        choose(f"argument of {kind.__name__}", name, known)
    for path in filter(None, (settings.checkpoint, settings.lora)):
        if not Path(path).exists():
            raise InputError(f"There is no file or folder {path}.")


class PipelineGenerator:
    def __init__(
        self,
        settings: GenerationSettings,
        fps: float | None,
        device: torch.device,
        group: Group,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self._group, self._on_step, self._step = group, on_step, 0
        try:
            self.pipeline = _load(settings, device)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Cannot load the generator {settings.generator}: {reason_for(error)}") from error
        self._arguments = {name: value for name, value in settings.arguments.items() if name not in _LOADING_ARGUMENTS}
        parameters = _parameters(self.pipeline)
        if fps and "frame_rate" in parameters:
            self._arguments.setdefault("frame_rate", fps)
        used = {name: value for name, value in parameters.items() if name not in _OURS_TO_SET} | self._arguments
        self.fps = fps or used.get("frame_rate") or _native_fps(self.pipeline)
        self.sampler = {
            "pipeline": type(self.pipeline).__name__,
            "scheduler": {
                "name": type(self.pipeline.scheduler).__name__,
                **json.loads(self.pipeline.scheduler.to_json_string()),
            },
            "dtype": str(self.pipeline.dtype).removeprefix("torch."),
            **{name: value for name, value in used.items() if isinstance(value, int | float | str)},
        }
        if settings.ulysses > 1 or settings.tiling:
            self._share(settings)

    def _share(self, settings: GenerationSettings) -> None:
        transformers = list(finetuned.transformers_of(self.pipeline).values())
        if not transformers or any(type(each).__name__ not in SHAREABLE for each in transformers):
            flag = "--tiles" if settings.tiling else "--ulysses"
            raise InputError(f"{flag} works on Wan and LTX, not on {type(self.pipeline).__name__}.")
        for transformer in transformers:
            if settings.tiling:
                transformer.forward = Tiled(transformer, settings.tiling, self._group, lambda: self._step)
            else:
                share_tokens(transformer, self._group)

    def __call__(self, prompt: str, seed: int, **conditions: str) -> torch.Tensor | None:
        """The whole video as (T, 3, H, W) from 0 to 1, on the group's first rank."""
        return self.stream(prompt, seed, None, **conditions)

    def stream(self, prompt: str, seed: int, on_frames: OnFrames | None, **conditions: str) -> torch.Tensor | None:
        pipeline = self._pipeline_for(conditions)
        arguments = {
            **self._arguments,
            **{kind: _read_condition(kind, Path(path)) for kind, path in conditions.items()},
            "prompt": prompt,
            # On the CPU, so that the noise is the same on any device.
            "generator": torch.Generator("cpu").manual_seed(seed),
            "callback_on_step_end": self._after_step,
        }
        accepted = _parameters(pipeline)
        self._step = 0
        return run_streamed(pipeline, {k: v for k, v in arguments.items() if k in accepted}, on_frames, self._group)

    def _after_step(self, pipeline: Any, step: int, timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
        self._step = step + 1
        self._on_step()
        return tensors

    def _pipeline_for(self, conditions: dict[str, str]) -> Any:
        """The loaded pipeline, or its sibling on the same weights that takes an image or a video."""
        if conditions.keys() <= _parameters(self.pipeline).keys():
            return self.pipeline
        name = type(self.pipeline).__name__
        sibling = getattr(diffusers, name.replace("Pipeline", f"{next(iter(conditions)).title()}ToVideoPipeline"), None)
        if sibling is None or not conditions.keys() <= _parameters(sibling).keys():
            raise VideoError(f"{name} cannot be conditioned on {' and '.join(conditions)}")
        parts = {**self.pipeline.config, **self.pipeline.components}
        wanted = inspect.signature(sibling).parameters
        if parts.get("transformer_2") is not None and "transformer_2" not in wanted:
            raise VideoError(f"{sibling.__name__} cannot use both transformers of this model")
        pipeline = sibling(**{name: parts[name] for name in wanted if name in parts})
        pipeline.set_progress_bar_config(disable=True)
        return pipeline


def _load(settings: GenerationSettings, device: torch.device) -> Any:
    folder = pipeline_folder(settings.generator)
    kind = _class_of(folder)
    default = "float32" if device.type == "cpu" else "bfloat16"
    dtype = getattr(
        torch, choose("dtype", settings.arguments.get("dtype", default), ("float32", "bfloat16", "float16"))
    )
    diffusers.utils.logging.disable_progress_bar()
    transformers_logging.disable_progress_bar()
    # Wan's VAE is unstable in half precision.
    dtypes = {"default": dtype, "vae": torch.float32 if kind.__name__.startswith("Wan") else dtype}
    pipeline = kind.from_pretrained(folder, dtype=dtypes)
    finetuned.require_whole(pipeline, folder)
    if settings.checkpoint:
        finetuned.load_checkpoint(pipeline, Path(settings.checkpoint))
    if settings.lora:
        finetuned.load_lora(pipeline, Path(settings.lora))
    if settings.arguments.get("vae_tiling"):
        pipeline.vae.enable_tiling()
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)


def _native_fps(pipeline: Any) -> float:
    """No saved config holds the rate that a model was trained at."""
    name = type(pipeline).__name__
    if name.startswith("Wan"):
        return 24 if pipeline.config.get("expand_timesteps") else 16
    if name.startswith("CogVideoX"):
        return 16 if pipeline.transformer.config.patch_size_t else 8
    if name.startswith("HunyuanVideo"):
        return 24
    raise InputError(f"The frame rate of {name} is not known, and dynamic_degree depends on it. Give --fps.")


def _read_condition(kind: str, path: Path) -> Any:
    if kind == "video":
        return [Image.fromarray(frame.pixels()) for frame in open_video(path).frames()]
    with Image.open(path) as image:
        return Image.fromarray(image_pixels(ImageOps.exif_transpose(image)))
