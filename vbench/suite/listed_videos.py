"""Find the videos that a prompt file names: by path, or else by file name."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from vbench.errors import InputError
from vbench.suite.folders import list_videos
from vbench.suite.notes import quote
from vbench.suite.samples import Prompt, tidy


def find_listed_videos(directory: Path, videos: Mapping[Path, str], prompts: Sequence[Prompt]) -> dict[Path, Prompt]:
    """Return the prompt of each video that `prompt.video` names. `videos` is {path: stem} of those in `directory`.

    The result also has the listed files that `videos` lacks, in a subdirectory or with any suffix.
    """
    resolver = _PathResolver(directory)
    located: dict[Path, list[Prompt]] = defaultdict(list)
    unlocated = []
    for prompt in prompts:
        path = resolver.locate_video(prompt.video or "")
        if path is None:
            unlocated.append(prompt)
        else:
            located[path].append(prompt)
    by_name = match_file_names({path: stem for path, stem in videos.items() if path not in located}, unlocated)
    used_keys = {prompt.video for prompt in by_name.values()}
    # Keys that matched by name were written for another directory, whose videos must not fill this one's gaps.
    is_relocated = any(resolver.is_outside(key or "") for key in used_keys)
    for prompt in unlocated:
        if prompt.video not in used_keys and (path := resolver.locate_unlisted(prompt.video or "", is_relocated)):
            located.setdefault(path, []).append(prompt)
    found = by_name | {path: _get_only_prompt(path, owners) for path, owners in located.items()}
    return {path: found[path] for path in [*videos, *found] if path in found}


def match_file_names(videos: Mapping[Path, str], prompts: Sequence[Prompt]) -> dict[Path, Prompt]:
    """Pair each of `videos` with the prompt whose key is its path, its name or its stem, in any letter case."""
    if not videos:
        return {}
    directory = next(iter(videos)).parent
    prompts_by_key = defaultdict(list)
    for prompt in prompts:
        key = tidy(prompt.video or "")
        name = PureWindowsPath(key).name  # splits at either kind of slash
        for form in {os.path.abspath(directory / key), os.path.abspath(key), name, name.casefold()}:
            prompts_by_key[tidy(form)].append(prompt)
    found = {}
    for path, stem in videos.items():
        forms = [tidy(form) for form in (os.path.abspath(path), path.name, stem)]
        if key_form := next((form for form in [*forms, *map(str.casefold, forms)] if form in prompts_by_key), None):
            found[path] = _get_only_prompt(path, prompts_by_key[key_form])
    return found


def _get_only_prompt(path: Path, prompts: list[Prompt]) -> Prompt:
    first = prompts[0]
    for other in prompts:
        if (other.text, other.auxiliary_info) != (first.text, first.auxiliary_info):
            raise InputError(f"{path.name!r} is given two prompts: {quote(first.text)} and {quote(other.text)}.")
    return first


class _PathResolver:
    """Resolves a prompt file's keys against the video directory."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._absolute_directory = directory, Path(os.path.abspath(directory))
        self._index_stems = cache(lambda parent: {stem: name for name, stem in list_videos(parent).items()})

    def locate_video(self, key: str) -> Path | None:
        """Return the file or the nested frame directory that `key` names within the directory.

        The key may start at the directory, at the working directory, or at any parent of the directory.
        """
        for parts in self._list_relative_paths(key):
            path = self._directory.joinpath(*parts)
            is_nested = len(parts) > 1
            if os.path.isfile(path) or (is_nested and os.path.isdir(path)):
                return path
            if is_nested and os.path.isdir(path.parent) and path.name in self._index_stems(path.parent):
                return path.with_name(self._index_stems(path.parent)[path.name])
        return None

    def _list_relative_paths(self, key: str) -> list[tuple[str, ...]]:
        """Return the paths relative to the directory that `key` may stand for, the most literal first."""
        absolute_paths = [Path(os.path.abspath(path)) for path in (self._directory / key, key)]
        inside = [path for path in absolute_paths if self._absolute_directory in path.parents]
        parts = PureWindowsPath(key).parts
        # A bare file name is left to match_file_names, so that a key with the full path takes precedence.
        tails = [parts[start:] for start in range(len(parts) - 1)]
        return [
            *(path.relative_to(self._absolute_directory).parts for path in inside),
            *(tail for tail in tails if ".." not in tail and not PureWindowsPath(tail[0]).anchor),
        ]

    def is_outside(self, key: str) -> bool:
        """Return whether `key` is an absolute path elsewhere, or leaves the directory through a parent."""
        return self._absolute_directory not in Path(os.path.abspath(self._directory / key)).parents

    def locate_unlisted(self, key: str, inside_only: bool) -> Path | None:
        """Return what `key` names if no listed video has its name: any file of that name, or a path elsewhere."""
        path = self._directory / PureWindowsPath(key).name
        if os.path.isfile(path) and self._index_stems(self._directory).get(path.stem) != path.name:
            return path
        path = self._directory / key
        is_allowed = not (inside_only and self.is_outside(key))
        return path if is_allowed and (os.path.isfile(path) or os.path.isdir(path)) else None
