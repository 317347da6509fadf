"""What counts as a video in a user's directory."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from vbench.errors import InputError
from vbench.names import DIMENSIONS
from vbench.suite.notes import format_note
from vbench.suite.samples import split_stem
from vbench.video.animation import ANIMATION_SUFFIXES, is_animation
from vbench.video.decode import VideoFile
from vbench.video.images import find_frame_sequences, is_image_name, natural_order

_PRIMARY_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif")
# Beside a primary file of the same stem, these and animated images are taken for its copies.
_SECONDARY_SUFFIXES = (".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".wmv", ".ogv", ".y4m", ".mxf", ".3gp")
VIDEO_SUFFIXES = _PRIMARY_SUFFIXES + _SECONDARY_SUFFIXES

_AUDIO_COPY_STEM = re.compile(r"(.*)[-_](?:with[-_])?audio", re.DOTALL)

# VBench's 11 folders: these dimensions use another's videos.
_SHARED_FOLDERS = {
    "background_consistency": "scene",
    "aesthetic_quality": "overall_consistency",
    "imaging_quality": "overall_consistency",
    "motion_smoothness": "subject_consistency",
    "dynamic_degree": "subject_consistency",
}


@dataclass(frozen=True)
class Listing:
    """The videos in one directory, and what was left out."""

    videos: dict[str, str]  # {name: stem}, sorted by name
    duplicates: list[str]  # names of copies of these videos
    extra_images: list[str]  # relative paths of images in frame directories that are not frames
    other_directories: list[str]  # names of subdirectories that hold videos or images, and were not read

    def sort_naturally(self) -> dict[str, str]:
        """Return `videos` with 2.mp4 before 10.mp4."""
        return {name: self.videos[name] for name in sorted(self.videos, key=natural_order)}

    def format_notes(self) -> list[str]:
        """Return the notes on duplicates and extra images."""
        return [
            *format_note("Duplicates of another video, not scored", self.duplicates),
            *format_note("Images that are not frames, or are copies of frames, not read", self.extra_images),
        ]


def list_videos(folder: Path, read_frame: bool = False) -> dict[str, str]:
    """Return {name: stem} of the video files and frame directories, in natural order."""
    return scan_directory(folder, read_frame).sort_naturally()


def scan_directory(directory: Path, read_frame: bool = False) -> Listing:
    """List the videos. Beside video files, numbered images may be plots, so they count only with `read_frame`."""
    file_names, directory_names = _list_entries(directory)
    video_files, duplicates = _select_video_files(directory, file_names)
    contents = {name: _list_names(directory / name) for name in directory_names}
    frame_directories = {}
    if read_frame or not any(_get_suffix(name) in _PRIMARY_SUFFIXES for name in video_files):
        frame_directories = {name: name for name in contents if _holds_frames(directory / name, contents[name])}
    videos = video_files
    if frame_directories:
        videos = frame_directories | {name: stem for name, stem in video_files.items() if stem not in frame_directories}
    return Listing(
        videos=dict(sorted(videos.items())),
        duplicates=sorted(duplicates),
        extra_images=sorted(
            f"{name}/{image}" for name in frame_directories for image in list_extra_images(contents[name])
        ),
        other_directories=sorted(
            name for name in contents if name not in videos and any(map(_is_media_name, contents[name]))
        ),
    )


def _list_entries(directory: Path) -> tuple[list[str], list[str]]:
    """Return the sorted names of the visible files, and those of the visible subdirectories."""
    file_names, directory_names = [], []
    try:
        with os.scandir(directory) as scan:
            for entry in scan:
                if entry.name.startswith("."):
                    continue
                # A broken link is listed too, so that it fails by name. A pipe would block for ever.
                if entry.is_file() or not os.path.exists(entry.path):
                    file_names.append(entry.name)
                elif entry.is_dir():
                    directory_names.append(entry.name)
    except OSError as error:
        raise InputError(f"Cannot read the videos in {directory}: {error.strerror}.") from None
    return sorted(file_names), sorted(directory_names)


def _select_video_files(directory: Path, names: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return {name: stem} of the video files among `names`, and the names of their copies."""
    videos, secondary_names, image_names = {}, [], []
    for name in names:
        stem, suffix = os.path.splitext(name)
        suffix = suffix.lower().strip()
        if suffix in _PRIMARY_SUFFIXES:
            videos[name] = stem
        elif suffix in _SECONDARY_SUFFIXES:
            secondary_names.append(name)
        elif suffix in ANIMATION_SUFFIXES:
            image_names.append(name)
    duplicates = [
        name for name, stem in videos.items() if stem.endswith("audio") and _is_audio_copy(directory, name, videos)
    ]
    animations, still_animations = _find_animations(directory, image_names)
    other_names = [*secondary_names, *animations, *still_animations]
    stems = set(videos.values()) if other_names else set()
    for name in other_names:
        stem = os.path.splitext(name)[0]
        if stem not in stems:
            videos[name] = stem
            stems.add(stem)
        elif name not in still_animations:
            duplicates.append(name)
    for name in duplicates:
        videos.pop(name, None)
    return videos, duplicates


