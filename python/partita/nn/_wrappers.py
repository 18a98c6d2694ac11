"""A network with its loss, and with its optimizer."""

from collections.abc import Callable
from itertools import compress
from typing import Any

from partita import ops
from partita.nn._cell import Cell
from partita.nn._gradient import differentiate
from partita.nn._optimizer import Optimizer


class WithLossCell(Cell):
    """loss_fn(backbone(*data), label), where the label is the last argument."""

    def __init__(self, backbone: Cell, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self.backbone_network, self.loss_fn = backbone, loss_fn

    def construct(self, *data_and_label: Any) -> Any:
        if len(data_and_label) < 2:
            raise TypeError("a network with a loss takes its data and then the label")
        *data, label = data_and_label
        return self.loss_fn(self.backbone_network(*data), label)


class TrainOneStepCell(Cell):
    """Returns the loss that `network` gives, and updates the weights: all in one plan.

    The gradients are multiplied by `sens`, and then clipped to the global norm `clip_norm`.
    """

    _cell_is_one_graph = True

    def __init__(
        self,
        network: Callable[..., Any],
        optimizer: Optimizer,
        sens: float | None = None,
        *,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer is one such as nn.Adam(...), not {optimizer!r}")
        self.network, self.optimizer = network, optimizer
        self.sens, self.clip_norm = sens, clip_norm

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        loss, _, gradients = differentiate(
            self.network, args, kwargs, (), self.optimizer.parameters
        )
        if self.sens not in (None, 1):
            gradients = tuple(gradient * self.sens for gradient in gradients)
        if self.clip_norm is not None:
            counts = [weight.requires_grad for weight in self.optimizer.parameters]
            clipped = iter(ops.clip_by_global_norm([*compress(gradients, counts)], self.clip_norm))
            gradients = tuple(
                next(clipped) if c else g for g, c in zip(gradients, counts, strict=True)
            )
        self.optimizer(gradients)
        return loss
