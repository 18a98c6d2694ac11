"""Sums over segments, and products with sparse matrices. The planner can cut both by owner."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita._types import Ints, ints_of
from partita.ops._index import gather
from partita.ops._operator import Operator, as_tensor

__all__ = ["UnsortedSegmentSum", "sparse_dense_matmul", "unsorted_segment_sum"]


class UnsortedSegmentSum(Operator):
    """Row i of the result is the sum of the slices of x whose entry in `segment_ids` is i. A
    negative entry counts from the end, as any index does."""

    def __call__(self, x: ArrayLike, segment_ids: ArrayLike, num_segments: int) -> Tensor:
        return self._result_of(node_of("SumAt", x, segment_ids, own_dtype=[1], size=num_segments))


def unsorted_segment_sum(x: ArrayLike, segment_ids: ArrayLike, num_segments: int) -> Tensor:
    """Row i of the result is the sum of the slices of x whose entry in `segment_ids` is i."""
    return UnsortedSegmentSum()(x, segment_ids, num_segments)


def sparse_dense_matmul(
    rows: ArrayLike, columns: ArrayLike, values: ArrayLike, shape: Ints, dense: ArrayLike
) -> Tensor:
    """The matrix of this shape that has `values` at `rows` and `columns` (the COO format), times a
    dense vector or matrix. Least moves between ranks if the entries are sorted by row."""
    dense, values, sizes = as_tensor(dense), as_tensor(values), ints_of(shape)
    if len(sizes) != 2 or dense.shape[:1] != sizes[1:] or values.ndim != 1:
        raise ValueError(
            f"a sparse matrix {sizes} with values {values.shape} does not multiply {dense.shape}"
        )
    scales = values.reshape((values.size, *[1] * (dense.ndim - 1)))
    return unsorted_segment_sum(gather(dense, columns) * scales, rows, sizes[0])
