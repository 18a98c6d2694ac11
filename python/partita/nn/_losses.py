"""Losses. A mean is over the whole batch, however that is cut."""

from numpy.typing import ArrayLike

from partita import ops
from partita._tensor import Tensor
from partita._types import is_float
from partita.nn._cell import Cell


class _Loss(Cell):
    _cell_stays_wide = True

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f'reduction is "mean", "sum" or "none", not {reduction!r}')
        self.reduction = reduction

    def _reduced(self, losses: Tensor) -> Tensor:
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()


def _check_shapes(logits: Tensor, labels: Tensor) -> None:
    if logits.shape != labels.shape:
        raise ValueError(
            f"labels that are probabilities must have the logits' shape {logits.shape}, not "
            f"{labels.shape}"
        )


class MSELoss(_Loss):
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._reduced(ops.square(logits - labels))


class CrossEntropyLoss(_Loss):
    """Of logits [batch, classes, ...], and labels that are class numbers or probabilities."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"label_smoothing is from 0 to 1, not {label_smoothing}")
        self.weight = None if weight is None else Tensor(weight)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.cross_entropy = ops.CrossEntropy(ignore_index, reduction)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        smoothing = self.label_smoothing
        if not is_float(labels.dtype) and not smoothing:
            plain: Tensor = self.cross_entropy(logits, labels, self.weight)
            return plain
        terms = -ops.log_softmax(logits, 1)
        if self.weight is not None:
            terms = terms * self.weight.reshape(-1, *[1] * (logits.ndim - 2))
        if is_float(labels.dtype):
            _check_shapes(logits, labels)
            smoothed = labels * (1 - smoothing) + smoothing / logits.shape[1]
            return self._reduced((terms * smoothed).sum(1))
        counted = labels != self.ignore_index
        spread = ops.select(counted, terms.mean(1), 0)
        if self.reduction != "none":
            spread = spread.sum()
        if self.reduction == "mean":
            weights = counted.astype(terms.dtype)
            if self.weight is not None:
                weights = weights * self.weight[ops.select(counted, labels, 0)]
            spread = spread / weights.sum()
        loss: Tensor = self.cross_entropy(logits, labels, self.weight)
        return loss * (1 - smoothing) + spread * smoothing


class SoftmaxCrossEntropyWithLogits(_Loss):
    """Of logits [batch, classes], and labels that are class numbers if `sparse`, and else
    probabilities."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = sparse

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.sparse:
            return ops.cross_entropy(logits, labels, ignore_index=None, reduction=self.reduction)
        _check_shapes(logits, labels)
        return self._reduced(-(ops.log_softmax(logits, 1) * labels).sum(1))
