"""MindSpore's contexts."""

from typing import Any

from partita import communication as _communication
from partita import context as _context
from partita.context import GRAPH_MODE, PYNATIVE_MODE, ParallelMode
from partita.mindspore._settings import has_no_effect as _has_no_effect
from partita.mindspore._settings import kept as _kept

__all__ = [
    "GRAPH_MODE", "PYNATIVE_MODE", "ParallelMode", "get_auto_parallel_context", "get_context",
    "get_offload_context", "reset_auto_parallel_context", "set_algo_parameters",
    "set_auto_parallel_context", "set_context", "set_device", "set_offload_context",
]  # fmt: skip

_TUNING = {
    "device_id", "jit_config", "jit_syntax_level", "max_call_depth", "max_device_memory",
    "memory_optimize_level", "recompute_comm_overlap", "save_graphs", "save_graphs_path",
    "variable_memory_max_size",
}  # fmt: skip
_PARALLEL_TUNING = {
    "all_reduce_fusion_config", "comm_fusion", "communi_parallel_mode", "enable_alltoall",
    "gradient_fp32_sync", "group_ckpt_save_file", "optimizer_weight_shard_size",
    "parallel_optimizer_config", "pipeline_config",
    "pipeline_result_broadcast", "strategy_ckpt_config", "strategy_ckpt_load_file",
    "strategy_ckpt_save_file",
}  # fmt: skip
_OWN = {"parameter_broadcast": False, "pipeline_segments": 1}  # This package follows them itself.


def _without_tuning(settings: dict[str, Any], tuning: set[str]) -> dict[str, Any]:
    for key in sorted(tuning & settings.keys()):
        _has_no_effect(key)
        _kept[key] = settings.pop(key)
    return settings


def _dataset_strategy(cuts: Any) -> str:
    """From a tuple with the cuts of each input."""
    processes = _communication.get_group_size()
    if processes == 1 or all(count == 1 for entry in cuts for count in entry):
        return "full_batch"
    if all(entry[0] == processes and set(entry[1:]) <= {1} for entry in cuts if entry):
        return "data_parallel"
    raise NotImplementedError(f"each process passes the whole batch or its own rows, unlike {cuts}")


def set_context(**kwargs: Any) -> None:
    _context.set_context(**_without_tuning(kwargs, _TUNING))


def get_context(attr_key: str) -> Any:
    return _kept[attr_key] if attr_key in _kept else _context.get_context(attr_key)


def set_device(device_target: str, device_id: int | None = None) -> None:
    _context.set_context(device_target=device_target)


def set_auto_parallel_context(**kwargs: Any) -> None:
    if "auto_parallel_search_mode" in kwargs:
        kwargs["search_mode"] = kwargs.pop("auto_parallel_search_mode")
    if isinstance(kwargs.get("dataset_strategy"), tuple):
        kwargs["dataset_strategy"] = _dataset_strategy(kwargs["dataset_strategy"])
        kwargs.pop("full_batch", None)
    if kwargs.get("parameter_broadcast") and not _kept.get("is_script"):
        raise NotImplementedError("parameter_broadcast needs `python -m partita.mindspore`")
    _kept.update({key: kwargs.pop(key) for key in _OWN.keys() & kwargs.keys()})
    _context.set_auto_parallel_context(**_without_tuning(kwargs, _PARALLEL_TUNING))


def get_auto_parallel_context(attr_key: str) -> Any:
    key = attr_key.removeprefix("auto_parallel_")
    return _kept[key] if key in _kept else _context.get_auto_parallel_context(key)


def reset_auto_parallel_context() -> None:
    for key in _PARALLEL_TUNING:
        _kept.pop(key, None)
    _kept.update(_OWN)
    _context.reset_auto_parallel_context()
    _context.set_auto_parallel_context(full_batch=False)


def set_algo_parameters(**kwargs: Any) -> None:
    _has_no_effect("set_algo_parameters")


def set_offload_context(offload_config: dict[str, Any]) -> None:
    _has_no_effect("set_offload_context")
    _kept["offload"] = get_offload_context() | offload_config


def get_offload_context() -> dict[str, Any]:
    return dict(_kept.get("offload", {}))
