"""The processes of a job. There is one group, of all of them."""

from partita import communication as _communication

__all__ = ["GlobalComm", "get_group_size", "get_rank", "init"]


class GlobalComm:
    WORLD_COMM_GROUP = "hccl_world_group"


def _check_group(group: str) -> None:
    if not group.endswith("_world_group"):
        raise NotImplementedError(f"Partita has only the group of all processes, not {group!r}")


def init(backend_name: str | None = None) -> None:
    _communication.init()


def get_rank(group: str = GlobalComm.WORLD_COMM_GROUP) -> int:
    _check_group(group)
    return _communication.get_rank()


def get_group_size(group: str = GlobalComm.WORLD_COMM_GROUP) -> int:
    _check_group(group)
    return _communication.get_group_size()
