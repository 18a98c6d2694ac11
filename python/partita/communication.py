"""The processes of a job. Ranks that are threads of one process count as one."""

from partita._context import ranks as _ranks

__all__ = ["get_group_size", "get_rank", "init"]


def init(backend_name: str | None = None) -> None:
    """Starts MPI now, rather than when a sharded mode is set. Every backend means MPI."""
    _ranks.of_job()


def get_rank() -> int:
    """This process's number, from 0."""
    return _ranks.RANK


def get_group_size() -> int:
    """The number of processes."""
    return max(_ranks.PROCESSES, 1)
