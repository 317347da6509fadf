"""Every model, with its files. Importing this imports no network, so a run pays only for those that it loads."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from vbench.assets import table
from vbench.assets.table import Asset

if TYPE_CHECKING:
    from vbench.models import amt, clip, detr, dino, dis, dreamsim, grit, musiq, raft, tag2text, umt


@dataclass(frozen=True)
class Model[M]:
    home: str  # "module.Class" under vbench.models, called with a Placement and the assets' paths
    assets: tuple[Asset, ...] = ()  # a model without any needs neither torch nor a Placement
    # The kinds of device on which half precision is faster and has been measured to keep the scores: docs/precision.md
    half_on: tuple[str, ...] = ()


DINO: "Model[dino.Dino]" = Model("dino.Dino", (table.DINO,), ("cpu",))
DINOV2_SMALL: "Model[dino.DinoV2Small]" = Model("dino.DinoV2Small", (table.DINOV2_SMALL,), ("cpu",))
CLIP_IMAGES: "Model[clip.ClipImages]" = Model("clip.ClipImages", (table.CLIP_B32,), ("cpu",))
CLIP_TEXT: "Model[clip.ClipText]" = Model("clip.ClipText", (table.CLIP_B32, table.CLIP_VOCABULARY))
AESTHETIC: "Model[clip.Aesthetic]" = Model("clip.Aesthetic", (table.CLIP_L14, table.AESTHETIC_HEAD))
VICLIP_VIDEO: "Model[clip.ViClipVideo]" = Model("clip.ViClipVideo", (table.VICLIP,), ("cpu",))
VICLIP_TEXT: "Model[clip.ViClipText]" = Model("clip.ViClipText", (table.VICLIP, table.CLIP_VOCABULARY))
MUSIQ: "Model[musiq.Musiq]" = Model("musiq.Musiq", (table.MUSIQ,))
UMT: "Model[umt.Umt]" = Model("umt.Umt", (table.UMT,), ("cpu",))
RAFT: "Model[raft.Raft]" = Model("raft.Raft", (table.RAFT,), ("cpu",))
AMT: "Model[amt.Amt]" = Model("amt.Amt", (table.AMT,), ("cpu",))
DIS: "Model[dis.Dis]" = Model("dis.Dis")
GRIT: "Model[grit.Grit]" = Model("grit.Grit", (table.GRIT, table.BERT_VOCABULARY))
TAG2TEXT: "Model[tag2text.Tag2Text]" = Model(
    "tag2text.Tag2Text", (table.TAG2TEXT, table.TAG_NAMES, table.BERT_VOCABULARY)
)
DETR: "Model[detr.Detr]" = Model("detr.Detr", (table.DETR, table.DETR_CONFIG))
DINOV2_BASE: "Model[dino.DinoV2Base]" = Model("dino.DinoV2Base", (table.DINOV2_BASE,))
DREAMSIM: "Model[dreamsim.DreamSim]" = Model("dreamsim.DreamSim", (table.DINO, *table.DREAMSIM))
