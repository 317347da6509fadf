"""color: whether the named object has the named colour."""

import re

from vbench.dimensions.base import Dimension, given
from vbench.dimensions.sightings import DetrPass, GritPass, OpenCvGritPass, Sightings, in_coco
from vbench.errors import InputError
from vbench.models.colours import COLOURS
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt

Target = tuple[str, str]  # the colour and the object

_VBENCH_COLOURS = frozenset("black blue gray green grey orange pink purple red silver white yellow".split())  # noqa: SIM905


def _stated_object(prompt: Prompt) -> str | None:
    stated = prompt.auxiliary_info["color"]
    return given(prompt, "color", "object") if isinstance(stated, dict) and "object" in stated else None


def by_deleting_letters(prompt: Prompt) -> Target:
    """VBench's way to the object's name, which also eats the end of "banana "."""
    colour = given(prompt, "color", "color")
    return colour, _stated_object(prompt) or prompt.text.replace("a ", "").replace("an ", "").replace(
        colour, ""
    ).strip()


def by_deleting_words(prompt: Prompt) -> Target:
    colour = given(prompt, "color", "color")
    noun = re.sub(r"^(an?|the) ", "", prompt.text.lower().rstrip("."))
    noun = re.sub(rf"\b{re.escape(colour.lower())}\b", "", noun, count=1)
    return _plain(colour), _stated_object(prompt) or " ".join(noun.split())


def from_coco(prompt: Prompt) -> Target:
    colour, name = by_deleting_words(prompt)
    if colour not in COLOURS:
        raise InputError(f"the lite profile names only the colours {', '.join(COLOURS)}, and {colour!r} is not one")
    return colour, in_coco(name)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower())).replace("grey", "gray")


def _rate(right: list[bool], counted: list[bool]) -> Measurement:
    rate = sum(right) / max(1, sum(counted))
    return Measurement(rate, details={"cur_success_frame_rate": rate})


def in_any_description(seen: Sightings, target: Target) -> Measurement:
    """VBench's rule: if the frame's best box is the object, any box may supply the colour, even inside a word."""
    colour, name = target

    def is_right(texts: list[str]) -> bool:
        return any(colour in text for text in texts)

    def counts(texts: list[str]) -> bool:
        return any(known in text for text in texts for known in _VBENCH_COLOURS)

    shows_object = [labels == [name] for labels in seen.labels([name], most=1)]
    frames = seen.repeated(seen.descriptions(shows_object, lambda texts: is_right(texts) and counts(texts)))
    if not any(map(counts, frames)):
        return Measurement.without_value("omitted", "no frame had the object as its best box, and a colour word")
    return _rate([*map(is_right, frames)], [*map(counts, frames)])


def in_own_description(seen: Sightings, target: Target) -> Measurement:
    """Of the frames where the object's best box is given a colour, the share where that is the right one."""
    colour, name = target
    labels = seen.labels([name], lambda known: name in known)
    own = [(frame, known.index(name)) for frame, known in enumerate(labels) if name in known]
    texts = {frame: f" {_plain(text)} " for (frame, _), text in zip(own, seen.describe(own), strict=True)}
    frames = seen.repeated([texts.get(frame, "") for frame in range(len(labels))])
    colours = {colour, *COLOURS, *_VBENCH_COLOURS}
    return _rate(
        [f" {colour} " in text for text in frames], [any(f" {known} " in text for known in colours) for text in frames]
    )


OFFICIAL = (Dimension("color", OpenCvGritPass, in_any_description, by_deleting_letters),)
STRICT = (Dimension("color", GritPass, in_own_description, by_deleting_words, version="strict-1"),)
LITE = (Dimension("color", DetrPass, in_own_description, from_coco, version="lite-1"),)
