"""Rules for a tensor's first values. `partita.common.initializer` offers them to users."""

import abc
import math
from dataclasses import dataclass

import numpy as np

from partita import _core
from partita._seeds import next_seed
from partita._types import Shape


class Initializer(abc.ABC):
    @abc.abstractmethod
    def _make(self, type: _core.TensorType) -> _core.GlobalTensor: ...


@dataclass
class Constant(Initializer):
    value: float

    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        value = np.array(self.value, type.dtype).reshape(())
        return _core.GlobalTensor.filled(type.shape, value)


class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


@dataclass
class Normal(Initializer):
    sigma: float = 0.01
    mean: float = 0.0

    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        return _core.GlobalTensor.normal(type, next_seed(), self.mean, self.sigma)


@dataclass
class Uniform(Initializer):
    """From -scale to scale."""

    scale: float = 0.07

    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        return _core.GlobalTensor.uniform(type, next_seed(), -self.scale, self.scale)


def _fans(shape: Shape) -> tuple[int, int]:
    """Of a weight [out, in, ...]: the inputs of each output, and the outputs of each input."""
    if len(shape) < 2:
        raise ValueError(f"this initializer is for weights of two or more dimensions, not {shape}")
    window = math.prod(shape[2:])
    return max(shape[1] * window, 1), max(shape[0] * window, 1)


@dataclass
class HeNormal(Initializer):
    """Keeps the variance through a leaky ReLU of this slope."""

    negative_slope: float = 0.0

    def _sigma(self, shape: Shape) -> float:
        return math.sqrt(2 / (1 + self.negative_slope**2) / _fans(shape)[0])

    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        return Normal(self._sigma(type.shape))._make(type)


class HeUniform(HeNormal):
    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        return Uniform(math.sqrt(3) * self._sigma(type.shape))._make(type)


@dataclass
class XavierNormal(Initializer):
    """Keeps the variance of activations and gradients, on average."""

    gain: float = 1.0

    def _sigma(self, shape: Shape) -> float:
        return self.gain * math.sqrt(2 / sum(_fans(shape)))

    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        return Normal(self._sigma(type.shape))._make(type)


class XavierUniform(XavierNormal):
    def _make(self, type: _core.TensorType) -> _core.GlobalTensor:
        return Uniform(math.sqrt(3) * self._sigma(type.shape))._make(type)


_NAMED: dict[str, Initializer] = {
    "zeros": Zero(),
    "ones": One(),
    "normal": Normal(),
    "uniform": Uniform(),
    "he_normal": HeNormal(),
    "he_uniform": HeUniform(),
    "xavier_normal": XavierNormal(),
    "xavier_uniform": XavierUniform(),
}


def initializer_of(init: Initializer | str | float) -> Initializer:
    if isinstance(init, str) and init.lower() in _NAMED:
        init = _NAMED[init.lower()]
    elif isinstance(init, int | float | np.number):
        init = Constant(init)
    if not isinstance(init, Initializer):
        raise ValueError(f"init is an Initializer, a number or one of {list(_NAMED)}, not {init!r}")
    return init
