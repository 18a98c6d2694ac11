"""First values for Parameters."""

import math
from dataclasses import dataclass
from typing import Any

import partita as pt
from partita import _core, _initializers, ops
from partita._initializers import (
    Constant,
    Initializer,
    Normal,
    One,
    Uniform,
    XavierNormal,
    XavierUniform,
    Zero,
)
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._elementwise import _inverse_erf

__all__ = [
    "Constant", "HeNormal", "HeUniform", "Initializer", "Normal", "One", "TruncatedNormal",
    "Uniform", "XavierNormal", "XavierUniform", "Zero", "initializer",
]  # fmt: skip

_FAR = 7.0  # Sigmas beyond which nothing is drawn anyway.


@dataclass
class TruncatedNormal(Initializer):
    """A normal distribution, of which only what lies from `a` to `b` is drawn."""

    sigma: float = 0.01
    mean: float = 0.0
    a: float = -2.0
    b: float = 2.0

    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        first, last = (
            min(max((x - self.mean) / self.sigma, -_FAR), _FAR) for x in (self.a, self.b)
        )
        if (first, last) == (-_FAR, _FAR):
            return Normal(self.sigma, self.mean)._make(type)
        low, high = (math.erf(bound / math.sqrt(2)) for bound in (first, last))
        even = pt.Tensor(shape=type.shape, dtype=pt.float32, init=Uniform((high - low) / 2))

        def shaped(x: pt.Tensor) -> pt.Tensor:
            sigmas = ops.clip_by_value(
                _inverse_erf(x + (high + low) / 2) * math.sqrt(2), first, last
            )
            return ops.clip_by_value(sigmas * self.sigma + self.mean, self.a, self.b).astype(
                type.dtype
            )

        drawn: pt.Tensor = pt.jit(shaped)(even)
        return drawn._values()


class HeNormal(_initializers.HeNormal):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        if nonlinearity != "relu":
            refuse_unless(type(self).__name__, nonlinearity=(nonlinearity, "leaky_relu"))
        super().__init__(0 if nonlinearity == "relu" else negative_slope)
        self._by_outputs = {"fan_in": False, "fan_out": True}[mode]

    def _sigma(self, shape: tuple[int, ...]) -> float:
        return super()._sigma((*shape[1::-1], *shape[2:]) if self._by_outputs else shape)


class HeUniform(HeNormal, _initializers.HeUniform):
    pass


def initializer(init: Any, shape: Any = None, dtype: Any = pt.float32) -> pt.Tensor:
    if isinstance(init, pt.Tensor):
        if shape is not None and tuple(shape) != init.shape:
            raise ValueError(f"the tensor has the shape {init.shape}, not {shape}")
        return init
    if isinstance(init, str):
        name = init.lower().replace("_", "")
        known = {
            kind.__name__.lower(): kind
            for kind in (
                Zero,
                One,
                TruncatedNormal,
                HeNormal,
                HeUniform,
                XavierNormal,
                XavierUniform,
            )
        }
        init = known[name]() if name in known else init
    return pt.common.initializer.initializer(init, shape, dtype)
