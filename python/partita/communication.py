"""The processes of a job. Ranks that are threads of one process count as one."""

import io
import operator
import pickle
from typing import Any, TypeVar, cast

from partita import _core
from partita._context import ranks as _ranks
from partita._tracing import operand as _operand

__all__ = ["barrier", "broadcast", "get_group_size", "get_rank", "init"]

_Object = TypeVar("_Object")


class _LonePickler(pickle.Pickler):
    """For one process alone, which cannot gather a tensor."""

    def reducer_override(self, obj: object) -> Any:
        ranks = obj._values().ranks if isinstance(obj, _operand.Operand) else None
        if ranks is not None and ranks.spans_processes:
            raise TypeError("it holds a sharded tensor, which asnumpy() gives to every process")
        return NotImplemented


def init(backend_name: str | None = None) -> None:
    """Starts MPI now, rather than when a sharded mode is set. Every backend means MPI."""
    _ranks.of_job()


def get_rank() -> int:
    """This process's number, from 0."""
    _core.refuse_foreign_launcher()
    return _ranks.RANK


def get_group_size() -> int:
    """The number of processes."""
    _core.refuse_foreign_launcher()
    return max(_ranks.PROCESSES, 1)


def barrier() -> None:
    """Waits until every process has called it."""
    _ranks.of_job().barrier()


def broadcast(obj: _Object, root: int = 0) -> _Object:
    """Returns, on every process, the `obj` that the process `root` gives. It may be anything that
    can be pickled, such as a seed or a decision to stop. What the others give is ignored."""
    root, processes = operator.index(root), get_group_size()
    if not 0 <= root < processes:
        raise ValueError(f"root is a process from 0 to {processes - 1}, not {root}")
    if processes == 1:
        return obj
    payload = b""
    if root == get_rank():
        try:
            pickled = io.BytesIO()
            _LonePickler(pickled).dump((None, obj))
            payload = pickled.getvalue()
        except Exception as error:  # The others are waiting, and must hear of it.
            payload = pickle.dumps((f"{type(error).__name__}: {error}", None))
    failure, value = pickle.loads(_ranks.of_job().share(payload, root))
    if failure:
        raise TypeError(f"process {root} cannot broadcast its object: {failure}")
    return obj if root == get_rank() else cast(_Object, value)
