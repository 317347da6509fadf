"""Hand a pipeline's frames on as its VAE decodes them, so that the whole float video never exists."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from vbench.errors import InputError
from vbench.group import Group

OnFrames = Callable[[Tensor], None]  # takes (T, 3, H, W) from 0 to 1

# Their decoders run once for each chunk, and nothing is blended afterwards.
_CHUNKED = ("AutoencoderKLWan", "AutoencoderKLCogVideoX")


def run_streamed(pipeline: Any, arguments: dict[str, Any], on_frames: OnFrames | None, group: Group) -> Tensor | None:
    """Run the pipeline on every rank of the group. Only the first decodes; without a callback it returns the video."""
    if len(set(group.gather(on_frames is None))) > 1:
        raise InputError("Either all ranks of a group stream their frames, or none does.")
    held: list[Exception] = []

    def publish(frames: Tensor) -> None:
        # Raised inside the decode, an error would leave the VAE's cache filled.
        try:
            if on_frames and len(frames) and not held:
                on_frames(frames)
        except Exception as error:
            held.append(error)

    video = None
    with group.together():
        if group.rank:
            pipeline(**arguments, output_type="latent")
        elif on_frames is None:
            video = pipeline(**arguments, output_type="pt").frames[0]
        else:
            with _chunks_to(publish, pipeline):
                publish(pipeline(**arguments, output_type="pt").frames[0])
        if held:
            raise held[0]
    return video


@contextmanager
def _chunks_to(publish: OnFrames, pipeline: Any) -> Iterator[None]:
    """Any other VAE is left alone, and its video arrives as one chunk."""
    vae = pipeline.vae
    if type(vae).__name__ not in _CHUNKED or vae.use_tiling:
        yield
        return

    def divert(_: Any, __: Any, output: Any) -> Any:
        chunk = finished = output[0] if isinstance(output, tuple) else output
        if type(vae).__name__ == "AutoencoderKLWan":
            from diffusers.models.autoencoders.autoencoder_kl_wan import unpatchify

            finished = unpatchify(chunk, vae.config.patch_size or 1).clamp(-1, 1)
        publish(pipeline.video_processor.postprocess_video(finished, output_type="pt")[0])
        nothing = chunk[:, :, :0].clone()
        return (nothing, *output[1:]) if isinstance(output, tuple) else nothing

    with vae.decoder.register_forward_hook(divert):
        yield
