"""Load models when they are first needed, and keep them, on one device and at one precision."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from vbench.assets import cache
from vbench.errors import InputError, VBenchError, reason_for
from vbench.models.catalog import Model

if TYPE_CHECKING:
    import torch


class ModelStore:
    def __init__(self, device: "str | torch.device | None" = None, precision: str = "auto") -> None:
        self._asked_device, self.precision = device, precision
        self._loaded: dict[tuple[Model[Any], bool], Any] = {}
        self._loading = threading.Lock()

    @cached_property
    def device(self) -> "torch.device":
        from vbench.models.hardware import choose_device

        return choose_device(self._asked_device)

    def get[M](self, model: Model[M], exact: bool = False) -> M:
        """`exact` asks for fp32, to settle a decision that half precision left near its threshold."""
        key = model, not exact and self.in_half(model)
        if key not in self._loaded:
            with self._loading:
                if key not in self._loaded:
                    self._loaded[key] = self._load(*key)
        return self._loaded[key]

    def preload(self, models: Iterable[Model[Any]]) -> None:
        """Largest file first: a file is in memory while its model is built, and should not come on top of the rest."""
        absent = [model for model in models if (model, self.in_half(model)) not in self._loaded]
        for model in sorted(absent, key=lambda each: -sum(cache.fetch(asset).stat().st_size for asset in each.assets)):
            self.get(model)

    def needs_settling(self, model: Model[Any]) -> bool:
        return self.precision == "auto" and self.in_half(model)

    def in_half(self, model: Model[Any]) -> bool:
        if self.precision == "fp32" or not model.assets:
            return False
        from vbench.models.hardware import has_fast_half

        return self.precision == "half" or (self.device.type in model.half_on and has_fast_half(self.device))

    def _load[M](self, model: Model[M], half: bool) -> M:
        module, name = model.home.split(".")
        build = getattr(import_module(f"vbench.models.{module}"), name)
        if not model.assets:
            return build()
        from vbench.models.hardware import placement, reuse_freed_memory

        if self.device.type == "cpu":
            reuse_freed_memory()
        paths = [cache.fetch(asset) for asset in model.assets]
        try:
            return build(placement(self.device, half), *paths)
        except VBenchError:
            raise
        except Exception as error:
            raise InputError(f"Cannot load {paths[0]}: {reason_for(error)}") from error

    @contextmanager
    def running(self, models: list[Model[Any]]) -> Iterator[None]:
        """The state that these models need from torch, if they need torch at all."""
        if any(model.assets for model in models):
            from vbench.models.hardware import scoring_state

            with scoring_state(self.device):
                yield
        else:
            yield
