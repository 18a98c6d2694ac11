"""A Cell's strategy: pins on its inputs, outputs and Parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from partita import _core
from partita._caller import users_line
from partita._pin import Entry, Pin, is_entry, pieces_of
from partita._tensor import Parameter, Tensor
from partita._tracing.operand import Wrapper
from partita._tracing.trace import Trace

Strategy = tuple[Entry | None, ...]
ParameterPlan = Mapping[Any, Entry]  # By a Parameter's path or name, or by the Parameter.


class Boundary:
    """Checks little until it is applied, when the numbers of inputs and outputs are known."""

    def __init__(
        self, inputs: Strategy, outputs: Strategy | None, parameters: ParameterPlan | None
    ) -> None:
        if not isinstance(inputs, tuple):
            raise TypeError(f"in_strategy should be a tuple, not {inputs!r}")
        if not isinstance(outputs, tuple | None):
            raise TypeError(f"out_strategy should be a tuple or None, not {outputs!r}")
        self._inputs, self._outputs = inputs, outputs
        self._parameters = dict(parameters or {})
        self._origin = users_line()

    def apply(
        self,
        trace: Trace,
        construct: Callable[..., Any],
        args: Sequence[Any],
        parameters: Mapping[str, Parameter],
    ) -> Any:
        self._check_form("in_strategy", self._inputs)
        if len(args) != len(self._inputs):
            raise self._error(
                f"Input numbers: {len(args)} is not equal to in_strategy numbers: "
                f"{len(self._inputs)}"
            )
        self._check_counts(trace, "in_strategy", self._inputs)
        args = self._pin_each(trace, "Input", "in_strategy", args, self._inputs)
        if self._outputs is not None:
            self._check_form("out_strategy", self._outputs)
        self._pin_parameters(trace, parameters)
        result = construct(*args)
        if self._outputs is None:
            return result
        several = isinstance(result, tuple | list)
        results = result if several else [result]
        if len(results) != len(self._outputs):
            raise self._error(
                f"Output number: {len(results)} is not equal to out_strategy number: "
                f"{len(self._outputs)}"
            )
        results = self._pin_each(trace, "Output", "out_strategy", results, self._outputs)
        self._check_counts(trace, "out_strategy", self._outputs)
        return getattr(type(result), "_make", type(result))(results) if several else results[0]

    def _error(self, message: str) -> _core.StrategyError:
        return _core.StrategyError(f"{self._origin}: {message}")

    def _check_form(self, name: str, strategy: Strategy) -> None:
        if not all(entry is None or is_entry(entry) for entry in strategy):
            raise self._error(
                f"{name} should be a two-dimension tuple, whose entries are tuples of counts, "
                f"layouts or None, as in ((2, 1), None), not {strategy}"
            )

    def _check_counts(self, trace: Trace, name: str, strategy: Strategy) -> None:
        if not trace.target.follows_pins:
            return
        ranks = trace.target.ranks.size
        for index, entry in enumerate(strategy):
            pieces = 1 if entry is None else math.prod(pieces_of(entry))
            if pieces < 1 or ranks % pieces:
                raise self._error(
                    f"{name} {entry} at index {index} makes {pieces} pieces, which does not divide "
                    f"device_num {ranks}; use cuts whose product divides {ranks}"
                )

    def _pin_each(
        self, trace: Trace, side: str, name: str, values: Sequence[Any], strategy: Strategy
    ) -> list[Any]:
        pinned = list(values)
        for index, (value, entry) in enumerate(zip(values, strategy, strict=True)):
            if entry is None:
                continue
            dims = getattr(value, "ndim", 0)
            if dims != len(pieces_of(entry)):
                raise self._error(
                    f"{side} dimension: {dims} is not equal to {name} dimension: "
                    f"{len(pieces_of(entry))} at index {index}"
                )
            if dims:
                tensor = value if isinstance(value, Tensor) else Tensor(value)
                label = trace.name_in_scope(f"{name}[{index}]")
                tensor = Tensor._of(trace.symbol(self._pin(trace, label, tensor, entry)))
                pinned[index] = value._around(tensor) if isinstance(value, Wrapper) else tensor
        return pinned

    def _pin_parameters(self, trace: Trace, parameters: Mapping[str, Parameter]) -> None:
        for key, entry in self._parameters.items():
            name = key.removeprefix("self.") if isinstance(key, str) else None
            chosen = {
                path: parameter
                for path, parameter in parameters.items()
                if parameter is key or (name is not None and name in (path, parameter.name))
            }
            if not chosen and isinstance(key, Parameter):  # One that a function refers to.
                chosen = {key.name or "Parameter": key}
            if not chosen:
                raise self._error(
                    f"parameter_plan has {key!r}, but the Parameters are {list(parameters)}"
                )
            if not is_entry(entry):
                raise self._error(f"parameter_plan needs a tuple of counts for {key!r}: {entry!r}")
            for path, parameter in chosen.items():
                label = trace.name_in_scope(f"parameter_plan[{path}]")
                trace.values[id(parameter)] = self._pin(trace, label, parameter, entry)

    def _pin(self, trace: Trace, name: str, tensor: Tensor, entry: Entry) -> int:
        pin = Pin.of((entry,), (), self._origin)
        return trace.add_node("Identity", name, [trace.value_of(tensor)], {}, pin)[0].value
