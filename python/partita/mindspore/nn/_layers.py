"""Layers."""

import math
from typing import Any

import partita as pt
from partita import Parameter, Tensor, nn, ops
from partita.mindspore._settings import refuse_unless
from partita.mindspore.common.initializer import initializer
from partita.mindspore.ops._define import publish
from partita.mindspore.ops._indexing import GatherV2


class _Applies(nn.Cell):
    def __init__(self, operator: Any) -> None:
        super().__init__()
        self._operator = operator

    def construct(self, x: Tensor) -> Any:
        return self._operator(x)


class ReLU(_Applies):
    def __init__(self) -> None:
        super().__init__(ops.ReLU())
        self.relu = self._operator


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


class Identity(_Applies):
    def __init__(self) -> None:
        super().__init__(ops.Identity())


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

    def construct(self, x: Tensor) -> Tensor:
        first, end = self.start_dim % x.ndim, self.end_dim % x.ndim + 1
        return x.reshape(*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:])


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


class EmbeddingLookup(nn.Cell):
    BATCH_SLICE, TABLE_ROW_SLICE, TABLE_COLUMN_SLICE = (
        "batch_slice",
        "table_row_slice",
        "table_column_slice",
    )

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: Any = None,
        max_norm: float | None = None,
        sparse: bool = True,
        dtype: Any = pt.float32,
    ) -> None:
        super().__init__()
        refuse_unless("EmbeddingLookup", manual_shapes=(manual_shapes, None))
        self.embedding_table = Parameter(
            initializer(param_init, [vocab_size, embedding_size], dtype)
        )
        self.gatherv2, self.max_norm = GatherV2(), max_norm
        cuts: Any = {
            self.BATCH_SLICE: ((1, 1), ("*",)),
            self.TABLE_ROW_SLICE: (("*", 1), (1,)),
            self.TABLE_COLUMN_SLICE: ((1, "*"), (1,)),
        }
        if slice_mode not in cuts:
            raise NotImplementedError(f"slice_mode is one of {list(cuts)}, not {slice_mode!r}")
        if pt.get_auto_parallel_context("parallel_mode").endswith("auto_parallel"):
            self.gatherv2.shard(cuts[slice_mode])

    def construct(self, indices: Tensor) -> Tensor:
        rows = self.gatherv2(self.embedding_table, indices.flatten(), 0)
        if self.max_norm is not None:
            rows = rows * (
                self.max_norm / ops.maximum(ops.reduce_l2(rows, -1, True), self.max_norm)
            )
        return rows.reshape(*indices.shape, -1)


_SAME = """BatchNorm1d BatchNorm2d Cell CellList Conv2d Dense Embedding GELU LayerNorm
    SequentialCell Sigmoid Tanh"""
publish(__name__, **{name: getattr(nn, name) for name in _SAME.split()})
