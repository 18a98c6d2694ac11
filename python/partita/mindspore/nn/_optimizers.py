"""Optimizers. Unlike Partita's, without groups most spare "gamma" and "beta" from weight decay."""

import functools
import inspect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from partita import Parameter, Tensor, nn, ops
from partita._initializers import Constant
from partita.mindspore._settings import refuse_unless
from partita.mindspore._tensors import ParameterTuple, read
from partita.mindspore.ops._define import publish


def _groups(params: Any, spares: bool) -> list[Any]:
    """A group for each weight, which keeps their order."""
    given = list(params)
    if not (given and isinstance(given[0], Mapping)):
        spared = [spares and ("gamma" in str(x.name) or "beta" in str(x.name)) for x in given]
        return [
            {"params": [x]} | ({"weight_decay": 0.0} if s else {})
            for x, s in zip(given, spared, strict=True)
        ]
    orders = [list(group["order_params"]) for group in given if "order_params" in group]
    groups = [dict(group) for group in given if "order_params" not in group]
    for group in groups:
        refuse_unless(
            "optimizer", grad_centralization=(group.pop("grad_centralization", False), False)
        )
    if not orders:
        return groups
    own = {id(x): group | {"params": [x]} for group in groups for x in group["params"]}
    return [own[id(x)] for x in orders[0] if id(x) in own]


class _Respelled(nn.Optimizer):
    """What MindSpore's optimizers have besides Partita's."""

    _state_names: ClassVar[dict[str, str]]  # Partita's, where MindSpore has others.

    def _new_state(self, prefix: str, *args: Any, **kwargs: Any) -> tuple[Parameter, ...]:
        return super()._new_state(self._state_names.get(prefix, prefix), *args, **kwargs)

    def _as_in_mindspore(self) -> dict[str, Any]:
        """What a checkpoint needs otherwise, or besides, for MindSpore to resume from it."""
        step = int(read(self.global_step))
        state = self._more_state(step) | {"global_step": np.array([step], np.int32)}
        if isinstance(self.learning_rate, Parameter):
            state["learning_rate"] = read(self.learning_rate).astype(np.float32)
        return state

    def _more_state(self, step: int) -> dict[str, Any]:
        """What MindSpore stores, and Partita derives from the step."""
        return {}


def _respelled(base: Any, spares: bool = True, **state_names: str) -> Any:
    def __init__(self: Any, params: Any, *args: Any, **kwargs: Any) -> None:
        base.__init__(self, _groups(params, spares), *args, **kwargs)
        self.parameters = ParameterTuple(self.parameters)

    members = {
        "__doc__": base.__doc__,
        "__init__": __init__,
        "__module__": __name__,
        "__signature__": inspect.signature(base),
        "_state_names": state_names,
    }
    return type(base.__name__.removeprefix("_"), (base, _Respelled), members)


class _SGD(nn.SGD):
    __doc__ = nn.SGD.__doc__

    def _more_state(self, step: int) -> dict[str, Any]:
        """For each element, whether its momentum has yet to start."""
        is_new = Constant(int(step == 0))
        return {
            f"stat.{x.name}": Tensor(shape=x.shape, dtype=x.dtype, init=is_new)
            for x in self.parameters
        }


class _Adam(nn.Adam):
    """Its eps is not corrected for the start of the moments."""

    _corrects_eps = False
    _shape_of_powers: tuple[int, ...] = ()  # In MindSpore's checkpoints.

    @functools.cached_property
    def sparse_opt(self) -> ops.Primitive:
        """For programs to pin or place. Gradients are dense here, so it never runs."""
        return ops.Identity()

    def _more_state(self, step: int) -> dict[str, Any]:
        betas = {"beta1_power": self.beta1, "beta2_power": self.beta2}
        return {
            name: np.full(self._shape_of_powers, beta**step, np.float32)
            for name, beta in betas.items()
        }


class _LazyAdam(_Adam):
    _shape_of_powers = (1,)


class PolynomialDecayLR(nn.LearningRateSchedule):
    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        refuse_unless("PolynomialDecayLR", update_decay_steps=(update_decay_steps, False))
        self._first, self._last = learning_rate, end_learning_rate
        self._steps, self._power = decay_steps, power

    def construct(self, global_step: Tensor) -> Tensor:
        left = 1 - ops.minimum(global_step, self._steps).astype("float32") / self._steps
        return (self._first - self._last) * left**self._power + self._last


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    lengths = (end - start for start, end in itertools.pairwise([0, *milestone]))
    return [
        rate for rate, length in zip(learning_rates, lengths, strict=True) for _ in range(length)
    ]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    epochs = (min(step // step_per_epoch, decay_epoch) for step in range(total_step))
    return [
        min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * i / decay_epoch)) / 2 for i in epochs
    ]


Adam, LazyAdam = _respelled(_Adam), _respelled(_LazyAdam)
AdaFactor = _respelled(nn.AdaFactor, spares=False)
AdamWeightDecay = _respelled(nn.AdamWeightDecay, moment1="adam_m", moment2="adam_v")
FTRL, Momentum = _respelled(nn.FTRL), _respelled(nn.Momentum)
Lamb = _respelled(nn.Lamb, moment1="lamb_m", moment2="lamb_v")
SGD = _respelled(_SGD, moments="accum")

_SAME = "CosineDecayLR ExponentialDecayLR LARS LearningRateSchedule WarmUpLR"
publish(__name__, **{name: getattr(nn, name) for name in _SAME.split()})
