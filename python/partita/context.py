"""Settings of the whole program. A change takes effect at the next call of a Cell or operator."""

import enum
from typing import Any

from partita import _core
from partita._context import settings as _settings
from partita._context.settings import GRAPH_MODE, PYNATIVE_MODE

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "ParallelMode",
    "get_auto_parallel_context",
    "get_context",
    "reset_auto_parallel_context",
    "set_auto_parallel_context",
    "set_context",
]


class ParallelMode(enum.StrEnum):
    """The values of parallel_mode."""

    STAND_ALONE = enum.auto()
    DATA_PARALLEL = enum.auto()
    SEMI_AUTO_PARALLEL = enum.auto()
    AUTO_PARALLEL = enum.auto()


def set_context(**settings: object) -> None:
    """Sets mode, device_target, enable_graph_kernel, graph_kernel_flags, julia_path or
    fresh_draws."""
    values = _settings.checked(settings, _settings.GENERAL)
    if "julia_path" in values:
        _core.set_julia_program(values["julia_path"] or "")
    _settings.update(values)


def get_context(attr_key: str) -> Any:
    _settings.check_key(attr_key, _settings.GENERAL)
    value = _settings.current.values[attr_key]
    return bool(value) if attr_key == "fresh_draws" else value


def set_auto_parallel_context(**settings: object) -> None:
    """Sets parallel_mode, device_num, search_mode, dataset_strategy (or full_batch), memory_limit,
    machine_file, enable_parallel_optimizer, pipeline_stages or micro_batches. global_rank and
    gradients_mean have no effect: a gradient is always that of the global loss.

    In a job, the first call that sets a sharded mode starts MPI, and so is collective.
    """
    values = _settings.checked(settings, _settings.PARALLEL)
    values.pop("global_rank", None)
    if "parallel_mode" in values:
        values["mode_is_set"] = True
    if "pipeline_stages" in values:
        values["stages_are_set"] = True
    if "dataset_strategy" in values:
        whole = values["dataset_strategy"] == "full_batch"
        if values.setdefault("full_batch", whole) != whole:
            raise ValueError("full_batch and dataset_strategy contradict each other; give one")
    elif "full_batch" in values:
        values["dataset_strategy"] = "full_batch" if values["full_batch"] else "data_parallel"
    _settings.update(values)


def get_auto_parallel_context(attr_key: str) -> Any:
    _settings.check_key(attr_key, _settings.PARALLEL)
    return _settings.current.values[attr_key]


def reset_auto_parallel_context() -> None:
    _settings.update(_settings.defaults(_settings.PARALLEL) | _settings.NOTHING_SET)
