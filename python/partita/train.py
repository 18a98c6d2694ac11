"""A network with the loop that runs it."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from partita._context import ranks as _ranks
from partita._tensor import Tensor
from partita.nn import Cell, Optimizer, TrainOneStepCell, WithLossCell

__all__ = ["Model"]


def _column(data: Any) -> Any:
    return data if isinstance(data, Tensor) or not hasattr(data, "__array__") else np.asarray(data)


def _is_spent_by_use(dataset: Iterable[Any]) -> bool:
    """An iterator whose class has an __iter__ of its own, in Python, may start anew there."""
    start = type(dataset).__iter__ if isinstance(dataset, Iterator) else None
    return start is not None and (not inspect.isfunction(start) or start is Iterator.__iter__)


class Model:
    """Without `loss_fn`, `network` returns the loss. Without `optimizer` too, it is the whole step.

    `train_network` is that step, whose checkpoint has all that it takes to resume.
    """

    def __init__(
        self,
        network: Cell,
        loss_fn: Callable[..., Any] | None = None,
        optimizer: Optimizer | None = None,
    ) -> None:
        if not hasattr(network, "set_train"):
            raise TypeError(f"a Model's network is a Cell, not {network!r}")
        self.network = self.train_network = network
        self._has_loss = loss_fn is not None
        if loss_fn is not None:
            self.train_network = WithLossCell(network, loss_fn)
        if optimizer is not None:
            self.train_network = TrainOneStepCell(self.train_network, optimizer)
        self._lacks_optimizer = loss_fn is not None and optimizer is None

    def train(
        self, epoch: int, train_dataset: Iterable[Any], *, dataset_sink_mode: bool = False
    ) -> list[float]:
        """Goes `epoch` times through the batches, and returns each epoch's mean loss.

        A batch is a tuple or a dict of the network's arguments and then, with `loss_fn`, the label.
        `dataset_sink_mode` has no effect.
        """
        from tqdm import tqdm

        if self._lacks_optimizer:
            raise ValueError("this Model has a loss but no optimizer to train with")
        if epoch > 1 and _is_spent_by_use(train_dataset):
            raise TypeError(
                "an iterator would be spent after the first epoch; pass a list, or an object whose "
                "__iter__ starts anew"
            )
        self.train_network.set_train()
        batches = len(train_dataset) if isinstance(train_dataset, Sized) else None
        means: list[float] = []
        for number in range(1, epoch + 1):
            steps, total = 0, 0.0
            with tqdm(
                desc=f"epoch {number}/{epoch}", total=batches, unit="step", disable=_ranks.RANK != 0
            ) as bar:
                for batch in train_dataset:
                    steps, total = steps + 1, total + self._step(batch)
                    bar.set_postfix_str(f"loss {total / steps:.4g}", refresh=False)
                    bar.update()
            if not steps:
                advice = "; its __iter__ must start anew" if number > 1 else ""
                raise ValueError(f"train_dataset has no batches in epoch {number}{advice}")
            means.append(total / steps)
        return means

    def predict(self, *predict_data: Any) -> Any:
        """Calls the network with `training` off, where it stays."""
        return self.network.set_train(False)(*predict_data)

    def _step(self, batch: Any) -> float:
        if isinstance(batch, Mapping) and self._has_loss:
            batch = tuple(batch.values())
        if isinstance(batch, Mapping):
            result = self.train_network(**{name: _column(x) for name, x in batch.items()})
        else:
            columns = batch if isinstance(batch, tuple | list) else [batch]
            result = self.train_network(*map(_column, columns))
        loss = result[0] if isinstance(result, tuple | list) else result
        return float(np.mean(loss.asnumpy(), dtype=np.float64))
