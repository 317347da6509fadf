"""Neighbouring ranks that work on one sample together, and that fail together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, cast

from vbench import distributed
from vbench.errors import InputError, VBenchError, VideoError, reason_for

if TYPE_CHECKING:
    from torch import Tensor


class Group:
    """A rank that raises would leave the others waiting in a collective. So each collective follows a vote on the
    host, and inside `together` a rank that has raised casts its next vote against: all raise, and stay in step.
    """

    def __init__(self, size: int = 1, timeout: float = 3600) -> None:
        self.size, self.rank = size, distributed.get_rank() % size
        self._host: Any = None
        self._device: Any = None
        self._agreed: BaseException | None = None
        if size > 1:
            import torch.distributed as dist

            self._host, _ = dist.new_subgroups(size, timeout=timedelta(seconds=timeout), backend="gloo")
            self._device, _ = dist.new_subgroups(size, timeout=timedelta(seconds=timeout))

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block raises on any rank, it raises on all."""
        try:
            yield
        except Exception as error:
            if self.size == 1 or error is self._agreed:
                raise
            self._vote(error)
        else:
            self._vote(None)

    def first[R](self, work: Callable[[], R]) -> R:
        """Run `work` on the first rank, and give all its result or its error."""
        with self.together():
            result = work() if self.rank == 0 else None
        return cast(R, self._objects(result)[0])

    def gather[R](self, value: R) -> list[R]:
        self._vote(None)
        return self._objects(value)

    def exchange(self, outgoing: "Tensor", sent: list[int], received: list[int]) -> "Tensor":
        """All-to-all on flat buffers: `sent[r]` elements go to rank r, and `received[r]` come from it."""
        import torch.distributed as dist

        incoming = outgoing.new_empty(sum(received))
        self._vote(None)
        dist.all_to_all_single(incoming, outgoing, received, sent, group=self._for(outgoing))
        return incoming

    def add_up(self, tensor: "Tensor") -> "Tensor":
        if self.size > 1:
            import torch.distributed as dist

            self._vote(None)
            dist.all_reduce(tensor, group=self._for(tensor))
        return tensor

    def _for(self, tensor: "Tensor") -> Any:
        return self._host if tensor.is_cpu else self._device

    def _objects[R](self, value: R) -> list[R]:
        gathered = [value] * self.size
        if self.size > 1:
            import torch.distributed as dist

            dist.all_gather_object(gathered, value, group=self._host)
        return gathered

    def _vote(self, error: Exception | None) -> None:
        if self.size == 1:
            return
        import torch
        import torch.distributed as dist

        against = torch.tensor([error is not None], dtype=torch.int32, device="cpu")
        dist.all_reduce(against, group=self._host)
        if against.item():
            # As plain errors of ours, since the original may not survive pickling.
            kind: type[VBenchError] = InputError if isinstance(error, InputError | OSError) else VideoError
            self._agreed = next(filter(None, self._objects(error and kind(reason_for(error)))))
            raise self._agreed from error
