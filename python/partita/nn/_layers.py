"""Layers, with MindSpore's arguments. Each has its operators as attributes, to be pinned."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from partita import ops
from partita._initializers import Initializer, Uniform, initializer_of
from partita._tensor import Parameter, Tensor
from partita._types import Array, Ints, Shape, ints_of
from partita.nn._cell import Cell

Init = Initializer | str | float | Tensor | Array


def new_parameter(init: Init, shape: Shape, dtype: DTypeLike) -> Parameter:
    if not isinstance(init, Tensor | np.ndarray):
        return Parameter(Tensor(shape=shape, dtype=dtype, init=initializer_of(init)))
    if init.shape != shape:
        raise ValueError(f"the first value must have the shape {shape}, not {init.shape}")
    return Parameter(Tensor(init, dtype))


def _weight_or_bias(init: Init | None, shape: Shape, fan_in: int, dtype: DTypeLike) -> Parameter:
    return new_parameter(Uniform(max(fan_in, 1) ** -0.5) if init is None else init, shape, dtype)


class ReLU(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.relu(x)


class Sigmoid(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class Tanh(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


class GELU(Cell):
    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        self.gelu = ops.GeLU("tanh" if approximate else "none")

    def construct(self, x: Tensor) -> Tensor:
        y: Tensor = self.gelu(x)
        return y


class Flatten(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.flatten(x)


_ACTIVATIONS: dict[str, type[Cell]] = {"relu": ReLU, "sigmoid": Sigmoid, "tanh": Tanh, "gelu": GELU}


class Dense(Cell):
    """x @ weight.T + bias, along the last dimension. `matmul` and `bias_add` see x as a matrix."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Init | None = None,
        bias_init: Init | None = None,
        has_bias: bool = True,
        activation: str | Callable[[Tensor], Tensor] | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise ValueError(f"activation is a Cell or in {list(_ACTIVATIONS)}, not {activation!r}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.weight = _weight_or_bias(weight_init, (out_channels, in_channels), in_channels, dtype)
        self.bias = (
            _weight_or_bias(bias_init, (out_channels,), in_channels, dtype) if has_bias else None
        )
        self.matmul, self.bias_add = ops.MatMul(transpose_b=True), ops.BiasAdd()
        self.activation = _ACTIVATIONS[activation]() if isinstance(activation, str) else activation

    def construct(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.in_channels,):
            raise ValueError(
                f"this Dense takes rows of {self.in_channels}, not the shape {x.shape}"
            )
        rows = x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), self.in_channels)
        y: Tensor = self.matmul(rows, self.weight)
        if self.bias is not None:
            y = self.bias_add(y, self.bias)
        if self.activation is not None:
            y = self.activation(y)
        return y if x.ndim == 2 else y.reshape(*x.shape[:-1], self.out_channels)


class Embedding(Cell):
    """The rows of a table, by `gather`. That at `padding_idx` starts as zeros and is not trained.
    `use_one_hot` has no effect."""

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Init = "normal",
        dtype: DTypeLike = np.float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        table = new_parameter(embedding_table, (vocab_size, embedding_size), dtype)
        if padding_idx is not None:
            if not 0 <= padding_idx < vocab_size:
                raise ValueError(f"padding_idx is from 0 to {vocab_size - 1}, not {padding_idx}")
            table = Parameter(ops.select(np.arange(vocab_size)[:, None] == padding_idx, 0, table))
        self.embedding_table, self.padding_idx = table, padding_idx
        self.gather = ops.Gather()

    def construct(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.gather(self.embedding_table, ids, 0)
        if self.padding_idx is None:
            return rows
        return ops.select(
            ops.equal(ids, self.padding_idx)[..., None], ops.stop_gradient(rows), rows
        )


class LayerNorm(Cell):
    """Normalises the dimensions from `begin_norm_axis` on. `gamma` and `beta` have the shape
    `normalized_shape`, which makes `begin_params_axis` needless."""

    def __init__(
        self,
        normalized_shape: Ints,
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Init = "ones",
        beta_init: Init = "zeros",
        epsilon: float = 1e-7,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__()
        self.gamma = new_parameter(gamma_init, ints_of(normalized_shape), dtype)
        self.beta = new_parameter(beta_init, ints_of(normalized_shape), dtype)
        self.layer_norm = ops.LayerNorm(begin_norm_axis, epsilon)

    def construct(self, x: Tensor) -> Tensor:
        y: Tensor = self.layer_norm(x, self.gamma, self.beta)
        return y


class Conv2d(Cell):
    """Of [batch, channels, height, width], by `conv2d` and `bias_add`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        pad_mode: str = "same",
        padding: Ints = 0,
        dilation: Ints = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Init | None = None,
        bias_init: Init | None = None,
        data_format: str = "NCHW",
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__()
        if data_format != "NCHW":
            raise ValueError(f'data_format is "NCHW", not {data_format!r}; transpose the input')
        if group < 1 or in_channels % group or out_channels % group:
            raise ValueError(
                f"{in_channels} and {out_channels} channels do not make {group} groups"
            )
        shape = (out_channels, in_channels // group, *(ints_of(kernel_size) * 2)[:2])
        fan_in = math.prod(shape[1:])
        self.weight = _weight_or_bias(weight_init, shape, fan_in, dtype)
        self.bias = _weight_or_bias(bias_init, (out_channels,), fan_in, dtype) if has_bias else None
        self.conv2d = ops.Conv2D(
            out_channels, kernel_size, 1, pad_mode, padding, stride, dilation, group
        )
        self.bias_add = ops.BiasAdd()

    def construct(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv2d(x, self.weight)
        return y if self.bias is None else self.bias_add(y, self.bias)


class MaxPool2d(Cell):
    def __init__(self, kernel_size: Ints = 1, stride: Ints = 1, pad_mode: str = "valid") -> None:
        super().__init__()
        self.max_pool = ops.MaxPool(kernel_size, stride, pad_mode)

    def construct(self, x: Tensor) -> Tensor:
        y: Tensor = self.max_pool(x)
        return y


class Dropout(Cell):
    """In training, zeroes each element with the probability `p`, or else 1 - `keep_prob`."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None) -> None:
        super().__init__()
        self.p = 1 - keep_prob if p is None else p
        if not 0 <= self.p < 1:
            raise ValueError(f"the probability of dropping is from 0 to below 1, not {self.p}")
        self.dropout = ops.Dropout(1.0 - self.p)

    def construct(self, x: Tensor) -> Tensor:
        return self.dropout(x)[0] if self.training and self.p > 0 else x
