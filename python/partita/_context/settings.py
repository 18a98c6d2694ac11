"""The context's values, their checks, and what follows from them."""

import functools
import os
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from partita import _core
from partita._caller import warn
from partita._context import ranks as _ranks

GRAPH_MODE = 0
PYNATIVE_MODE = 1
_OPTIONS = {option.key: option for option in _core.plan_options()}


class Setting(NamedTuple):
    default: object
    check: Callable[[str, Any], object]  # Takes the key and a value, and returns what to store.


def _one_of(default: object, *others: object) -> Setting:
    choices = (default, *others)

    def check(key: str, value: object) -> object:
        if value not in choices:
            raise ValueError(f"{key} is one of {', '.join(map(repr, choices))}, not {value!r}")
        return choices[choices.index(value)]

    return Setting(default, check)


def _whole(key: str, value: object, least: int = 0) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{key} is a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{key} is at least {least}, not {value}")
    return int(value)


def _device_num(key: str, value: object) -> int:
    count = _whole(key, value, 1)
    if _ranks.PROCESSES not in (0, count):
        raise ValueError(
            f"device_num is {count}, but the job has {_ranks.PROCESSES} processes and each is a "
            f"rank; leave device_num out, or start {count}"
        )
    if not _ranks.PROCESSES and count > _core.MAX_THREAD_RANKS:
        raise ValueError(f"device_num is at most {_core.MAX_THREAD_RANKS} in one process")
    return count


def _device_target(key: str, value: object) -> object:
    target = _one_of("CPU", "Ascend", "GPU").check(key, value)
    if target != "CPU":
        warn(f'device_target is "{target}", but Partita runs the program on the CPU')
    return target


def _option_text(key: str, value: object) -> str:
    """A planning option's value, as the library reads it."""
    if _OPTIONS[key].kind == _core.OptionKind.TEXT:
        return " ".join(str(value).split())  # The library knows only ASCII's spaces.
    return str(value).lower() if isinstance(value, bool) else str(value)


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{key} is a string, not {value!r}")
    for warning in _core.check_options({key: _option_text(key, value)}):
        warn(warning)
    return value


def _bytes(key: str, value: object) -> int | None:
    return None if value is None else _core.parse_bytes(key, str(value))


def _count(key: str, value: object) -> int | str:
    count = value if isinstance(value, str) else _whole(key, value, 1)
    _core.check_options({key: str(count)})
    return count if count == "auto" else int(count)


def _file(key: str, value: str | None) -> str | None:
    """Only rank 0 reads it."""
    return None if value is None else str(Path(value).resolve(strict=_ranks.RANK == 0))


def _program(key: str, value: str | None) -> str | None:
    return None if value is None else os.fspath(value)


def _planning(option: _core.Option) -> Setting:
    """The library lists the planning options, so that the command and Python have the same."""
    match option.kind:
        case _core.OptionKind.CHOICE:
            return _one_of(*option.choices)
        case _core.OptionKind.SWITCH:
            return _one_of(option.default == "true", option.default != "true")
        case _core.OptionKind.SIZE:
            return Setting(None, _bytes)
        case _core.OptionKind.COUNT:
            default = option.default
            return Setting(int(default) if default.isdigit() else default, _count)
        case _core.OptionKind.FILE:
            return Setting(None, _file)
        case _core.OptionKind.TEXT:
            return Setting("", _text)


_PLANNING = {option.key: _planning(option) for option in _OPTIONS.values()}
GENERAL = {
    "mode": _one_of(GRAPH_MODE, PYNATIVE_MODE),
    "device_target": Setting("CPU", _device_target),
    "enable_graph_kernel": _PLANNING["enable_graph_kernel"],
    "graph_kernel_flags": _PLANNING["graph_kernel_flags"],
    "julia_path": Setting(None, _program),
    "fresh_draws": _one_of(None, False, True),  # None is False, with a warning where it matters.
}
PARALLEL = {
    "parallel_mode": _PLANNING["parallel_mode"],
    "device_num": Setting(max(_ranks.PROCESSES, 1), _device_num),
    "global_rank": Setting(_ranks.RANK, _whole),
    "full_batch": _one_of(True, False),
    "dataset_strategy": _one_of("full_batch", "data_parallel"),
    "gradients_mean": _one_of(False, True),
} | {key: setting for key, setting in _PLANNING.items() if key not in GENERAL}


def check_key(key: str, settings: Mapping[str, Setting]) -> None:
    if key not in settings:
        raise ValueError(f'there is no setting "{key}" here; there are {", ".join(settings)}')


def checked(given: Mapping[str, object], settings: Mapping[str, Setting]) -> dict[str, Any]:
    for key in given:
        check_key(key, settings)
    return {key: settings[key].check(key, value) for key, value in given.items()}


def defaults(settings: Mapping[str, Setting]) -> dict[str, Any]:
    return {key: setting.default for key, setting in settings.items()}


class Settings:
    """One state of the context, which a change replaces."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values
        self.graph_mode = values["mode"] == GRAPH_MODE
        self.sharded = values["parallel_mode"] != "stand_alone"
        self.uses_job = self.sharded and _ranks.PROCESSES > 1
        self.own_rows = self.uses_job and not values["full_batch"]

    @functools.cached_property
    def target(self) -> _ranks.Target:
        values = self.values
        threads = values["device_num"] if self.sharded else 1
        ranks = _ranks.of_job() if self.uses_job else _ranks.on_threads(threads)
        texts = [
            (key, _option_text(key, value))
            for key in _PLANNING
            if (value := values[key]) not in (None, "")
            and (key != "pipeline_stages" or values["stages_are_set"])
        ]
        return _ranks.target(ranks, tuple(texts), bool(values["fresh_draws"]))

    @functools.cached_property
    def array_target(self) -> _ranks.Target:
        """That of `partita.array`, whose mode is auto_parallel until one is set."""
        if self.values["mode_is_set"]:
            return self.target
        _core.refuse_foreign_launcher()
        return Settings(self.values | {"parallel_mode": "auto_parallel"}).target


# What the user has not set, some parts of the package choose otherwise than the default says.
NOTHING_SET = {"mode_is_set": False, "stages_are_set": False}
current = Settings(defaults(GENERAL) | defaults(PARALLEL) | NOTHING_SET)


def update(values: dict[str, Any]) -> None:
    global current
    changed = Settings(current.values | values)
    if changed.sharded:
        _core.refuse_foreign_launcher()
    # Joined early, so that a process that ends before its first plan is missed, not awaited.
    if changed.uses_job:
        _ranks.of_job()
    current = changed
