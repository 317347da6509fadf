"""The scorers of one process: one for each device that it was given."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from vbench import distributed
from vbench.dimensions.base import Options
from vbench.errors import InputError
from vbench.lanes import in_lanes
from vbench.models.store import ModelStore
from vbench.scorer import Question, Scorer

_MOST_LANES = 4


def device_list(device: Any) -> list[Any]:
    """From one device, a list of them, or their names with commas between."""
    devices = device.replace(",", " ").split() if isinstance(device, str) else device
    return list(devices or [None]) if isinstance(devices, list | tuple) else [devices]


def device_for_rank(device: Any) -> Any:
    """Under torchrun, a list holds a device for each rank of the node."""
    devices = device_list(device)
    if len(devices) > 1 and distributed.get_local_size() not in (1, len(devices)):
        raise InputError(f"There are {distributed.get_local_size()} ranks on this node but {len(devices)} devices.")
    return devices[distributed.get_local_rank() % len(devices)]


class Scorers:
    def __init__(
        self, device: Any, precision: str, options: Options, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        devices = device_list(device) if distributed.get_local_size() == 1 else [device_for_rank(device)]
        self.all = [Scorer(ModelStore(each, precision), options, on_progress) for each in dict.fromkeys(devices)]

    def lanes(self, questions: Iterable[Question]) -> list[Scorer]:
        """A scorer for each video to have in hand. Models on a CPU leave no core free to decode ahead."""
        kinds = {question.dimension.reads for question in questions}
        if all(scorer.uses_gpu(kinds) for scorer in self.all):
            return self.all * _MOST_LANES
        cores = 0 if any(kind.needs for kind in kinds) else distributed.cores_per_rank() // len(self.all)
        return self.all * max(1, min(_MOST_LANES, cores))


def on_scorers[T, R](work: Callable[[Scorer, T], R], items: Sequence[T], lanes: Sequence[Scorer]) -> list[R]:
    """Each item in whichever lane is free, on this process alone."""
    alone = ([index] for index in range(len(items)))
    done = dict(in_lanes([partial(work, scorer) for scorer in lanes[: len(items)]], items, alone))
    return [done[index] for index in range(len(items))]
