"""Generators that are Python functions: `shapes`, `file.py:factory` and `module:factory`."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from vbench.errors import InputError, reason_for
from vbench.generation.settings import GenerationSettings

Generate = Callable[..., Any]

_BUILT_IN = {"shapes": "vbench.generation.shapes:factory"}


def split_factory(generator: str) -> tuple[str, str] | None:
    """The file or module and the function's name, or None for a diffusers pipeline."""
    match = re.fullmatch(r"(.+\.py|[\w.]+):([^\W\d]\w*)", _BUILT_IN.get(generator, generator))
    if not match and generator.endswith(".py"):
        raise InputError(f"Name the function too, as in --generator {generator}:factory")
    return (match[1], match[2]) if match else None


def source_file(home: str) -> Path:
    """Return the file of a factory's module, without running any of the user's code."""
    if home.endswith(".py"):
        origin: str | None = home
    else:
        spec = _find_spec(home)
        origin = spec.origin if spec else None
    if origin is None or not Path(origin).is_file():
        raise InputError(f"Cannot find the generator {home!r}.")
    return Path(origin)


def find_source_root(home: str) -> str:
    """Return the directory of a user's factory, or of its top-level package. It is empty for a built-in one."""
    if home.startswith("vbench."):
        return ""
    spec = None if home.endswith(".py") else _find_spec(home.partition(".")[0])
    directories = [*((spec and spec.submodule_search_locations) or ()), source_file(home).resolve().parent]
    return os.path.abspath(directories[0])


def _find_spec(module_name: str) -> ModuleSpec | None:
    """importlib.util.find_spec would import the parent packages, before their files are being recorded."""
    _search(Path.cwd())
    top_level_name, *submodule_names = module_name.split(".")
    try:
        spec = importlib.util.find_spec(top_level_name)
    except (ImportError, ValueError):
        return None
    for name in submodule_names:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(name, list(spec.submodule_search_locations))
    return spec


def load_factory(home: str, function: str, settings: GenerationSettings, device: Any) -> Generate:
    try:
        factory = getattr(_import(home), function)
        inspect.signature(factory).bind(device, settings.checkpoint, **settings.arguments)
        generate = factory(device, settings.checkpoint, **settings.arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load the generator {settings.generator}: {reason_for(error)}") from error
    if not callable(generate):
        raise InputError(f"{settings.generator} must return a function of a prompt and a seed, not {generate!r}.")
    return generate


def _import(home: str) -> Any:
    path = source_file(home)
    if not home.endswith(".py"):
        return importlib.import_module(home)
    _search(path.resolve().parent)  # for its own imports
    spec = importlib.util.spec_from_file_location(f"vbench_generator_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
