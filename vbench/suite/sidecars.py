"""Prompts for videos that come without a prompt file: from a text file beside each, or from its name."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from vbench import files
from vbench.errors import InputError
from vbench.suite.notes import format_note
from vbench.suite.samples import Prompt, split_stem, tidy

_MAX_SIDECAR_BYTES = 1 << 16
# Cosmos-Predict2 writes the prompt, the negative prompt and the refined prompt under headings.
_PROMPT_SECTION = re.compile(r"\[Prompt\]\n(.*?)(?:\n\[\w+ Prompt[^\]\n]*\].*)?", re.DOTALL)


def infer_prompts(
    videos: Mapping[Path, str], keep_index: bool = False, read_sidecars: bool = True
) -> tuple[dict[Path, Prompt], list[str]]:
    """Return the prompt of each of `videos`, {path: stem}, and the notes.

    With `keep_index`, a prompt that comes from a name has the whole stem as its `literal`.
    Without `read_sidecars`, every prompt comes from a name.
    """
    prompts, used, ignored, unaccompanied = {}, [], [], []
    for path, stem in videos.items():
        name_text, index = split_stem(stem)
        sidecar = Path(os.path.abspath(path)).with_name(f"{stem}.txt")
        # `<several words>-<index>` is VBench's own naming, and a text beside it is a rewrite or a log.
        is_named_by_prompt = index is not None and " " in tidy(name_text)
        has_sidecar = read_sidecars and os.path.isfile(sidecar) and sidecar.name != path.name
        text = _read_sidecar(sidecar) if has_sidecar and not is_named_by_prompt else ""
        if text:
            prompts[path] = Prompt(text)
            used.append(sidecar.name)
            continue
        prompts[path] = Prompt(tidy(name_text), literal=tidy(path.stem) if keep_index else None)
        unaccompanied.append(path.name)
        if has_sidecar:
            ignored.append(sidecar.name)
    notes = [
        *format_note("Prompts read from a text file beside the video", used),
        *format_note("Prompts taken from the video's name, for lack of a text file", unaccompanied if used else []),
        *format_note("Text files not used, since they are empty or the video's name is a prompt", ignored),
    ]
    return prompts, notes


def _read_sidecar(path: Path) -> str:
    if path.stat().st_size > _MAX_SIDECAR_BYTES:
        raise InputError(
            f"{path} is larger than {_MAX_SIDECAR_BYTES >> 10} KiB, so it is not its video's prompt. "
            "Move it, or give --prompt_file."
        )
    text = tidy(files.read_text(path))
    section = _PROMPT_SECTION.fullmatch(text)
    return tidy(section[1]) if section else text
