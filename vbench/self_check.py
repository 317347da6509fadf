"""Load a model and see that what it says depends on what it is shown."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vbench.errors import VideoError, reason_for
from vbench.generation.shapes import Defects, draw
from vbench.models import catalog
from vbench.models.catalog import Model
from vbench.models.store import ModelStore
from vbench.video.source import Pixels

_PROMPTS = ("a red circle", "a blue star and a yellow square")
_SIDE = 384

Trial = Callable[[Any, list[Pixels], str], Any]


def _grit(model: Any, frames: list[Pixels], _: str) -> Any:
    # Boxes may be few on a drawing, so the text decoder is tried on a fixed one.
    frame = model.detect(frames[:1], (_SIDE, _SIDE))[0]
    frame.corners = frame.corners.new_tensor([[0, 0, _SIDE, _SIDE]])
    model.labels([(frame, 0)])
    return frame.pyramid[2].cpu()


def _tag2text(model: Any, frames: list[Pixels], _: str) -> Any:
    model.captions(frames[:1])
    return model.tag_logits(model.image_tokens(frames[:1])).cpu()


_TRIALS: dict[Model[Any], Trial] = {
    catalog.AESTHETIC: lambda model, frames, _: model.scores(frames),
    catalog.AMT: lambda model, frames, _: model.between(frames),
    catalog.CLIP_TEXT: lambda model, _, text: model.feature(text),
    catalog.DETR: lambda model, frames, _: model.predict(frames[:1])[0],
    catalog.GRIT: _grit,
    catalog.MUSIQ: lambda model, frames, _: model.scores(frames, "longer"),
    catalog.RAFT: lambda model, frames, _: model.motion(frames, 0.05),
    catalog.TAG2TEXT: _tag2text,
    catalog.UMT: lambda model, frames, _: model.logits(model.crop(frames) * 8),
    catalog.VICLIP_TEXT: lambda model, _, text: model.feature(text),
    catalog.VICLIP_VIDEO: lambda model, frames, _: model.feature(model.crop(frames) * 4),
}


def try_model(model: Model[Any], device: Any, precision: str) -> None:
    trial = _TRIALS.get(model, lambda network, frames, _: network.features(frames))
    store = ModelStore(device, precision)
    with store.running([model]):
        network = store.get(model)
        try:
            first, second = (
                np.asarray(trial(network, list(draw(prompt, seed, 2, _SIDE, _SIDE, Defects())), prompt), np.float64)
                for seed, prompt in enumerate(_PROMPTS)
            )
        except RuntimeError as error:
            raise VideoError(reason_for(error)) from error
    if not np.isfinite(np.stack([first, second])).all():
        raise VideoError("its output is not finite")
    if np.allclose(first, second, rtol=1e-6, atol=0):
        raise VideoError("its output is the same for different inputs")
