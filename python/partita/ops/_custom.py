"""Operators whose kernel is the user's, in Julia, C or Python."""

import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import tensor_of
from partita._tracing.node import run_now
from partita._tracing.operand import Operand, Symbol
from partita._tracing.programs import Programs
from partita._tracing.trace import ACTIVE, Trace
from partita._types import Array, DType, Shape, block_of, dtype_of, ints_of
from partita.ops._operator import Primitive


class ShardInfo(NamedTuple):
    """Where an argument's shard starts in the whole tensor, and that tensor's shape."""

    offset: Shape
    shape: Shape


def _callback(
    func: Callable[..., Any], name: str, dtypes: list[DType], shard_info: bool
) -> Callable[[list[Array], list[list[list[int]]]], list[Array]]:
    def call(inputs: list[Array], places: list[list[list[int]]]) -> list[Array]:
        info = tuple(ShardInfo(tuple(offset), tuple(whole)) for offset, _, whole in places)
        returned = func(*inputs, info) if shard_info else func(*inputs)
        several = isinstance(returned, tuple) or (len(dtypes) > 1 and isinstance(returned, list))
        results = returned if several else [returned]
        if len(results) != len(dtypes):
            raise ValueError(f"{name} returned {len(results)} outputs, not {len(dtypes)}")
        outputs = zip(results, places[len(inputs) :], dtypes, strict=True)
        return [block_of(result, tuple(at[1]), dtype, name) for result, at, dtype in outputs]

    return call


class Custom(Primitive):
    """An operator whose kernel is "file.jl:Module:function", "library.so:Symbol" or a callable.

    `out_shape` and `out_dtype` are values, or functions of the inputs' whole shapes and of their
    dtypes. With tuples of both, it returns a tuple. `sharding_rule`, as in "m k, k n -> m n", lets
    the planner cut it. `bprop(*inputs, out, dout)` returns the gradient by each input, or None,
    and is traced like a construct. `reg_info` has no effect.
    """

    def __init__(
        self,
        func: str | os.PathLike[str] | Callable[..., Any],
        out_shape: Any,
        out_dtype: Any,
        func_type: Literal["julia", "aot", "pyfunc"],
        bprop: Callable[..., Any] | None = None,
        reg_info: object = None,
        *,
        sharding_rule: str | None = None,
        indexing: Literal["buffer", "logical"] = "buffer",
        shard_info: bool = False,
    ) -> None:
        super().__init__()
        if func_type not in ("julia", "aot", "pyfunc"):
            raise ValueError(f'func_type is "julia", "aot" or "pyfunc", not {func_type!r}')
        if callable(func) != (func_type == "pyfunc"):
            due = (
                "a callable" if func_type == "pyfunc" else "a string that names a file and its code"
            )
            raise TypeError(f'with func_type "{func_type}", func is {due}, not {func!r}')
        self._func = func if callable(func) else str(Path(func).expanduser().absolute())
        self._out_shape, self._out_dtype = out_shape, out_dtype
        self._attributes: dict[str, str | int] = {
            "func_type": func_type,
            "sharding_rule": sharding_rule or "",
            "indexing": indexing,
            "shard_info": int(shard_info),
        }
        self._programs = Programs(loaded=0)
        self.bprop = bprop

    def __call__(self, *inputs: ArrayLike) -> Any:
        operands = [tensor_of(x) for x in inputs]
        if trace := ACTIVE.get():
            return self._add(trace, operands)
        return run_now(self._programs, "Custom", self._add, operands, None, self._pin)

    def _outputs(self, inputs: Sequence[Operand]) -> tuple[list[Shape], list[DType], bool]:
        shapes, dtypes = self._out_shape, self._out_dtype
        if callable(shapes):
            shapes = shapes(*(x.shape for x in inputs))
        if callable(dtypes) and not isinstance(dtypes, type):
            dtypes = dtypes(*(x.dtype for x in inputs))
        several = isinstance(dtypes, tuple | list)
        nested = np.iterable(shapes) and any(map(np.iterable, shapes))
        if several != nested or (several and len(shapes) != len(dtypes)):
            raise ValueError(
                "out_shape and out_dtype must be one shape and one dtype, or tuples of as many of "
                f"each, not {shapes} and {dtypes}"
            )
        if not several:
            shapes, dtypes = [shapes], [dtypes]
        return list(map(ints_of, shapes)), list(map(dtype_of, dtypes)), several

    def _add(self, trace: Trace, inputs: Sequence[Operand]) -> Tensor | tuple[Tensor, ...]:
        shapes, dtypes, several = self._outputs(inputs)
        func = self._func
        if callable(func):
            name = getattr(func, "__name__", type(func).__name__)
            callback = _callback(func, name, dtypes, bool(self._attributes["shard_info"]))
            # The function may be a method of the Cell that owns the plan, and Python's collector
            # could not see that cycle through the library.
            trace.callbacks.append(callback)
            func = trace.draft.add_callback(name, weakref.proxy(callback))
        types = zip(dtypes, shapes, strict=True)
        outputs = ", ".join(f"{dtype.name}{list(shape)}" for dtype, shape in types)
        attributes = {**self._attributes, "func": func, "outputs": outputs}
        operands = [trace.value_of(x) for x in inputs]
        symbols = trace.add_node("Custom", self._name_in(trace), operands, attributes, self._pin)
        results = tuple(map(Tensor._of, symbols))
        if self.bprop is not None and trace.differentiating:
            self._add_bprop(trace, self.bprop, operands, symbols, several)
        return results if several else results[0]

    @staticmethod
    def _add_bprop(
        trace: Trace,
        bprop: Callable[..., Any],
        operands: list[int],
        outputs: list[Symbol],
        several: bool,
    ) -> None:
        def tensors(values: list[int]) -> tuple[Tensor, ...]:
            return tuple(Tensor._of(trace.symbol(value)) for value in values)

        first = trace.draft.mark()
        seeds = [trace.draft.add_seed(output.value) for output in outputs]
        inputs, out, dout = tensors(operands), tensors([y.value for y in outputs]), tensors(seeds)
        trace.differentiating = False
        try:
            returned = bprop(*inputs, *((out, dout) if several else (out[0], dout[0])))
        finally:
            trace.differentiating = True
        given = returned if isinstance(returned, tuple | list) else (returned,)
        if len(given) != len(inputs):
            raise ValueError(f"bprop returned {len(given)} gradients for {len(inputs)} inputs")
        gradients: list[int | None] = []
        for place, (x, dx) in enumerate(zip(inputs, given, strict=True)):
            if dx is not None and tensor_of(dx).shape != x.shape:
                raise ValueError(
                    f"bprop returned the shape {tensor_of(dx).shape} for input {place}, which has "
                    f"the shape {x.shape}"
                )
            gradients.append(None if dx is None else trace.value_of(Tensor(dx, x.dtype)))
        trace.draft.make_bprop(first, seeds, gradients)
