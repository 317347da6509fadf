"""One process with several devices: a thread and a model for each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self

import torch

from vbench.errors import InputError
from vbench.scheduling import LocalCounters, claim

Model = Callable[[list[Any]], Sequence[Any]]


class InferencePool:
    """`load_model_fn(device)` runs once on each device's thread, and returns a function from a batch to its results."""

    def __init__(self, load_model_fn: Callable[[Any], Model], devices: Sequence[Any], batch_size: int = 1) -> None:
        if not devices or isinstance(devices, str) or batch_size < 1:
            raise InputError(f"A pool needs a list of devices and a batch size, not {devices!r} and {batch_size!r}.")
        self.batch_size = batch_size
        self._threads = [ThreadPoolExecutor(1, f"vbench-{device}") for device in devices]
        self._models: list[Model] = []
        try:
            _share_cores(self._threads)
            # In turn, because libraries change process-wide state while they build a model.
            for thread, device in zip(self._threads, devices, strict=True):
                self._models.append(thread.submit(_load, load_model_fn, device).result())
        except BaseException:
            self.shutdown()
            raise

    def generate_all(self, prompts: Sequence[Any], length: Callable[[Any], float] = len) -> list[Any]:
        """A result for each prompt, in their order. Every prompt of a failed batch gets that batch's exception."""
        if not self._models:
            raise InputError("The pool has been shut down.")
        order = sorted(range(len(prompts)), key=lambda index: -length(prompts[index]))
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        results: list[Any] = [None] * len(prompts)
        counters, abandoned = LocalCounters(), False

        def take_part(worker: int) -> None:
            for position in claim(len(batches), worker, len(self._threads), counters):
                if abandoned:
                    return
                outputs = _run(self._models[worker], [prompts[index] for index in batches[position]])
                for index, output in zip(batches[position], outputs, strict=True):
                    results[index] = output

        parts = [thread.submit(take_part, worker) for worker, thread in enumerate(self._threads)]
        try:
            for part in parts:
                part.result()
        finally:
            abandoned = True  # after Ctrl-C, only the batches in hand are finished
            wait(parts)
        return results

    def shutdown(self) -> None:
        for thread in self._threads:
            thread.shutdown()
        self._models.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()


def _share_cores(threads: list[ThreadPoolExecutor]) -> None:
    """Each thread would otherwise start as many of torch's threads as there are cores."""

    def limit(count: int) -> None:
        torch.get_num_threads()  # makes torch set this thread up now, and not later from the process's count
        torch.set_num_threads(count)

    cores = torch.get_num_threads()
    for thread in threads:
        thread.submit(limit, max(1, cores // len(threads))).result()
    torch.set_num_threads(cores)


def _load(load_model_fn: Callable[[Any], Model], device: Any) -> Model:
    if str(device).startswith("cuda:") and torch.cuda.is_available():
        torch.cuda.set_device(device)
    return load_model_fn(device)


def _run(model: Model, batch: list[Any]) -> list[Any]:
    try:
        with torch.no_grad():
            outputs = list(model(batch))
        if len(outputs) != len(batch):
            raise ValueError(f"the model gave {len(outputs)} results for a batch of {len(batch)}")
    except Exception as error:
        return [error] * len(batch)
    return outputs
