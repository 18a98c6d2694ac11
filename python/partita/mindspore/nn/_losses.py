"""Losses."""

from typing import Any

import partita as pt
from partita import Tensor, nn, ops
from partita.mindspore.ops._define import publish
from partita.mindspore.ops._indexing import OneHot
from partita.mindspore.ops._network import SoftmaxCrossEntropyWithLogits as _Operator
from partita.nn._losses import _Loss


class LossBase(_Loss):
    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        return self._reduced(x.astype(pt.float32) * weights).astype(x.dtype)


class L1Loss(LossBase):
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.get_loss(abs(logits - labels))


class SmoothL1Loss(LossBase):
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = beta

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        gap = abs(logits - labels)
        near = ops.minimum(gap, self.beta)
        return self.get_loss(gap - near + near * near / (2 * self.beta) if self.beta else gap)


class NLLLoss(LossBase):
    def __init__(
        self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight, self.nll_loss = (
            weight,
            ops.NLLLoss(ignore_index=ignore_index, reduction=reduction),
        )

    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        return self.nll_loss(logits, labels, self.weight)


class BCELoss(LossBase):
    def __init__(self, weight: Any = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = 1 if weight is None else weight

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        yes, no = ops.log(logits + 1e-12), ops.log(1 - logits + 1e-12)
        return self.get_loss(-(yes * labels + no * (1 - labels)), self.weight)


class BCEWithLogitsLoss(LossBase):
    def __init__(self, reduction: str = "mean", weight: Any = None, pos_weight: Any = None) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = (1 if x is None else x for x in (weight, pos_weight))

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        terms = ops.softplus(-input) * target * self.pos_weight + ops.softplus(input) * (1 - target)
        return self.get_loss(terms, self.weight)


class SoftmaxCrossEntropyWithLogits(LossBase):
    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse, self.softmax_cross_entropy, self.one_hot = sparse, _Operator(), OneHot()

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.sparse:
            on, off = Tensor(1, logits.dtype), Tensor(0, logits.dtype)
            labels = self.one_hot(labels, logits.shape[-1], on, off)
        return self.get_loss(self.softmax_cross_entropy(logits, labels)[0])


publish(__name__, CrossEntropyLoss=nn.CrossEntropyLoss, MSELoss=nn.MSELoss)
