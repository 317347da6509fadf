"""DreamSim's ensemble: DINO, CLIP and OpenCLIP, each ViT-B/16, with a LoRA merged into their attention."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch

from vbench import files
from vbench.models import pixels
from vbench.models.clip import quick_gelu_mlp
from vbench.models.dino import Embedding
from vbench.models.layers import Floats, unit
from vbench.models.transformer import Block, class_token
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels


def _blocks(w: Weights, lora: Weights, scale: float, eps: float, quick_gelu: bool = False) -> list[Block]:
    def block(w: Weights, lora: Weights) -> Block:
        qkv, bias = w.affine("attn.qkv")
        qkv += scale * lora["attn.qkv.lora_B.weight"] @ lora["attn.qkv.lora_A.weight"]
        mlp = (
            quick_gelu_mlp(w / "mlp", "fc1", "fc2")
            if quick_gelu
            else (w.linear("mlp.fc1", "gelu"), w.linear("mlp.fc2"))
        )
        return Block(w.norm("norm1", eps), w.linear_of(qkv, bias), w.linear("attn.proj"), w.norm("norm2", eps), *mlp)

    return [block(w / "blocks" / index, lora / "model.blocks" / index) for index in range(12)]


class DreamSim:
    def __init__(
        self, placement: Placement, dino: Path, clip: Path, open_clip: Path, adapter: Path, config: Path
    ) -> None:
        self.device = placement.device
        settings = json.loads(files.read_text(config))
        scale, lora = (
            settings["lora_alpha"] / settings["r"],
            placement.open(adapter) / "base_model.model.extractor_list",
        )
        w = placement.open(dino)
        self.dino = Embedding(w), _blocks(w, lora / 0, scale, 1e-6)
        self.clips = []
        for index, path in enumerate((clip, open_clip), 1):
            w = placement.open(path)
            blocks = _blocks(w, lora / index, scale, 1e-5, quick_gelu=path is clip)
            self.clips.append((Embedding(w), w.norm("pos_drop", 1e-5), blocks, w.norm("norm", 1e-5), w["proj"]))

    def features(self, frames: Sequence[Pixels]) -> Floats:
        images = pixels.resized(frames, (224, 224), "bicubic", self.device, antialias=True)
        embed, blocks = self.dino
        parts = [class_token(blocks, embed(pixels.normalised(images, pixels.IMAGENET)))]  # before DINO's last norm
        for embed, norm_in, blocks, norm_out, projection in self.clips:
            parts.append(
                norm_out(class_token(blocks, norm_in(embed(pixels.normalised(images, pixels.CLIP))))) @ projection
            )
        joined = torch.cat(parts, dim=1)
        return unit(joined - joined.mean(dim=1, keepdim=True))
