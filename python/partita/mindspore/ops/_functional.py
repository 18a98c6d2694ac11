"""The functions whose arguments MindSpore names or orders otherwise than Partita."""

from typing import Any

import numpy as np

from partita import Tensor, nn, ops
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._define import as_in_partita, operator, publish
from partita.mindspore.ops._elementwise import Div
from partita.mindspore.ops._indexing import OneHot
from partita.mindspore.ops._shapes import Stack

_FLOAT32 = np.dtype(np.float32)


def _as(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else x.astype(dtype)


def _sizes(size: tuple[Any, ...]) -> Any:
    return size[0] if len(size) == 1 else size


def dtype(x: Tensor) -> Any:
    return x.dtype


def shape(input_x: Tensor) -> tuple[int, ...]:
    return input_x.shape


def cast(input: Any, dtype: Any) -> Tensor:
    return ops.cast(input, dtype)


def scalar_to_tensor(input_x: Any, dtype: Any = _FLOAT32) -> Tensor:
    return Tensor(input_x, dtype)


def scalar_to_array(input_x: float) -> Tensor:
    return Tensor(input_x, np.int32 if isinstance(input_x, int) else np.float32)


def rank(input_x: Tensor) -> int:
    return input_x.ndim


def size(input_x: Tensor) -> int:
    return input_x.size


def addn(x: Any) -> Tensor:
    return ops.addn(x)


def bmm(input_x: Tensor, mat2: Tensor) -> Tensor:
    return ops.matmul(input_x, mat2)


def cumsum(x: Tensor, axis: int, dtype: Any = None) -> Tensor:
    return ops.cumsum(_as(x, dtype), axis)


def one_hot(
    indices: Tensor, depth: int, on_value: Any = 1, off_value: Any = 0, axis: int = -1
) -> Any:
    return OneHot(axis)(indices, depth, Tensor(on_value), Tensor(off_value))


def masked_fill(input_x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return ops.select(mask, ops.cast(value, input_x.dtype), input_x)


def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return ops.clip_by_value(input, min, max)


def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    values, places = ops.topk(input, k, -1 if dim is None else dim, largest)
    return values, places.astype(np.int32)


def pad(input_x: Tensor, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    return ops.pad(input_x, padding, "edge" if mode == "replicate" else mode, value)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return ops.triu(input, diagonal)


def tuple_to_array(input_x: Any) -> Tensor:
    return Tensor(input_x, np.int32 if isinstance(input_x[0], int) else np.float32)


def max(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The values and their places. Without an axis, the place is always 0."""
    if axis is None:
        return input.max(), Tensor(0)
    return input.max(axis, keepdims=keepdims), ops.argmax(input, axis, keepdims)


def fill(type: Any, shape: Any, value: float) -> Tensor:
    return ops.fill(type, shape, value)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return ops.fill(dtype or _FLOAT32, shape, 1)


def zeros(size: Any, dtype: Any = None) -> Tensor:
    return ops.fill(dtype or _FLOAT32, size, 0)


def ones_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return ones(input.shape, dtype or input.dtype)


def zeros_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return zeros(input.shape, dtype or input.dtype)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Tensor:
    return _as(ops.arange(start, end, step), dtype)


def rand(*size: Any, dtype: Any = None, seed: int | None = None) -> Tensor:
    return ops.rand(_sizes(size), seed=seed, dtype=dtype)


def randn(*size: Any, dtype: Any = None, seed: int | None = None) -> Tensor:
    return ops.randn(_sizes(size), seed=seed, dtype=dtype)


def bernoulli(input: Tensor, p: Any = 0.5, seed: int | None = None) -> Tensor:
    return ops.less(ops.rand(input.shape, seed=seed), p).astype(input.dtype)


def dropout(
    input: Tensor, p: float = 0.5, training: bool = True, seed: int | None = None
) -> Tensor:
    return ops.dropout(input, p, training, seed)


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return ops.floor_div(input, other)
    refuse_unless("div", rounding_mode=(rounding_mode, None))
    return Div()(input, other)


def pow(input: Any, exponent: Any) -> Tensor:
    return ops.pow(input, exponent)


def where(condition: Tensor, input: Any, other: Any) -> Tensor:
    return ops.select(condition, input, other)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    refuse_unless("relu", inplace=(inplace, False))
    return ops.relu(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return ops.gelu(input, approximate)


def softmax(input: Tensor, axis: int = -1, *, dtype: Any = None) -> Tensor:
    return ops.softmax(_as(input, dtype), axis)


def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    return ops.log_softmax(logits, axis)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    return ops.matmul(input, other)


def mean(x: Tensor, axis: Any = None, keep_dims: bool = False) -> Tensor:
    return ops.reduce_mean(x, axis, keep_dims)


def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return ops.reduce_sum(
        _as(input, np.int64 if input.dtype == bool and dtype is None else dtype), dim, keepdim
    )


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return input.argmax() if dim is None else ops.argmax(input, dim, keepdim)


def reshape(input: Tensor, shape: Any) -> Tensor:
    return ops.reshape(input, shape)


def transpose(input: Tensor, dims: Any) -> Tensor:
    return ops.transpose(input, dims)


def expand_dims(input_x: Tensor, axis: int) -> Tensor:
    return ops.expand_dims(input_x, axis)


def squeeze(input: Tensor, axis: Any = None) -> Tensor:
    return ops.squeeze(input, axis)


def tile(input: Tensor, dims: Any) -> Tensor:
    return ops.tile(input, dims)


def broadcast_to(input: Tensor, shape: Any) -> Tensor:
    return ops.broadcast_to(input, shape)


def split(tensor: Tensor, split_size_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    return ops.split(tensor, split_size_or_sections, axis)


def stack(tensors: Any, axis: int = 0) -> Tensor:
    stacked: Tensor = Stack(axis)(tensors)
    return stacked


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return ops.tril(input, diagonal)


def gather(input_params: Tensor, input_indices: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    refuse_unless("gather", batch_dims=(batch_dims, 0))
    return ops.gather(input_params, input_indices, axis)


def stop_gradient(value: Tensor) -> Tensor:
    return ops.stop_gradient(value)


def assign_sub(variable: Any, value: Any) -> Tensor:
    return ops.assign(variable, variable - value)


def clip_by_global_norm(
    x: Any, clip_norm: float = 1.0, use_norm: None = None
) -> tuple[Tensor, ...]:
    refuse_unless("clip_by_global_norm", use_norm=(use_norm, None))
    return ops.clip_by_global_norm(x, clip_norm)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return nn.CrossEntropyLoss(weight, ignore_index, reduction, label_smoothing).construct(
        input, target
    )


publish(
    __name__,
    **as_in_partita("assign assign_add concat depend einsum identity"),
    reduce_mean=ops.ReduceMean(),
    reduce_sum=ops.ReduceSum(),
    ScalarToTensor=operator(scalar_to_tensor, "ScalarToTensor"),
    TupleToArray=operator(tuple_to_array, "TupleToArray"),
    cat=ops.concat,
    select=where,
)
