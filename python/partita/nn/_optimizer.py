"""What all optimizers share: groups of weights, learning rates, state and the step."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partita import ops
from partita._initializers import Constant
from partita._tensor import Parameter, Tensor
from partita._tracing.trace import ACTIVE
from partita._types import DType, Shape, is_float
from partita.nn._cell import Cell

Params = Iterable[Parameter] | Iterable[Mapping[str, Any]]
LearningRate = ArrayLike | Cell
# Takes a weight's place, its value, its gradient and its weight decay. Returns its new value, and
# that of each state in the order in which they were made.
Rule = Callable[[int, Tensor, Tensor, float], Sequence[Tensor]]

_GROUP_KEYS = ("params", "lr", "weight_decay")


def check_range(name: str, value: float, below: float = float("inf")) -> float:
    if not isinstance(value, Real) or not 0 <= value < below:
        limit = "at least 0" if below == float("inf") else f"from 0 to below {below}"
        raise ValueError(f"{name} is a number {limit}, not {value!r}")
    return float(value)


def _working_dtype(weight: Tensor) -> DType:
    return np.dtype(np.float32) if weight.dtype.itemsize < 4 else weight.dtype


def _as(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.astype(dtype)


def _rate_of(given: LearningRate, name: str) -> Tensor | Cell:
    if isinstance(given, Cell):
        return given
    rates = np.asarray(given, np.float64)
    if rates.ndim > 1 or not rates.size or not np.all(rates >= 0):
        raise ValueError(
            "learning_rate is a number of at least 0, a list with one for each step, or a "
            f"LearningRateSchedule, not {given!r}"
        )
    return Tensor(rates) if rates.ndim else Parameter(rates, name, requires_grad=False)


class Optimizer(Cell):
    """Called with a gradient for each of its `parameters`, it updates those that have
    `requires_grad`, in their shards.

    `params` are Parameters, or groups: dicts of "params", and perhaps "lr" and "weight_decay".
    """

    _cell_is_one_graph = _cell_stays_wide = True

    def __init__(
        self, learning_rate: LearningRate, params: Params, weight_decay: float, loss_scale: float
    ) -> None:
        super().__init__(auto_prefix=False)
        given: list[Any] = list(params)
        grouped = given and isinstance(given[0], Mapping)
        groups: list[Mapping[str, Any]] = given if grouped else [{"params": given}]
        self.learning_rate: Any = learning_rate
        self.weight_decay = weight_decay
        self._group_rates: dict[int, Tensor | Cell] = {}
        self._settings: list[tuple[int, float | None]] = []  # Each weight's group and its decay.
        weights: list[Parameter] = []
        for number, group in enumerate(groups):
            if "params" not in group or group.keys() - _GROUP_KEYS:
                raise ValueError(f"a group has the keys {_GROUP_KEYS}, not {tuple(group)}")
            if "lr" in group:
                self._group_rates[number] = _rate_of(group["lr"], f"learning_rate_group_{number}")
            own = "weight_decay" in group
            decay = check_range("weight_decay", group["weight_decay"]) if own else None
            weights += group["params"]
            self._settings += [(number, decay)] * (len(weights) - len(self._settings))
        for weight in weights:
            if not isinstance(weight, Parameter) or not is_float(weight.dtype):
                raise TypeError(f"an optimizer trains Parameters of floats, not {weight!r}")
        if not weights or len(set(map(id, weights))) < len(weights):
            raise ValueError("an optimizer needs at least one Parameter, and none twice")
        if not check_range("loss_scale", loss_scale):
            raise ValueError("loss_scale must be positive")
        self.parameters, self.loss_scale = tuple(weights), loss_scale
        self.global_step = Parameter(np.int64(0), "global_step", requires_grad=False)
        self._states: list[tuple[Parameter, ...]] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "learning_rate":
            value = _rate_of(value, name)
            if isinstance(value, Parameter) and isinstance(vars(self).get(name), Parameter):
                value = Tensor(value)  # It goes into the old one, so that plans stay.
            else:
                vars(self).pop(name, None)
        elif name == "weight_decay":
            value = check_range(name, value)
        super().__setattr__(name, value)

    def get_lr(self) -> Tensor:
        """The learning rate of the next step, for the groups that have none of their own."""
        return ops.identity(self._now(self.learning_rate))

    def construct(self, gradients: Sequence[Tensor], only_if: Tensor | None = None) -> None:
        """Where the bool `only_if` is false, nothing changes, not even the step."""
        if not isinstance(gradients, tuple | list) or len(gradients) != len(self.parameters):
            raise ValueError(f"the optimizer takes a tuple of {len(self.parameters)} gradients")
        trace = ACTIVE.get()
        assert trace is not None
        scope = trace.scope

        @functools.cache
        def rule_for(group: int, dtype: DType) -> Rule:
            return self._rule(self._now(self._group_rates.get(group, self.learning_rate)), dtype)

        for place, (weight, gradient) in enumerate(zip(self.parameters, gradients, strict=True)):
            if gradient.shape != weight.shape:
                raise ValueError(
                    f'gradient {place} has the shape {gradient.shape}, but "{weight.name}" has '
                    f"{weight.shape}; pass them in the order of optimizer.parameters"
                )
            if not weight.requires_grad:
                continue
            dtype, (group, decay) = _working_dtype(weight), self._settings[place]
            trace.scope = scope
            rule = rule_for(group, dtype)
            trace.scope = f"{scope}/{weight.name}" if scope else str(weight.name)
            gradient = _as(gradient, dtype)
            if self.loss_scale != 1:
                gradient = gradient * (1 / self.loss_scale)
            values = rule(
                place, _as(weight, dtype), gradient, self.weight_decay if decay is None else decay
            )
            changed = [weight, *(state[place] for state in self._states)]
            for parameter, value in zip(changed, values, strict=True):
                ops.assign(
                    parameter, value if only_if is None else ops.select(only_if, value, parameter)
                )
        trace.scope = scope
        ops.assign(self.global_step, self.global_step + (1 if only_if is None else only_if))

    def _now(self, rate: Tensor | Cell) -> Tensor:
        if isinstance(rate, Cell):
            return ops.cast(rate(self.global_step), np.float64).reshape(())
        return rate[ops.minimum(self.global_step, len(rate) - 1)] if rate.ndim else rate

    def _new_state(
        self, prefix: str, start: float = 0, shape_for: Callable[[Shape], Shape] = tuple
    ) -> tuple[Parameter, ...]:
        """A Parameter for each weight, which is made only as shards."""

        def state(weight: Parameter) -> Parameter:
            value = Tensor(
                shape=shape_for(weight.shape), dtype=_working_dtype(weight), init=Constant(start)
            )
            return Parameter(value, f"{prefix}.{weight.name}", requires_grad=False)

        self._states.append(tuple(map(state, self.parameters)))
        return self._states[-1]

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        """This step's update, for weights that are computed in `dtype`. `rate` is float64."""
        raise NotImplementedError
