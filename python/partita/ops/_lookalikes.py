"""Calls that are valid here and in MindSpore, but mean something else there."""

import functools
from collections.abc import Callable
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

from partita._caller import warn

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Class = TypeVar("_Class", bound=type)


def warns_by_position(
    message: Callable[..., str | None],
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """`message` takes a call's positional arguments, and returns a warning if they mislead."""

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @functools.wraps(function)
        def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            if text := message(*args):
                warn(text)
            return function(*args, **kwargs)

        return call

    return decorate


def made_with_warning(message: Callable[..., str | None]) -> Callable[[_Class], _Class]:
    """The same for the constructor of a class."""

    def decorate(kind: _Class) -> _Class:
        members: Any = kind
        members.__init__ = warns_by_position(message)(members.__init__)
        return kind

    return decorate


def sizes_apart(name: str, *keywords: str) -> Callable[..., str | None]:
    """MindSpore's rand(2, 3) has the shape (2, 3). Here all but the first number are settings."""

    def message(*args: object) -> str | None:
        if len(args) < 2 or not all(isinstance(arg, Integral) for arg in args):
            return None
        settings = ", ".join(f"{key}={arg}" for key, arg in zip(keywords, args[1:], strict=False))
        return (
            f"ops.{name}{args} means ops.{name}({args[0]}, {settings}), unlike in MindSpore; write "
            f"that, or ops.{name}(shape={args}) for that shape"
        )

    return message


def second_axis(_self: object, *args: object) -> str | None:
    if len(args) != 2 or not isinstance(args[1], Integral):
        return None
    return (
        f"ops.LayerNorm{args} means ops.LayerNorm(axis={args[0]}, epsilon={args[1]}), but "
        f"MindSpore's second number is an axis; write that, or ops.LayerNorm(axis={args[0]})"
    )


def is_training(_self: object, *args: object) -> str | None:
    if not args or not isinstance(args[0], bool):
        return None
    return (
        f"ops.BatchNorm({args[0]}) means ops.BatchNorm(epsilon={int(args[0])}), not MindSpore's "
        "is_training; write that, or ops.BatchNorm()"
    )


def statistics_first(*args: object) -> str | None:
    if len(args) < 2:
        return None
    return (
        "ops.batch_norm takes the scale and the bias first, and MindSpore's the mean and the "
        "variance; write ops.batch_norm(x, scale=..., bias=..., mean=..., variance=...)"
    )


def warn_if_probability(seed: object) -> None:
    if isinstance(seed, float):
        warn(
            f"bernoulli(x, {seed}) means bernoulli(p=x, seed={seed}), unlike in MindSpore; for "
            f"that probability write ops.bernoulli(p=ops.fill(None, x.shape, {seed}))"
        )
