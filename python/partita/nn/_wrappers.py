"""A network with its loss, and with its optimizer."""

from collections.abc import Callable
from itertools import compress
from typing import Any

from partita import ops
from partita.nn._cell import Cell
from partita.nn._gradient import Recorded
from partita.nn._loss_scale import LossScale, all_finite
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
    Training in float16 needs a `loss_scale`.
    """

    _cell_is_one_graph = True
    loss_scale: LossScale | None = None

    def __init__(
        self,
        network: Callable[..., Any],
        optimizer: Optimizer,
        sens: float | None = None,
        *,
        clip_norm: float | None = None,
        loss_scale: LossScale | None = None,
    ) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer is one such as nn.Adam(...), not {optimizer!r}")
        if not isinstance(loss_scale, LossScale | None):
            raise TypeError(f"loss_scale is one such as nn.LossScale(1024), not {loss_scale!r}")
        self.network, self.optimizer, self.loss_scale = network, optimizer, loss_scale
        self.sens, self.clip_norm = sens, clip_norm

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        call = Recorded(self.network, args, kwargs, (), self.optimizer.parameters)
        losses, finite = call.outputs(has_aux=False)[1], None
        counts = [weight.requires_grad for weight in self.optimizer.parameters]
        if self.loss_scale is None:
            gradients = tuple(call.gradients(losses))
        else:
            scale = self.loss_scale.scale
            seeds = [ops.broadcast_to(scale.astype(loss.dtype), loss.shape) for loss in losses]
            inverse = 1 / scale
            gradients = tuple(gradient * inverse for gradient in call.gradients(losses, seeds))
            finite = all_finite([*compress(gradients, counts)])
            self.loss_scale(finite)
        if self.sens not in (None, 1):
            gradients = tuple(gradient * self.sens for gradient in gradients)
        if self.clip_norm is not None:
            clipped = iter(ops.clip_by_global_norm([*compress(gradients, counts)], self.clip_norm))
            gradients = tuple(
                next(clipped) if c else g for g, c in zip(gradients, counts, strict=True)
            )
        if finite is None:
            self.optimizer(gradients)
        else:
            self.optimizer(gradients, only_if=finite)
        return call.result
