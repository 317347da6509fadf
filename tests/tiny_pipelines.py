"""Real diffusers pipelines, tiny and random. Their sizes are odd on purpose: 5 heads, and 45 or 27 tokens."""

import string

import diffusers
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

CALL = {"num_frames": 17, "height": 48, "width": 48, "num_inference_steps": 2, "max_sequence_length": 16}
ARGUMENTS = {
    "ltx": CALL | {"height": 96, "width": 96},
    "cogvideox": CALL | {"num_frames": 25, "height": 32, "width": 32},
}


def arguments(name):
    return ARGUMENTS.get(name, CALL)


def _tokenizer():
    characters = Tokenizer(
        models.WordLevel({token: i for i, token in enumerate(["<pad>", "<unk>", *string.ascii_lowercase])}, "<unk>")
    )
    characters.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=characters, pad_token="<pad>", unk_token="<unk>")


def _t5(kind="T5"):
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=32, d_model=16, d_kv=4, d_ff=16, num_layers=1, num_heads=2
    )
    return {"tokenizer": _tokenizer(), "text_encoder": getattr(transformers, f"{kind}EncoderModel")(config)}


def _wan_transformer():
    return diffusers.WanTransformer3DModel(
        num_attention_heads=5,
        attention_head_dim=12,
        in_channels=4,
        out_channels=4,
        text_dim=16,
        freq_dim=16,
        ffn_dim=32,
        num_layers=2,
        rope_max_seq_len=32,
    )


def wan(vae=(), **extra):
    sizes = {
        "base_dim": 16,
        "z_dim": 4,
        "dim_mult": [1, 1, 1, 1],
        "num_res_blocks": 1,
        "latents_mean": [0.0] * 4,
        "latents_std": [1.0] * 4,
    }
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    return diffusers.WanPipeline(
        **_t5("UMT5"),
        vae=diffusers.AutoencoderKLWan(**sizes, **dict(vae)),
        scheduler=scheduler,
        transformer=_wan_transformer(),
        **extra,
    )


def wan22():
    """Two transformers, a timestep for each token, and the patched VAE."""
    vae = {"patch_size": 2, "in_channels": 12, "out_channels": 12, "scale_factor_spatial": 16}
    return wan(vae, transformer_2=_wan_transformer(), boundary_ratio=0.5, expand_timesteps=True)


ARGUMENTS["wan22"] = CALL | {"height": 96, "width": 96}


def ltx():
    widths, ones = (8, 8, 8, 8), (1,) * 5
    vae = diffusers.AutoencoderKLLTXVideo(
        latent_channels=8,
        block_out_channels=widths,
        decoder_block_out_channels=widths,
        layers_per_block=ones,
        decoder_layers_per_block=ones,
    )
    transformer = diffusers.LTXVideoTransformer3DModel(
        in_channels=8,
        out_channels=8,
        num_attention_heads=5,
        attention_head_dim=12,
        cross_attention_dim=60,
        num_layers=2,
        caption_channels=16,
    )
    return diffusers.LTXPipeline(
        **_t5(), vae=vae, transformer=transformer, scheduler=diffusers.FlowMatchEulerDiscreteScheduler()
    )


def cogvideox():
    vae = diffusers.AutoencoderKLCogVideoX(
        block_out_channels=(8, 8, 8, 8), latent_channels=4, layers_per_block=1, norm_num_groups=2
    )
    transformer = diffusers.CogVideoXTransformer3DModel(
        num_attention_heads=2,
        attention_head_dim=16,
        in_channels=4,
        out_channels=4,
        time_embed_dim=8,
        text_embed_dim=16,
        num_layers=1,
        sample_width=4,
        sample_height=4,
        sample_frames=25,
        max_text_seq_length=16,
    )
    return diffusers.CogVideoXPipeline(
        **_t5(), vae=vae, transformer=transformer, scheduler=diffusers.CogVideoXDDIMScheduler()
    )


def hunyuan():
    vae = diffusers.AutoencoderKLHunyuanVideo(
        latent_channels=4, block_out_channels=(8, 8, 8, 8), layers_per_block=1, norm_num_groups=4
    )
    transformer = diffusers.HunyuanVideoTransformer3DModel(
        in_channels=4,
        out_channels=4,
        num_attention_heads=2,
        attention_head_dim=10,
        num_layers=1,
        num_single_layers=1,
        num_refiner_layers=1,
        text_embed_dim=16,
        pooled_projection_dim=8,
        rope_axes_dim=(2, 4, 4),
    )
    small = {"vocab_size": 32, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    return diffusers.HunyuanVideoPipeline(
        text_encoder=transformers.LlamaModel(transformers.LlamaConfig(hidden_size=16, **small)),
        text_encoder_2=transformers.CLIPTextModel(
            transformers.CLIPTextConfig(hidden_size=8, bos_token_id=0, eos_token_id=2, **small)
        ),
        tokenizer=_tokenizer(),
        tokenizer_2=_tokenizer(),
        vae=vae,
        transformer=transformer,
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
    )


ARGUMENTS["hunyuan"] = CALL | {
    "num_frames": 9,
    "height": 32,
    "width": 32,
    "prompt_template": {"template": "{}", "crop_start": 0},
}
BUILDERS = {build.__name__: build for build in (wan, wan22, ltx, cogvideox, hunyuan)}


def save_all(folder):
    for name, build in BUILDERS.items():
        torch.manual_seed(0)
        build().save_pretrained(folder / name)
    return folder


def load(folder, name, group=None, **settings):
    from vbench.generation.pipelines import PipelineGenerator
    from vbench.generation.settings import GenerationSettings
    from vbench.group import Group

    chosen = GenerationSettings(str(folder / name), arguments(name), **settings)
    return PipelineGenerator(chosen, None, torch.device("cpu"), group or Group())
