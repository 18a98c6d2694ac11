"""Operators that make, reshape, slice and reduce tensors."""

import itertools
from typing import Any

import numpy as np

from partita import Tensor, ops
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._define import as_in_partita, maker, operator, publish


def _ints(given: Any) -> list[int]:
    return [int(x) for x in (given.tolist() if isinstance(given, Tensor) else given)]


@operator
def StridedSlice(
    x: Tensor,
    begin: Any,
    end: Any,
    strides: Any,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Bit i of a mask is about entry i of `begin`, `end` and `strides`."""

    def item(i: int, first: int, last: int, step: int) -> Any:
        if ellipsis_mask >> i & 1:
            return ...
        if new_axis_mask >> i & 1:
            return None
        if shrink_axis_mask >> i & 1:
            return first
        return slice(
            None if begin_mask >> i & 1 else first, None if end_mask >> i & 1 else last, step
        )

    return x[tuple(map(item, itertools.count(), _ints(begin), _ints(end), _ints(strides)))]


@operator
def PadV3(
    x: Tensor,
    paddings: Any,
    constant_value: Any = None,
    *,
    mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Tensor:
    amounts = _ints(paddings)
    if not paddings_contiguous:
        amounts = np.reshape(amounts, (2, -1)).T.flatten().tolist()
    return ops.pad(x, amounts, mode, constant_value)


@operator
def Stack(tensors: Any, *, axis: int = 0) -> Tensor:
    return ops.concat([ops.expand_dims(x, axis) for x in tensors], axis)


@operator
def Unstack(x: Tensor, *, axis: int = 0, num: int | None = None) -> tuple[Tensor, ...]:
    return tuple(ops.squeeze(part, axis) for part in ops.split(x, 1, axis))


@maker
def Range(start: Any, end: Any, step: Any, *, maxlen: int = 1000000) -> Tensor:
    # A float32 is read as the shortest decimal, so that 0.3 is three steps of 0.1.
    given: Any = (x.asnumpy()[()] if isinstance(x, Tensor) else x for x in (start, end, step))
    numbers = ops.arange(*(float(str(x)) if isinstance(x, np.floating) else x for x in given))
    return numbers.astype(start.dtype) if isinstance(start, Tensor) else numbers


@maker
def Eye(n: int, m: int, dtype: Any) -> Tensor:
    return (ops.arange(n)[:, None] == ops.arange(m)).astype(dtype)


@operator
def SplitV(x: Tensor, *, size_splits: Any, split_dim: int, num_split: int) -> tuple[Tensor, ...]:
    if len(size_splits) != num_split:
        raise ValueError(f"size_splits {size_splits} are not {num_split} sizes")
    rest = x.shape[split_dim] - sum(size for size in size_splits if size != -1)
    return ops.split(x, [rest if size == -1 else size for size in size_splits], split_dim)


@operator
def Diag(x: Tensor) -> Tensor:
    places = ops.arange(x.size)
    return ops.select(places[:, None] == places, x.flatten(), 0).reshape(x.shape * 2)


@maker
def FillV2(shape: Any, value: Tensor) -> Tensor:
    return ops.broadcast_to(value, _ints(shape))


@maker
def LinSpace(start: Tensor, stop: Tensor, num: int) -> Tensor:
    return start + (stop - start) * (ops.arange(num).astype(start.dtype) / max(num - 1, 1))


@operator
def ReduceAll(x: Tensor, axis: Any = None, *, keep_dims: bool = False) -> Tensor:
    return x.all(None if axis == () else axis, keepdims=keep_dims)


@operator
def ReduceAny(x: Tensor, axis: Any = (), *, keep_dims: bool = False) -> Tensor:
    return x.any(None if axis == () else axis, keepdims=keep_dims)


@operator
def SquareSumAll(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return ops.reduce_sum_square(x), ops.reduce_sum_square(y)


@operator
def L2Loss(x: Tensor) -> Tensor:
    return ops.reduce_sum_square(x) / 2


@operator
def Cdist(x: Tensor, y: Tensor, *, p: float = 2.0) -> Tensor:
    gaps = abs(x[..., :, None, :] - y[..., None, :, :])
    if p == 0:
        return (gaps != 0).astype(x.dtype).sum(-1)
    return gaps.max(-1) if p == np.inf else (gaps**p).sum(-1) ** (1 / p)


@operator
def Argmax(x: Tensor, *, axis: int = -1, output_type: Any = np.dtype(np.int32)) -> Tensor:  # noqa: B008
    return x.argmax(axis).astype(output_type)


@operator
def Argmin(x: Tensor, *, axis: int = -1, output_type: Any = np.dtype(np.int32)) -> Tensor:  # noqa: B008
    return ops.argmin(x, axis).astype(output_type)


@operator
def Sort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    values, places = ops.topk(x, x.shape[axis], axis, descending)
    return values, places.astype(np.int32)


@operator
def TopK(x: Tensor, k: int, *, sorted: bool = True) -> tuple[Tensor, Tensor]:
    values, places = ops.topk(x, k)
    return values, places.astype(np.int32)


@operator
def Unique(x: Tensor) -> tuple[Tensor, Tensor]:
    values, _, places, _ = ops.unique(x, sorted=False)
    return values, places.astype(np.int64 if x.dtype == np.int64 else np.int32)


class ReduceSum(ops.ReduceSum):
    def __init__(self, keep_dims: bool = False, skip_mode: bool = False) -> None:
        refuse_unless("ReduceSum", skip_mode=(skip_mode, False))
        super().__init__(keep_dims)


publish(
    __name__,
    **as_in_partita("""ArgMaxWithValue ArgMinWithValue BroadcastTo Concat CumProd CumSum ExpandDims
        Fill Flatten Identity Pad ReduceMax ReduceMean ReduceMin ReduceProd Reshape Shape Size Slice
        Split Squeeze Tile Transpose Tril Triu"""),
    Pack=Stack,
    Unpack=operator(lambda x, *, axis=0: Unstack(axis)(x), "Unpack"),
    DType=operator(lambda x: x.dtype, "DType"),
    Rank=operator(lambda x: x.ndim, "Rank"),
    Ones=operator(lambda shape, dtype=None: ops.fill(dtype or np.float32, shape, 1), "Ones"),
    Zeros=operator(lambda size, dtype=None: ops.fill(dtype or np.float32, size, 0), "Zeros"),
)
