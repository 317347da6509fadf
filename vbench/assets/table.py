"""Every weight and data file that the harness downloads."""

from dataclasses import dataclass

HUB = "https://huggingface.co"
_VBENCH = "https://raw.githubusercontent.com/Vchitect/VBench/45e79ec14e69a2187202c675d2dbce1a71843d53"
_VBENCH_MODELS = f"{HUB}/OpenGVLab/VBench_Used_Models/resolve/main"
_DREAMSIM_ZIP = (
    "https://github.com/ssundaram21/dreamsim/releases/download/v0.2.0-checkpoints/dreamsim_ensemble_checkpoint.zip"
)
_DETR = f"{HUB}/facebook/detr-resnet-50/resolve/1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"


@dataclass(frozen=True)
class Asset:
    name: str  # its path in the cache, which has VBench's layout
    url: str
    sha256: str | None  # None where none is known: such a file is trusted only as it was downloaded
    licence: str
    member: str | None = None  # where it lies in the zip at `url`


def _clip(file: str, sha256: str) -> Asset:
    url = f"https://openaipublic.azureedge.net/clip/models/{sha256}/{file}"
    return Asset(f"clip_model/{file}", url, sha256, "MIT (code); none stated for the weights")


def _category(name: str, sha256: str) -> Asset:
    path = f"prompts/prompts_per_category/{name}.txt"
    return Asset(path, f"{_VBENCH}/{path}", sha256, "Apache-2.0")


