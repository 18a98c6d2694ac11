"""Layers."""

import math
from typing import Any

import partita as pt
from partita import Parameter, Tensor, nn, ops
from partita.mindspore._settings import refuse_unless
from partita.mindspore.common.initializer import initializer
from partita.mindspore.ops._define import publish
from partita.mindspore.ops._elementwise import FastGeLU
from partita.mindspore.ops._elementwise import ReLU6 as _ReLU6
from partita.mindspore.ops._indexing import OneHot as _OneHot


class _Applies(nn.Cell):
    def __init__(self, operator: Any) -> None:
        super().__init__()
        self._operator = operator

    def construct(self, x: Tensor) -> Any:
        return self._operator(x)


class Softmax(_Applies):
    def __init__(self, axis: int = -1) -> None:
        super().__init__(ops.Softmax(axis))
        self.softmax = self._operator


class LogSoftmax(_Applies):
    def __init__(self, axis: int = -1) -> None:
        super().__init__(ops.LogSoftmax(axis))
        self.log_softmax = self._operator


class LeakyReLU(_Applies):
    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__(ops.LeakyReLU(alpha))


class ELU(_Applies):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(ops.Elu(alpha))


def _layer_of(name: str, kind: Any) -> Any:
    """For an operator without settings, which programs pin by its name in lower case."""

    def __init__(self: _Applies) -> None:
        _Applies.__init__(self, kind())
        setattr(self, name.lower(), self._operator)

    members = {"__init__": __init__, "__module__": __name__}
    return type(name, (_Applies,), members)


ReLU = _layer_of("ReLU", ops.ReLU)
FastGelu, HSigmoid = _layer_of("FastGelu", FastGeLU), _layer_of("HSigmoid", ops.HSigmoid)
HSwish, Identity = _layer_of("HSwish", ops.HSwish), _layer_of("Identity", ops.Identity)
Sigmoid, Tanh = _layer_of("Sigmoid", ops.Sigmoid), _layer_of("Tanh", ops.Tanh)
ReLU6, SiLU = _layer_of("ReLU6", _ReLU6), _layer_of("SiLU", ops.SiLU)


class OneHot(nn.Cell):
    def __init__(
        self,
        axis: int = -1,
        depth: int = 1,
        on_value: float = 1.0,
        off_value: float = 0.0,
        dtype: Any = pt.float32,
    ) -> None:
        super().__init__()
        self.onehot, self.depth = _OneHot(axis), depth
        self.on_value, self.off_value = Tensor(on_value, dtype), Tensor(off_value, dtype)

    def construct(self, indices: Tensor) -> Any:
        return self.onehot(indices, self.depth, self.on_value, self.off_value)


class ClipByNorm(nn.Cell):
    def __init__(self, axis: Any = None) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor, clip_norm: Any) -> Tensor:
        x, clip_norm = x.astype(pt.float32), ops.cast(clip_norm, pt.float32)
        squares = ops.reduce_sum_square(x, self.axis, True)
        return ops.mul(x, clip_norm) * ops.rsqrt(ops.maximum(squares, clip_norm * clip_norm))


class GroupNorm(nn.Cell):
    _cell_stays_wide = True

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = pt.float32,
    ) -> None:
        super().__init__()
        self.num_groups, self.eps = num_groups, eps
        self.gamma, self.beta = (
            Parameter(initializer(init, [num_channels], dtype), requires_grad=affine)
            for init in (gamma_init, beta_init)
        )

    def construct(self, x: Tensor) -> Tensor:
        normalise = ops.GroupNorm(num_groups=self.num_groups, epsilon=self.eps)
        return ops.cast(normalise(x, self.gamma, self.beta), x.dtype)


class PReLU(nn.Cell):
    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        self.w = Parameter(
            initializer(w, [channel]) if isinstance(w, float) else Tensor(w, pt.float32)
        )
        self.prelu = ops.PReLU()

    def construct(self, x: Tensor) -> Tensor:
        return self.prelu(x, self.w.astype(x.dtype))


class Flatten(nn.Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Any) -> Any:
        return x.flatten(self.start_dim, self.end_dim)


class Dropout(nn.Dropout):
    def __init__(
        self, keep_prob: float = 0.5, p: float | None = None, dtype: Any = pt.float32
    ) -> None:
        super().__init__(keep_prob, p)


class MaxPool2d(nn.MaxPool2d):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        refuse_unless(
            "MaxPool2d",
            dilation=(dilation, 1),
            return_indices=(return_indices, False),
            ceil_mode=(ceil_mode, False),
            data_format=(data_format, "NCHW"),
        )
        super().__init__(kernel_size, stride, "valid" if pad_mode == "pad" else pad_mode)
        self._padding = (padding,) * 2 if isinstance(padding, int) else tuple(padding)

    def construct(self, x: Tensor) -> Tensor:
        rows, columns = self._padding
        padded = (
            ops.pad(x, (columns, columns, rows, rows), value=-math.inf) if rows or columns else x
        )
        return super().construct(padded)


class AvgPool2d(_Applies):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        refuse_unless(
            "AvgPool2d",
            padding=(padding, 0),
            ceil_mode=(ceil_mode, False),
            divisor_override=(divisor_override, None),
            data_format=(data_format, "NCHW"),
        )
        super().__init__(ops.AvgPool(kernel_size, stride, pad_mode))
        self.avg_pool = self._operator


class SyncBatchNorm(nn.BatchNorm2d):
    """Every BatchNorm has the statistics of the whole batch."""

    _dimensions = (2, 4)

    def __init__(self, *args: Any, process_groups: None = None, **kwargs: Any) -> None:
        refuse_unless("SyncBatchNorm", process_groups=(process_groups, None))
        super().__init__(*args, **kwargs)


_SAME = """BatchNorm1d BatchNorm2d Cell CellList Conv2d Dense GELU LayerNorm
    SequentialCell"""
publish(__name__, **{name: getattr(nn, name) for name in _SAME.split()})
