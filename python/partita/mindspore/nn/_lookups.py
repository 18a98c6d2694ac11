"""Layers that look rows up in a table, which may be cut."""

from typing import Any

import partita as pt
from partita import Parameter, Tensor, nn, ops
from partita.mindspore._settings import refuse_unless
from partita.mindspore.common.initializer import initializer
from partita.mindspore.ops._define import publish
from partita.mindspore.ops._indexing import GatherV2, _reduce_segments


class Embedding(nn.Embedding):
    """Its row at `padding_idx` starts as zeros, but is trained like any other."""

    def construct(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.gather(self.embedding_table, ids, 0)
        return rows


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


class MultiFieldEmbeddingLookup(EmbeddingLookup):
    """Weighs the rows by `input_values`, and pools those of each field. A weight of 0 pads."""

    OPERATOR_SUM, OPERATOR_MEAN, OPERATOR_MAX = "SUM", "MEAN", "MAX"

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        field_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        feature_num_list: Any = None,
        max_norm: float | None = None,
        sparse: bool = True,
        operator: str = "SUM",
        dtype: Any = pt.float32,
    ) -> None:
        super().__init__(
            vocab_size,
            embedding_size,
            param_init,
            target,
            slice_mode,
            None,
            max_norm,
            sparse,
            dtype,
        )
        if operator not in ("SUM", "MEAN", "MAX"):
            raise ValueError(f'operator is "SUM", "MEAN" or "MAX", not {operator!r}')
        self.field_size, self.operator = field_size, operator

    def construct(self, input_indices: Tensor, *values_and_fields: Tensor) -> Tensor:
        weights, fields = values_and_fields
        count = len(fields) * self.field_size
        segments = fields + ops.arange(0, count, self.field_size)[:, None]
        segments = ops.select(weights == 0, -1, segments)
        rows = super().construct(input_indices) * weights[..., None]
        pooled = _reduce_segments("max" if self.operator == "MAX" else "add", rows, segments, count)
        totals = _reduce_segments("add", abs(weights), segments, count)[:, None]
        if self.operator == "MEAN":
            pooled = pooled / ops.select(totals == 0, 1, totals)
        return ops.select(totals == 0, 0, pooled).reshape(len(fields), self.field_size, -1)


publish(__name__)