def _find_animations(directory: Path, image_names: list[str]) -> tuple[list[str], dict[str, None]]:
    """Return the animated images, and the stills that are named like them. Encoders save a frozen video as a still."""
    animations = dict.fromkeys(name for name in sorted(image_names) if is_animation(directory / name))
    patterns = set(map(_get_name_pattern, animations))
    stills = [name for name in sorted(image_names) if name not in animations and _get_name_pattern(name) in patterns]
    return list(animations), dict.fromkeys(stills)


def _get_name_pattern(name: str) -> str:
    """Return what the names of one generator's outputs have in common."""
    stem, suffix = os.path.splitext(name)
    return f"*-0{suffix}" if split_stem(stem)[1] is not None else re.sub(r"[0-9]+", "0", name)


def _is_audio_copy(directory: Path, name: str, videos: dict[str, str]) -> bool:
    """ComfyUI's VideoHelperSuite writes X.mp4, and then X-audio.mp4 with the same video packets."""
    match = _AUDIO_COPY_STEM.fullmatch(videos[name])
    if match is None:
        return False
    original = match[1] + os.path.splitext(name)[1]
    return original in videos and VideoFile(directory / name).is_copy_of(VideoFile(directory / original))


def is_frame_folder(folder: Path) -> bool:
    """Return whether `folder` is one video, as numbered images, and not a directory of videos."""
    names = _list_names(folder)
    frame_stems = {os.path.splitext(name)[0] for sequence in find_frame_sequences(names) for _, name in sequence}
    if not frame_stems or any(_get_suffix(name) in VIDEO_SUFFIXES for name in names):
        return False
    # Assorted images beside directories of frames are plots.
    if list_extra_images(names) or len(find_frame_sequences(names)) > 1:
        subdirectories = [folder / name for name in names if not is_image_name(name) and folder.joinpath(name).is_dir()]
        if any(_holds_frames(path, _list_names(path)) for path in subdirectories):
            return False
    return not any(is_animation(folder / name) for name in names if os.path.splitext(name)[0] in frame_stems)


def _holds_frames(directory: Path, names: list[str]) -> bool:
    """Return whether a subdirectory holds frames. A preview video may lie among them, but they are not thumbnails."""
    frame_names = [name for sequence in find_frame_sequences(names) for _, name in sequence]
    video_count = sum(_get_suffix(name) in VIDEO_SUFFIXES for name in names)
    return len(frame_names) > 2 * video_count and not is_animation(directory / frame_names[0])


def list_extra_images(names: list[str]) -> list[str]:
    """Return the images among the names in a frame directory that are not read as frames."""
    frame_names = {name for sequence in find_frame_sequences(names) for _, name in sequence}
    return sorted(name for name in names if is_image_name(name) and name not in frame_names)


def _list_names(directory: Path) -> list[str]:
    if not os.access(directory, os.R_OK | os.X_OK):
        return []
    return [name for name in os.listdir(directory) if not name.startswith(".")]


def _get_suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower().strip()


def _is_media_name(name: str) -> bool:
    return is_image_name(name) or _get_suffix(name) in VIDEO_SUFFIXES


def remove_video_suffix(name: str) -> str:
    """Return `name` without its suffix if that is a video's. Other dots belong to the stem."""
    return os.path.splitext(name)[0] if _get_suffix(name) in VIDEO_SUFFIXES + ANIMATION_SUFFIXES else name


def folders_for(root: Path, dimension: str) -> list[Path]:
    """Return the directories where a dimension's videos may be, the most specific first."""
    names = dict.fromkeys([dimension, _SHARED_FOLDERS.get(dimension, dimension)])
    return [*(root / name for name in names if root.joinpath(name).is_dir()), root]


def model_folder(videos_path: Path) -> Path:
    """The folder that stands for the model: the given one or, if that is named after a dimension, its parent."""
    path = Path(os.path.abspath(videos_path))
    return path.parent if path.name in DIMENSIONS else path
