"""MindSpore's constructors. What they make is Partita's own Tensor or Parameter."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import partita as pt
from partita._types import Array

__all__ = ["Parameter", "ParameterTuple", "Tensor", "tensor"]

_gathered = pt.Tensor.asnumpy


def read(x: pt.Tensor) -> Array:
    """Where every process has the whole value, one may read it without the others."""
    data = x._read_now()
    on_all = data.ranks and data.ranks.spans_processes and data.team()[1] == data.ranks.size
    return data.shard(0) if on_all and not any(data.cuts()) else _gathered(x)


class Outline(NamedTuple):
    """A tensor without values, as `set_inputs` takes it. None is any size."""

    shape: tuple[int | None, ...]
    dtype: Any


class _StandsForItsBase(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__mro__[1])


class Tensor(pt.Tensor, metaclass=_StandsForItsBase):
    def __new__(
        cls,
        input_data: Any = None,
        dtype: Any = None,
        shape: Any = None,
        init: Any = None,
        const_arg: bool = False,
    ) -> Any:
        if input_data is None and init is None and shape is not None:
            return Outline(tuple(shape), dtype)
        return pt.Tensor(input_data, dtype, shape, init)


tensor = Tensor


class Parameter(pt.Parameter, metaclass=_StandsForItsBase):
    def __new__(
        cls,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
    ) -> Any:
        if layerwise_parallel:
            raise NotImplementedError(
                "a Parameter has one value on all processes; shard its operator"
            )
        return pt.Parameter(default_input, name, requires_grad)


class ParameterTuple(tuple[pt.Parameter, ...]):
    def __new__(cls, iterable: Iterable[pt.Parameter]) -> "ParameterTuple":
        return super().__new__(cls, iterable)

    def clone(self, prefix: str, init: Any = "same") -> "ParameterTuple":
        return ParameterTuple(
            pt.Parameter(x.clone(init), f"{prefix}.{x.name}", x.requires_grad) for x in self
        )
