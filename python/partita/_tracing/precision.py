"""The dtype in which an operator computes inside a Cell that `to_float` has set."""

from collections.abc import Sequence

from partita._types import DTYPES, DType

WIDE = DTYPES["float32"]
NARROW = DTYPES["float16"], DTYPES["bfloat16"]

_PRODUCTS = {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "Attention"}
# Their results leave float16's range, or are too coarse in 16 bits to be a loss.
_SENSITIVE = {
    "SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss", "LogSoftmax", "Exp", "Log", "CumSum",
    "ReduceSum", "ReduceMean", "ReduceProd", "ReduceSumSquare", "ReduceL1", "ReduceL2",
    "ReduceLogSum", "ReduceLogSumExp",
}  # fmt: skip


def mixed(op: str, given: Sequence[DType], usual: DType | None, precision: DType) -> DType | None:
    """For an operand that would be cast to `usual`, where the operands have the dtypes `given`.
    Products turn float32 narrow, and other operators stay narrow once an operand is."""
    if usual is None or usual not in (WIDE, *NARROW):
        return usual
    if op in _SENSITIVE or precision == WIDE:
        return WIDE
    return precision if op in _PRODUCTS or precision in given else usual
