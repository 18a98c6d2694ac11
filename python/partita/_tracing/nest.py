"""Separates the tensors in nested tuples, lists and dicts from the skeleton around them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from partita import _core
from partita._tracing.operand import Operand, Wrapper, tensor_from, tensor_from_array

# What is left of a nest without its tensors (JAX calls such a nest a pytree): None in the place of
# a tensor, and otherwise a value's class and contents, which are None for a Wrapper.
# It is hashable if its leaves are.
Skeleton = tuple[type, Any] | None


def take_apart(value: object, tensors: list[Any], lift_floats: bool = False) -> Skeleton:
    """Appends to `tensors`. Arrays become tensors, and so do floats if they are to be lifted."""
    if isinstance(value, Operand):
        tensors.append(value)
    elif isinstance(value, tuple | list):
        return type(value), tuple([take_apart(item, tensors, lift_floats) for item in value])
    elif isinstance(value, dict):
        items = [(key, take_apart(item, tensors, lift_floats)) for key, item in value.items()]
        return dict, tuple(items)
    elif isinstance(value, Wrapper):
        tensors.append(value._operand())
        return type(value), None
    elif isinstance(value, np.ndarray):
        tensors.append(tensor_from_array(value))
    elif lift_floats and isinstance(value, float | np.floating):
        tensors.append(tensor_from(_core.GlobalTensor.of(np.array(float(value))), weak=True))
    else:
        return type(value), value
    return None


def put_together(skeleton: Skeleton, tensors: Iterator[object]) -> Any:
    if skeleton is None:
        return next(tensors)
    kind, contents = skeleton
    if kind is dict:
        return {key: put_together(item, tensors) for key, item in contents}
    if issubclass(kind, tuple | list):
        return getattr(kind, "_make", kind)([put_together(item, tensors) for item in contents])
    if issubclass(kind, Wrapper):
        tensor = next(tensors)
        return kind._around(tensor) if isinstance(tensor, Operand) else tensor
    return contents


def unwrapped(skeleton: Skeleton) -> Skeleton:
    """The same skeleton, with plain tensors in the place of Wrappers."""
    if skeleton is None or issubclass(skeleton[0], Wrapper):
        return None
    kind, contents = skeleton
    if kind is dict:
        return dict, tuple([(key, unwrapped(item)) for key, item in contents])
    return (kind, tuple(map(unwrapped, contents))) if issubclass(kind, tuple | list) else skeleton


def has_wrapper(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(has_wrapper, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Wrapper)


def map_tensors(function: Callable[[Operand], object], value: object) -> Any:
    tensors: list[Operand] = []
    skeleton = take_apart(value, tensors)
    return put_together(skeleton, map(function, tensors))
