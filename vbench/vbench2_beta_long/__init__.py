"""VBench-Long's entry points. setup.cfg also installs this package at the top level, as `vbench2_beta_long`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vbench.api import PathLike, VBench
from vbench.names import parse_dimensions
from vbench.vbench2_beta_long.options import LONG_OPTIONS, check_long_options

__all__ = ["VBenchLong"]


class VBenchLong(VBench):
    """`VBench` with VBench-Long's keyword arguments. As there, only the modes that start with `long_` score clips."""

    def evaluate(
        self,
        videos_path: PathLike,
        name: str,
        prompt_list: Mapping[str, Any] | Sequence[Any] = (),
        dimension_list: str | Iterable[str] | None = None,
        *arguments: Any,
        **options: Any,
    ) -> dict[str, list[Any]]:
        """Call `VBench.evaluate`, and refuse settings that differ from the leaderboard's."""
        dimensions = None if dimension_list is None else parse_dimensions(dimension_list)
        check_long_options(options, dimensions)
        common_options = {key: value for key, value in options.items() if key not in LONG_OPTIONS}
        return super().evaluate(videos_path, name, prompt_list, dimensions, *arguments, **common_options)
