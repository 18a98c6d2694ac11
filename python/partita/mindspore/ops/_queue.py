"""The operator with which a graph fetches its own batches."""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary

from partita import Tensor, communication
from partita._context import settings
from partita._initializers import Zero
from partita._tracing.eager import joined
from partita._tracing.trace import ACTIVE
from partita.ops._operator import Operator

__all__ = ["GetNext"]

QUEUES: WeakValueDictionary[str, Iterator[Sequence[Tensor]]] = WeakValueDictionary()


class GetNext(Operator):
    """The next batch of the DatasetHelper whose queue has this name. A strategy is ignored, since
    each rank takes its part of the batch as its first operator needs it."""

    def __init__(self, types: Any, shapes: Any, output_num: int, shared_name: str) -> None:
        if not len(types) == len(shapes) == output_num:
            raise ValueError(f"GetNext needs {output_num} types and as many shapes")
        self.shared_name = shared_name
        self._outlines = [(tuple(shape), kind) for shape, kind in zip(shapes, types, strict=True)]

    def __call__(self) -> tuple[Tensor, ...]:
        trace = ACTIVE.get()
        if trace is None:
            return self._batch()
        parts = communication.get_group_size() if settings.current.own_rows else 1
        examples = [
            Tensor(shape=(*(n * parts for n in shape[:1]), *shape[1:]), dtype=kind, init=Zero())
            for shape, kind in self._outlines
        ]
        symbols = trace.fetch(self._name_in(trace), self._batch, examples)
        return tuple(map(Tensor._of, symbols))

    def _batch(self) -> tuple[Any, ...]:
        if self.shared_name not in QUEUES:
            raise ValueError(f"no DatasetHelper has the queue {self.shared_name!r}")
        batch = tuple(next(QUEUES[self.shared_name]))
        if (found := [(x.shape, x.dtype) for x in batch]) != self._outlines:
            raise ValueError(
                f"GetNext expects {self._outlines}, but the batch is {found}; a last batch that "
                "is shorter needs drop_remainder=True"
            )
        return tuple(map(joined, batch)) if settings.current.own_rows else batch
