"""Vectorising: from a function of one sample to a function of a batch."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from partita._tensor import Tensor
from partita._tracing.bodies import Sketch, placeholder, sketching
from partita._tracing.nest import Skeleton, put_together, take_apart, unwrapped
from partita._tracing.trace import ACTIVE, Trace
from partita.nn._cell import Cell
from partita.nn._function import Function
from partita.ops import broadcast_to

Axes = Any  # An axis, None, or a nest of those that follows the arguments' or the results'.


def _axes_of_tensors(axes: Axes, skeleton: Skeleton, name: str) -> Iterator[int | None]:
    """An axis stands for all tensors below its place in the nest."""
    nested = skeleton is not None and issubclass(skeleton[0], tuple | list | dict)
    if not isinstance(axes, tuple | list | dict):
        if skeleton is None:
            yield None if axes is None else operator.index(axes)
        for item in skeleton[1] if skeleton and nested else ():
            yield from _axes_of_tensors(
                axes, item[1] if skeleton and skeleton[0] is dict else item, name
            )
        return
    if not (skeleton and nested and len(skeleton[1]) == len(axes)) or (
        skeleton[0] is dict
    ) != isinstance(axes, dict):
        raise ValueError(f"{name} has {axes}, which does not fit the tensors that it is for")
    for place, item in enumerate(skeleton[1]):
        key, inner = item if skeleton[0] is dict else (place, item)
        yield from _axes_of_tensors(axes[key], inner, name)


def moved_axis(x: Tensor, source: int, destination: int) -> Tensor:
    if not (-x.ndim <= source < x.ndim and -x.ndim <= destination < x.ndim):
        raise ValueError(f"vmap has the axis {source or destination}, but the shape is {x.shape}")
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return x if order == sorted(order) else x.transpose(order)


class Result(NamedTuple):
    tensor: Tensor
    varies: bool  # It has a first dimension for the samples. Else it is the same for all.

    def for_all(self, size: int) -> Tensor:
        return self.tensor if self.varies else broadcast_to(self.tensor, (size, *self.tensor.shape))


def add_batched(
    trace: Trace, sketch: Sketch, batches: Callable[[], Sequence[Tensor]], own_draws: bool
) -> list[Result]:
    """Replaces the sketch by nodes for all samples. `batches` gives a batch for each argument."""
    (body,), captured = trace.draft.take_bodies([sketch])
    given = batches()
    operands = [*map(trace.value_of, given), *captured]
    outputs = trace.draft.add_batched(body, operands, len(given), given[0].shape[0], own_draws)
    return [Result(Tensor._of(trace.symbol(value)), varies) for value, varies in outputs]


def _batched(fn: Callable[..., Any], args: Sequence[Any], in_axes: Axes, out_axes: Axes) -> Any:
    """In a trace: calls `fn` for all samples at once."""
    trace = ACTIVE.get()
    assert trace is not None
    tensors: list[Tensor] = []
    skeleton = take_apart(tuple(args), tensors)
    axes = _axes_of_tensors(in_axes, unwrapped(skeleton), "in_axes")
    mapped = {
        at: moved_axis(tensors[at], axis, 0) for at, axis in enumerate(axes) if axis is not None
    }
    sizes = {x.shape[0] for x in mapped.values()}
    if len(sizes) != 1:
        raise ValueError(f"vmap needs one size of the batch, but in_axes gives {sorted(sizes)}")
    (size,) = sizes
    samples = {at: placeholder(trace, "sample", x, x.shape[1:]) for at, x in mapped.items()}
    results: list[Tensor] = []
    with sketching(trace, list(samples.values()), batching=True) as sketch:
        given = put_together(skeleton, (samples.get(at, x) for at, x in enumerate(tensors)))
        of_results = take_apart(fn(*given), results, lift_floats=True)
        sketch.results.extend(trace.value_of(Tensor(x) if x._weak else x) for x in results)
    outputs = add_batched(trace, sketch, lambda: list(mapped.values()), own_draws=True)

    def arranged(output: Result, axis: int | None) -> Tensor:
        if axis is None and output.varies:
            raise ValueError("out_axes is None for a result that differs between the samples")
        return output.tensor if axis is None else moved_axis(output.for_all(size), 0, axis)

    form = unwrapped(of_results)
    if form is None and isinstance(out_axes, tuple | list) and len(out_axes) == 1:
        (out_axes,) = out_axes
    return put_together(
        of_results, map(arranged, outputs, _axes_of_tensors(out_axes, form, "out_axes"))
    )


class _Vectorised(Function):
    _cell_is_one_graph = True

    def __init__(self, fn: Callable[..., Any], in_axes: Axes, out_axes: Axes) -> None:
        super().__init__(fn)
        self._cell_auto_prefix = False
        self._in_axes, self._out_axes = in_axes, out_axes

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        return _batched(
            lambda *given: self.fn(*given, **kwargs), args, self._in_axes, self._out_axes
        )


def vmap(fn: Callable[..., Any], in_axes: Axes = 0, out_axes: Axes = 0) -> Cell:
    """A function that applies `fn` to each slice of its arguments along `in_axes`, and stacks the
    results along `out_axes`. An axis of None, like a keyword argument, is the same for all samples.

    It is no loop: each operator works on the whole batch, which the planner can cut. Each sample
    draws random numbers of its own.
    """
    if not callable(fn):
        raise TypeError(f"vmap takes a Cell or a function, not {fn!r}")
    return _Vectorised(fn, in_axes, out_axes)
