"""Find a video's cuts with PySceneDetect."""

from pathlib import Path
from types import ModuleType

from vbench.errors import InputError
from vbench.video.clips import Span

_THRESHOLD = 35.0
_MIN_FRAMES = 3


def scenedetect() -> ModuleType:
    try:
        import scenedetect
    except ImportError:
        raise InputError(
            '--use_semantic_splitting needs PySceneDetect. In the checkout, run: pip install ".[scenes]"'
        ) from None
    return scenedetect


def find_scenes(path: Path, frames: int) -> list[Span]:
    """Empty if there is no cut. A last scene too short to score stays with the one before."""
    if path.is_dir():
        return []
    library = scenedetect()
    manager = library.SceneManager()
    manager.add_detector(library.ContentDetector(threshold=_THRESHOLD))
    manager.detect_scenes(library.open_video(str(path.absolute()), backend="pyav", suppress_output=True))
    cuts = [start.frame_num for start, _ in manager.get_scene_list()[1:] if start.frame_num <= frames - _MIN_FRAMES]
    return list(zip([0, *cuts], [*cuts, frames], strict=True)) if cuts else []
