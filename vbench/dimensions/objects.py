"""object_class and multiple_objects: the share of frames that show every named object."""

from collections.abc import Callable

from vbench.dimensions.base import Dimension, given, share_of_frames
from vbench.dimensions.sightings import DetrPass, GritPass, Sightings, in_coco
from vbench.errors import InputError
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt


def one_object(prompt: Prompt) -> list[str]:
    return [given(prompt, "object_class", "object")]


def two_objects(prompt: Prompt) -> list[str]:
    text = given(prompt, "multiple_objects", "object")
    names = [name.strip() for name in text.split(" and ")]
    if len(names) != 2:
        raise InputError(f'its object must be two names joined by "and", not {text!r}')
    return names


def all_present(seen: Sightings, names: list[str]) -> Measurement:
    has_all = set(names).issubset
    return share_of_frames(seen.repeated([has_all(labels) for labels in seen.labels(names, has_all)]))


def _from_coco(target: Callable[[Prompt], list[str]]) -> Callable[[Prompt], list[str]]:
    return lambda prompt: [in_coco(name) for name in target(prompt)]


_TARGETS = {"object_class": one_object, "multiple_objects": two_objects}
OFFICIAL = tuple(Dimension(name, GritPass, all_present, target) for name, target in _TARGETS.items())
LITE = tuple(
    Dimension(name, DetrPass, all_present, _from_coco(target), version="lite-1") for name, target in _TARGETS.items()
)
