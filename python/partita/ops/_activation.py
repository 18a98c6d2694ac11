"""Activation functions."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita.ops._operator import Operator, Unary, as_tensor, with_settings

__all__ = [
    "CeLU", "Elu", "GeGLU", "GeLU", "HShrink", "HSigmoid", "HSwish", "LeakyReLU", "Mish", "PReLU",
    "ReLU", "SeLU", "SiLU", "Sigmoid", "SoftShrink", "Softplus", "Softsign", "SwiGLU", "Tanh",
    "ThresholdedReLU", "celu", "elu", "geglu", "gelu", "hardshrink", "hardsigmoid", "hardswish",
    "leaky_relu", "mish", "prelu", "relu", "selu", "sigmoid", "silu", "softplus", "softshrink",
    "softsign", "swiglu", "tanh", "thresholded_relu",
]  # fmt: skip


class ReLU(Unary):
    """max(x, 0)."""

    _library_op = "Relu"


def relu(x: ArrayLike) -> Tensor:
    """max(x, 0)."""
    return ReLU()(x)


class Sigmoid(Unary):
    """1 / (1 + exp(-x))."""

    _library_op = "Sigmoid"


def sigmoid(x: ArrayLike) -> Tensor:
    """1 / (1 + exp(-x))."""
    return Sigmoid()(x)


class Tanh(Unary):
    """The hyperbolic tangent of each element."""

    _library_op = "Tanh"


def tanh(x: ArrayLike) -> Tensor:
    """The hyperbolic tangent of each element."""
    return Tanh()(x)


class SiLU(Unary):
    """x * sigmoid(x), also called Swish."""

    _library_op = "Swish"


def silu(x: ArrayLike) -> Tensor:
    """x * sigmoid(x), also called Swish."""
    return SiLU()(x)


class Softplus(Unary):
    """log(1 + exp(x))."""

    _library_op = "Softplus"


def softplus(x: ArrayLike) -> Tensor:
    """log(1 + exp(x))."""
    return Softplus()(x)


class Softsign(Unary):
    """x / (1 + |x|)."""

    _library_op = "Softsign"


def softsign(x: ArrayLike) -> Tensor:
    """x / (1 + |x|)."""
    return Softsign()(x)


class Mish(Unary):
    """x * tanh(softplus(x))."""

    _library_op = "Mish"


def mish(x: ArrayLike) -> Tensor:
    """x * tanh(softplus(x))."""
    return Mish()(x)


class SeLU(Unary):
    """1.0507 * elu(x, 1.6733), which keeps activations normalised."""

    _library_op = "Selu"


def selu(x: ArrayLike) -> Tensor:
    """1.0507 * elu(x, 1.6733), which keeps activations normalised."""
    return SeLU()(x)


class HSwish(Unary):
    """x * hardsigmoid(x)."""

    _library_op = "HardSwish"


def hardswish(x: ArrayLike) -> Tensor:
    """x * hardsigmoid(x)."""
    return HSwish()(x)


class HSigmoid(Operator):
    """x / 6 + 1/2, limited to the range from 0 to 1."""

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("HardSigmoid", x, alpha=1 / 6))


def hardsigmoid(x: ArrayLike) -> Tensor:
    """x / 6 + 1/2, limited to the range from 0 to 1."""
    return HSigmoid()(x)


@with_settings
class CeLU(Operator):
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""

    alpha: float = 1.0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Celu", x, alpha=self.alpha))


def celu(x: ArrayLike, alpha: float = 1.0) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    return CeLU(alpha)(x)


@with_settings
class Elu(Operator):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    alpha: float = 1.0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Elu", x, alpha=self.alpha))


def elu(x: ArrayLike, alpha: float = 1.0) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return Elu(alpha)(x)


@with_settings
class LeakyReLU(Operator):
    """x where it is positive, and alpha * x elsewhere."""

    alpha: float = 0.2

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("LeakyRelu", x, alpha=self.alpha))


def leaky_relu(x: ArrayLike, alpha: float = 0.2) -> Tensor:
    """x where it is positive, and alpha * x elsewhere."""
    return LeakyReLU(alpha)(x)


@with_settings
class ThresholdedReLU(Operator):
    """x where it is above alpha, and 0 elsewhere."""

    alpha: float = 1.0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("ThresholdedRelu", x, alpha=self.alpha))


def thresholded_relu(x: ArrayLike, alpha: float = 1.0) -> Tensor:
    """x where it is above alpha, and 0 elsewhere."""
    return ThresholdedReLU(alpha)(x)


class PReLU(Operator):
    """A leaky ReLU whose `weight` has a slope for each channel, which is dimension 1, or one for
    all."""

    def __call__(self, x: ArrayLike, weight: ArrayLike) -> Tensor:
        x, weight = as_tensor(x), as_tensor(weight)
        node = node_of("PRelu", x, weight.reshape(-1, *[1] * (x.ndim - 2)))
        return self._result_widened(node, 1, weight)


def prelu(x: ArrayLike, weight: ArrayLike) -> Tensor:
    """A leaky ReLU whose `weight` has a slope for each channel, which is dimension 1, or one for
    all."""
    return PReLU()(x, weight)


@with_settings
class GeLU(Operator):
    """x times the normal distribution function of x. As in MindSpore, the class approximates
    that by "tanh" unless it is given "none"."""

    approximate: str = "tanh"

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Gelu", x, approximate=self.approximate))


def gelu(x: ArrayLike, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, which "tanh" approximates."""
    return GeLU(approximate)(x)


@with_settings
class GeGLU(Operator):
    """gelu(gate, approximate) * x."""

    approximate: str = "none"

    def __call__(self, gate: ArrayLike, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("GeGLU", gate, x, approximate=self.approximate))


def geglu(gate: ArrayLike, x: ArrayLike, approximate: str = "none") -> Tensor:
    """gelu(gate, approximate) * x."""
    return GeGLU(approximate)(gate, x)


@with_settings
class SwiGLU(Operator):
    """gate * sigmoid(alpha * gate) * x."""

    alpha: float = 1.0

    def __call__(self, gate: ArrayLike, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("SwiGLU", gate, x, alpha=self.alpha))


def swiglu(gate: ArrayLike, x: ArrayLike, alpha: float = 1.0) -> Tensor:
    """gate * sigmoid(alpha * gate) * x."""
    return SwiGLU(alpha)(gate, x)


@with_settings
class HShrink(Operator):
    """x where |x| is above `lambd`, and 0 elsewhere."""

    lambd: float = 0.5

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Shrink", x, lambd=self.lambd))


def hardshrink(x: ArrayLike, lambd: float = 0.5) -> Tensor:
    """x where |x| is above `lambd`, and 0 elsewhere."""
    return HShrink(lambd)(x)


@with_settings
class SoftShrink(Operator):
    """Moves each element towards 0 by `lambd`, but not past it."""

    lambd: float = 0.5

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Shrink", x, lambd=self.lambd, bias=self.lambd))


def softshrink(x: ArrayLike, lambd: float = 0.5) -> Tensor:
    """Moves each element towards 0 by `lambd`, but not past it."""
    return SoftShrink(lambd)(x)
