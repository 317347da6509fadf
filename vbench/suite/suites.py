"""Named lists of prompts: the official suite, its categories, the project's own and the user's."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from vbench import files
from vbench.assets import cache, table
from vbench.errors import InputError
from vbench.names import CATEGORIES, choose
from vbench.suite.prompt_files import read_prompts
from vbench.suite.samples import Prompt, Sample

OFFICIAL = "official"
CUSTOM = "custom"
OFFICIAL_FILE_NAME = "VBench_full_info.json"
# Of the parsed prompts, so that a copy in another layout or format is the official suite too.
OFFICIAL_CONTENT_HASH = "b8ecc2cec242d8dc6efe4f9167f0362604325374a3e0c0f2201a63cb6a6825de"


@dataclass(frozen=True)
class Suite:
    """A list of prompts with an identity."""

    name: str  # identifies the content; stored runs are compared by it
    prompts: list[Prompt]
    label: str = ""  # shown in place of `name`
    notes: tuple[str, ...] = ()  # how the suite was found


def bundled(name: str) -> Path:
    """One of the project's own suites, which lie inside an installed package and beside a checked-out one."""
    package = Path(__file__).parents[1]
    return (package if package.joinpath("prompts").is_dir() else package.parent) / "prompts" / f"{name}.json"


def standard_suite(path: Path | None) -> Suite:
    """`path` may also be the name of a bundled suite. The default is the official one."""
    notes: tuple[str, ...] = ()
    if path is not None and path.name == OFFICIAL_FILE_NAME and not os.path.lexists(path):
        # Scripts look for this file where VBench installs it.
        path, notes = None, (f"{path} does not exist, so the official suite was used.",)
    if path is None:
        path = cache.fetch(table.OFFICIAL_SUITE)
    elif not path.is_file() and not path.suffix and bundled(path.name).is_file():
        path = bundled(path.name)
    prompts = read_prompts(path)
    content = files.value_hash([(prompt.text, prompt.dimensions, prompt.auxiliary_info) for prompt in prompts])
    if content == OFFICIAL_CONTENT_HASH:
        return Suite(OFFICIAL, prompts, notes=notes)
    return Suite(f"file {content[:8]}", prompts, label=path.name, notes=notes)


def category_suite(category: str | None) -> Suite:
    if category is None:
        raise InputError(f"--mode vbench_category needs --category: one of {', '.join(CATEGORIES)}.")
    asset = table.CATEGORY_PROMPTS[choose("category", category.lower(), CATEGORIES)]
    prompts = {prompt.text: prompt for prompt in read_prompts(cache.fetch(asset))}
    return Suite(f"category {category.lower()}", list(prompts.values()))


def dimensions_of(prompt: Prompt, wanted: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dimension for dimension in wanted if prompt.dimensions is None or dimension in prompt.dimensions)


def in_shuffled_order(samples: list[Sample]) -> list[Sample]:
    """One fixed order of prompts, so that any two runs take the same subset."""
    return sorted(samples, key=lambda sample: files.value_hash(sample.prompt.text))


def prompt_order(samples: list[Sample]) -> dict[str, dict[str, int]]:
    """For each dimension, each prompt's place in the shuffled order."""
    order: dict[str, dict[str, int]] = defaultdict(dict)
    for sample in in_shuffled_order(samples):
        for dimension in sample.dimensions:
            order[dimension].setdefault(sample.prompt.text, len(order[dimension]))
    return order


def first_prompts(samples: list[Sample], count: int) -> list[Sample]:
    order = prompt_order(samples)
    return narrowed(samples, lambda sample, dimension: order[dimension][sample.prompt.text] < count)


def by_prompt(samples: Iterable[Sample]) -> list[list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.prompt.text].append(sample)
    return list(groups.values())


def narrowed(samples: list[Sample], keep: Callable[[Sample, str], bool]) -> list[Sample]:
    """Each sample with only the dimensions that it keeps, and no sample without any."""
    kept = ((sample, tuple(name for name in sample.dimensions if keep(sample, name))) for sample in samples)
    return [replace(sample, dimensions=dimensions) for sample, dimensions in kept if dimensions]
