"""MindSpore's "sinking" of data: steps that fetch their own batches."""

import functools
import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import partita as pt
from partita.mindspore.ops._queue import QUEUES, GetNext

__all__ = ["DatasetHelper", "connect_network_with_dataset", "data_sink"]


def one_epoch(dataset: Any) -> Iterator[Any]:
    """A dataset of MindSpore's may be its own iterator, which `reset` winds back."""
    make = getattr(dataset, "create_tuple_iterator", None)
    yield from make() if make else dataset
    if hasattr(dataset, "reset"):
        dataset.reset()


def endless(dataset: Iterable[Any]) -> Iterator[Any]:
    """One epoch after another."""
    while True:
        batch = None
        for batch in one_epoch(dataset):
            yield batch
        if batch is None:
            raise ValueError("the dataset has no batches, or does not start anew in each epoch")


def data_sink(
    fn: Callable[..., Any],
    dataset: Iterable[Any],
    sink_size: int = 1,
    jit_config: Any = None,
    input_signature: Any = None,
) -> Callable[[], Any]:
    """A function that calls `fn` on the next `sink_size` batches, and returns the last result."""
    batches, step = endless(dataset), fn if jit_config is None else pt.jit(fn)
    return lambda: functools.reduce(
        lambda _, batch: step(*batch), itertools.islice(batches, sink_size), None
    )


class DatasetHelper:
    """Yields the arguments of each step of an epoch. In sink mode there are none: the batches wait
    in a queue, for `GetNext`."""

    def __init__(
        self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1
    ) -> None:
        self.iter = SimpleNamespace(dataset=dataset)
        self._steps = dataset.get_dataset_size() if sink_size == -1 else sink_size
        self._queue_name = uuid.uuid4().hex if dataset_sink_mode else None
        if self._queue_name:
            QUEUES[self._queue_name] = batches = endless(dataset)
            dataset.__transfer_dataset__ = SimpleNamespace(
                queue_name=self._queue_name, batches=batches
            )

    def __iter__(self) -> Iterator[Any]:
        return (
            itertools.repeat((), self._steps) if self._queue_name else one_epoch(self.iter.dataset)
        )

    def types_shapes(self) -> tuple[list[Any], list[tuple[int, ...]]]:
        batch = next(one_epoch(self.iter.dataset))
        return [x.dtype for x in batch], [x.shape for x in batch]

    def sink_size(self) -> int:
        return int(self._steps)


class _Fetches(pt.nn.Cell):
    def __init__(self, network: pt.nn.Cell, helper: DatasetHelper) -> None:
        super().__init__(auto_prefix=False)
        if not helper._queue_name:
            raise RuntimeError("a network is connected with a DatasetHelper only in sink mode")
        types, shapes = helper.types_shapes()
        self.network, self._dataset = network, helper.iter.dataset
        self.get_next = GetNext(types, shapes, len(types), helper._queue_name)

    def construct(self) -> Any:
        return self.network(*self.get_next())


def connect_network_with_dataset(network: pt.nn.Cell, dataset_helper: DatasetHelper) -> pt.nn.Cell:
    return _Fetches(network, dataset_helper)
