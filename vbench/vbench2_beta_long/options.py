"""VBench-Long's settings for the two consistency dimensions, of which only the leaderboard's are implemented."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from vbench import files
from vbench.assets import table
from vbench.errors import InputError

_SUBJECT, _BACKGROUND = "subject_consistency", "background_consistency"
_EXTRACTORS = {
    "sb_clip2clip_feat_extractor": (_SUBJECT, "dinov2"),
    "bg_clip2clip_feat_extractor": (_BACKGROUND, "dreamsim"),
}
_MAPPINGS = {
    "subject_mapping_file_path": (_SUBJECT, table.SUBJECT_MAPPING),
    "background_mapping_file_path": (_BACKGROUND, table.BACKGROUND_MAPPING),
}
_WEIGHTS_OPTION, _WEIGHTS_FILE_NAME = "slow_fast_eval_config", "slow_fast_params.yaml"
_WEIGHT_KEYS = ("w_inclip_sb", "w_clip2clip_sb", "w_inclip_bg", "w_clip2clip_bg")
_LEADERBOARD_WEIGHT = 0.5

# VBench-Long accepts w_inclip and w_clip2clip, and never reads them.
LONG_OPTIONS = (*_EXTRACTORS, *_MAPPINGS, _WEIGHTS_OPTION, "w_inclip", "w_clip2clip")


def check_long_options(options: Mapping[str, Any], dimensions: tuple[str, ...] | None) -> None:
    """Raise InputError for a setting that would change the score of one of `dimensions`, where None means all.

    Scripts name the configuration files where VBench-Long installs them, so a missing file of that name is accepted.
    """
    affected = {_SUBJECT, _BACKGROUND} if dimensions is None else {_SUBJECT, _BACKGROUND}.intersection(dimensions)
    for option, (dimension, extractor) in _EXTRACTORS.items():
        if dimension in affected and options.get(option) not in (None, extractor):
            raise InputError(f"{option}={options[option]!r} is not supported: the leaderboard uses {extractor!r}.")
    for option, (dimension, asset) in _MAPPINGS.items():
        if dimension in affected and options.get(option):
            path = Path(options[option])
            has_default_name = path.name == Path(asset.name).name
            is_published = files.content_hash(path) == asset.sha256 if path.is_file() else has_default_name
            if not is_published:
                raise InputError(f"{option}={str(path)!r} is not supported: only VBench-Long's own table is.")
    if affected and options.get(_WEIGHTS_OPTION) and not _has_leaderboard_weights(Path(options[_WEIGHTS_OPTION])):
        raise InputError(
            f"{_WEIGHTS_OPTION}={str(options[_WEIGHTS_OPTION])!r} is not supported: "
            f"{', '.join(_WEIGHT_KEYS)} must be {_LEADERBOARD_WEIGHT}, as on the leaderboard."
        )


def _has_leaderboard_weights(path: Path) -> bool:
    if not path.is_file():
        return path.name == _WEIGHTS_FILE_NAME
    try:
        config = yaml.safe_load(files.read_text(path))
    except yaml.YAMLError:
        return False
    return isinstance(config, dict) and all(config.get(key) == _LEADERBOARD_WEIGHT for key in _WEIGHT_KEYS)