DINO = Asset(
    "dino_model/dino_vitbase16_pretrain.pth",
    "https://dl.fbaipublicfiles.com/dino/dino_vitbase16_pretrain/dino_vitbase16_pretrain.pth",
    "bf34ad0f424b9029b593e8dc3ed553bf26e88bcba0d32bf3e62a6209cb64c85e",
    "Apache-2.0",
)
CLIP_B32 = _clip("ViT-B-32.pt", "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af")
CLIP_L14 = _clip("ViT-L-14.pt", "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836")
CLIP_VOCABULARY = Asset(
    "ViCLIP/bpe_simple_vocab_16e6.txt.gz",
    "https://raw.githubusercontent.com/openai/CLIP/main/clip/bpe_simple_vocab_16e6.txt.gz",
    "924691ac288e54409236115652ad4aa250f48203de50a9e4722a6ecd48d6804a",
    "MIT",
)
AESTHETIC_HEAD = Asset(
    "aesthetic_model/emb_reader/sa_0_4_vit_l_14_linear.pth",
    "https://raw.githubusercontent.com/LAION-AI/aesthetic-predictor/main/sa_0_4_vit_l_14_linear.pth",
    "2cd4e60f4f24ae3bcd57b847b13c1f3ba27edc28cc1a7f9ce74ee9f421243cba",
    "not confirmed",
)
MUSIQ = Asset(
    "pyiqa_model/musiq_spaq_ckpt-358bb6af.pth",
    "https://github.com/chaofengc/IQA-PyTorch/releases/download/v0.1-weights/musiq_spaq_ckpt-358bb6af.pth",
    "358bb6af275e28ea56821d44fb55c6cb83645db11f394d3ad65b2d149965ab50",
    "non-commercial: PolyForm Noncommercial 1.0 and S-Lab",
)
RAFT = Asset(
    "raft_model/models/raft-things.pth",
    "https://dl.dropboxusercontent.com/s/4j4z58wuv8o0mfz/models.zip",
    "fcfa4125d6418f4de95d84aec20a3c5f4e205101715a79f193243c186ac9a7e1",
    "BSD-3-Clause",
    member="models/raft-things.pth",
)
AMT = Asset(
    "amt_model/amt-s.pth",
    f"{HUB}/lalala125/AMT/resolve/main/amt-s.pth",
    "07e7e03405c213fe4405678db9b42d05671e48c56faf6a441b99bb0047d3cf77",
    "non-commercial: CC BY-NC 4.0",
)
UMT = Asset(
    "umt_model/l16_ptk710_ftk710_ftk400_f16_res224.pth",
    f"{_VBENCH_MODELS}/l16_ptk710_ftk710_ftk400_f16_res224.pth",
    "bfee78a03bf806fbc0c216309e8f92792011b7db6556fa860e9d869c1e69fecd",
    "MIT",
)
KINETICS_LABELS = Asset(
    "umt_model/kinetics_400_categories.txt",
    f"{_VBENCH}/vbench/third_party/umt/kinetics_400_categories.txt",
    "903552632974b59d4d1beda96f7bb2829602bfeca1b3fdd5eb4bec3c5a12c1df",
    "Apache-2.0",
)
VICLIP = Asset(
    "ViCLIP/ViClip-InternVid-10M-FLT.pth",
    f"{_VBENCH_MODELS}/ViClip-InternVid-10M-FLT.pth",
    "7a4d6ad6eac6632db3693f4b97f9f8f6445b65b1e139a6fc6686150522238c56",
    "Apache-2.0 (code); possibly non-commercial: a port is listed as CC BY-NC-SA 4.0",
)
GRIT = Asset(
    "grit_model/grit_b_densecap_objectdet.pth",
    f"{_VBENCH_MODELS}/grit_b_densecap_objectdet.pth",
    "53b6e9b3fd948eac55b574c9b6f94ad0743dff46ba449df7ac2d33009ee92ef1",
    "MIT (code); not confirmed for the weights",
)
TAG2TEXT = Asset(
    "caption_model/tag2text_swin_14m.pth",
    f"{HUB}/spaces/xinyu1205/recognize-anything/resolve/main/tag2text_swin_14m.pth",
    "4ce96f0ce98f940a6680d567f66a38ccc9ca8c4e638e5f5c5c2e881a0e3502ac",
    "Apache-2.0 (code); not confirmed for the weights",
)
TAG_NAMES = Asset(
    "caption_model/tag2text_ori_tag_list.txt",
    "https://raw.githubusercontent.com/xinyu1205/recognize-anything/7cb804a8609e9f4b1a50b7f31436d2df40bb9481"
    "/ram/data/tag2text_ori_tag_list.txt",
    "7d05c7cb88ed46a2aee1434776964f6bdbda0c0f4233c8633e109084382d3a45",
    "Apache-2.0",
)
BERT_VOCABULARY = Asset(
    "bert_model/vocab.txt",
    f"{HUB}/google-bert/bert-base-uncased/resolve/86b5e0934494bd15c9632b12f734a8a67f723594/vocab.txt",
    "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3",
    "Apache-2.0",
)
DINOV2_BASE = Asset(
    "dinov2_model/dinov2_vitb14_pretrain.pth",
    "https://dl.fbaipublicfiles.com/dinov2/dinov2_vitb14/dinov2_vitb14_pretrain.pth",
    "0b8b82f85de91b424aded121c7e1dcc2b7bc6d0adeea651bf73a13307fad8c73",
    "Apache-2.0",
)
DREAMSIM = tuple(
    Asset(f"dreamsim_model/{member}", _DREAMSIM_ZIP, None, "MIT (code); none stated for the weights", member)
    for member in (
        "clip_vitb16_pretrain.pth.tar",
        "open_clip_vitb16_pretrain.pth.tar",
        "ensemble_lora/adapter_model.safetensors",
        "ensemble_lora/adapter_config.json",
    )
)
SUBJECT_MAPPING = Asset(
    "long/subject_mapping_table.yaml",
    f"{_VBENCH}/vbench2_beta_long/configs/subject_mapping_table.yaml",
    "ad6c730b772577d573594ce1ace40e7a70c29ed6b026325589697061cdb86269",
    "Apache-2.0",
)
BACKGROUND_MAPPING = Asset(
    "long/background_mapping_table.yaml",
    f"{_VBENCH}/vbench2_beta_long/configs/background_mapping_table.yaml",
    "47cc19bd7f22907e7c6515f0181d2c032187842d5d1686a238d0341ac2e5a440",
    "Apache-2.0",
)
DINOV2_SMALL = Asset(
    "lite/dinov2-small/model.safetensors",
    f"{HUB}/facebook/dinov2-small/resolve/ed25f3a31f01632728cabb09d1542f84ab7b0056/model.safetensors",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "Apache-2.0",
)
DETR = Asset(
    "lite/detr-resnet-50/model.safetensors",
    f"{_DETR}/model.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "Apache-2.0",
)
DETR_CONFIG = Asset(
    "lite/detr-resnet-50/config.json",
    f"{_DETR}/config.json",
    "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
    "Apache-2.0",
)
OFFICIAL_SUITE = Asset(
    "prompts/VBench_full_info.json",
    f"{_VBENCH}/vbench/VBench_full_info.json",
    "5dd2de80ee43cda750b2b72ea7023657c0b90d3702041c7e4608c65dbe50dccd",
    "Apache-2.0",
)
CATEGORY_PROMPTS = {
    name: _category(name, sha256)
    for name, sha256 in [
        ("animal", "06574782d81fd1e69744afb89ec51a54f71079065c4591157eec18a1f1483086"),
        ("architecture", "d0afc3c90b570e68236c717adc9cd9ed0d4e8b698f5addd77ff7b6eb9e353623"),
        ("food", "5e06d5be0d58e1af66d73913c03c352c6a44c11c91ec83c8ee412d1d78ae2bdb"),
        ("human", "3b0a1cfa429b07fa4cd80efa6f69a47276a35ed2b70902a46a49206309994a52"),
        ("lifestyle", "a85cd6ce4b29719bec0da29e7d0299ee3ae8b2115f2a8aa23d091adc2ed9c0e9"),
        ("plant", "d729b0b198f09d438dee94f1c83ef93760f76270ea7bcfe027cbf14ad1603ec6"),
        ("scenery", "3f0293619c04a3597132c8e04b328d1397b2eff0cf1db44f0c5f94405717187f"),
        ("vehicles", "bd6dda5d801e4ad6758fbf80557ec9ad5e37f9cb4a8ac810c149bc1465cdbbbc"),
    ]
}

ALL = (
    *(value for value in list(globals().values()) if isinstance(value, Asset)),
    *DREAMSIM,
    *CATEGORY_PROMPTS.values(),
)
