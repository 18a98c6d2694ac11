"""A network with the loop that runs it."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from numbers import Real
from typing import Any

import numpy as np

from partita._context import ranks as _ranks
from partita._tensor import Tensor
from partita._tracing.trace import ACTIVE
from partita._training.callbacks import Callback, EarlyStopping, ModelCheckpoint, Progress
from partita._training.metrics import MAE, MSE, Accuracy, Metric, Metrics, metrics_of
from partita.nn import Cell, LossScale, Optimizer, TrainOneStepCell, WithLossCell
from partita.nn._function import jit

__all__ = [
    "MAE",
    "MSE",
    "Accuracy",
    "Callback",
    "EarlyStopping",
    "Metric",
    "Model",
    "ModelCheckpoint",
    "Progress",
]


def _column(data: Any) -> Any:
    return data if isinstance(data, Tensor) or not hasattr(data, "__array__") else np.asarray(data)


def _is_spent_by_use(dataset: Iterable[Any]) -> bool:
    """An iterator whose class has an __iter__ of its own, in Python, may start anew there."""
    start = type(dataset).__iter__ if isinstance(dataset, Iterator) else None
    return start is not None and (not inspect.isfunction(start) or start is Iterator.__iter__)


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple | list) else result


def _mean(loss: Tensor) -> float:
    return float(np.mean(loss.asnumpy(), dtype=np.float64))


class _Evaluation(Cell):
    """Returns the loss, the rows of the batch, the outputs and the labels; None for what is not
    due."""

    _cell_is_one_graph = True

    def __init__(self, network: Cell, loss_fn: Callable[..., Any] | None, measures: bool) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.loss_fn, self.measures = network, loss_fn, measures

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        assert trace is not None
        trace.evaluating = True  # To set `training` would void the plans of the step.
        batch = [*args, *kwargs.values()]
        rows = next((len(x) for x in batch if getattr(x, "ndim", 0)), 1)
        if self.loss_fn is None and not self.measures:
            return _first(self.network(*args, **kwargs)), rows, None, None
        if len(batch) < 2:
            raise TypeError("a batch for a loss or a metric has the data and then the label")
        outputs, labels = self.network(*batch[:-1]), batch[-1]
        loss = None if self.loss_fn is None else _first(self.loss_fn(outputs, labels))
        return (loss, rows, _first(outputs), labels) if self.measures else (loss, rows, None, None)


class Model:
    """Without `loss_fn`, `network` returns the loss. Without `optimizer` too, it is the whole step.

    `train_network` is that step, whose checkpoint has all that it takes to resume. `metrics` are
    names such as "accuracy", or a dict of Metrics. `loss_scale` is for training in float16.
    """

    def __init__(
        self,
        network: Cell,
        loss_fn: Callable[..., Any] | None = None,
        optimizer: Optimizer | None = None,
        metrics: Metrics = None,
        *,
        loss_scale: LossScale | None = None,
    ) -> None:
        if not hasattr(network, "set_train"):
            raise TypeError(f"a Model's network is a Cell, not {network!r}")
        if loss_scale is not None and optimizer is None:
            raise ValueError("a Model without an optimizer has no use for a loss_scale")
        self.network = self.train_network = network
        self._has_loss = loss_fn is not None
        if loss_fn is not None:
            self.train_network = WithLossCell(network, loss_fn)
        if optimizer is not None:
            self.train_network = TrainOneStepCell(
                self.train_network, optimizer, loss_scale=loss_scale
            )
        self._lacks_optimizer = loss_fn is not None and optimizer is None
        self._metrics = metrics_of(metrics)
        if isinstance(network, TrainOneStepCell):
            network = network.network if isinstance(network.network, Cell) else jit(network.network)
        if isinstance(network, WithLossCell) and loss_fn is None:
            loss_fn, network = network.loss_fn, network.backbone_network
        self._evaluation = _Evaluation(network, loss_fn, bool(self._metrics))

    def train(
        self,
        epoch: int,
        train_dataset: Iterable[Any],
        callbacks: Callback | Sequence[Callback] | None = None,
        *,
        dataset_sink_mode: bool = False,
    ) -> list[float]:
        """Goes `epoch` times through the batches, and returns each epoch's mean loss.

        A batch is a tuple or a dict of the network's arguments and then, with `loss_fn`, the label.
        `dataset_sink_mode` has no effect.
        """
        return [each["loss"] for each in self.fit(epoch, train_dataset, callbacks=callbacks)]

    def fit(
        self,
        epoch: int,
        train_dataset: Iterable[Any],
        valid_dataset: Iterable[Any] | None = None,
        valid_frequency: int = 1,
        callbacks: Callback | Sequence[Callback] | None = None,
    ) -> list[dict[str, float]]:
        """Trains, and evaluates after every `valid_frequency` epochs. Returns for each epoch its
        mean "loss", and what `eval` gives with "eval_" before each name."""
        if not isinstance(epoch, Real):
            raise TypeError(f"the number of epochs comes first, not a {type(epoch).__name__}")
        if self._lacks_optimizer:
            raise ValueError("this Model has a loss but no optimizer to train with")
        if epoch > 1 and (
            _is_spent_by_use(train_dataset)
            or (valid_dataset is not None and _is_spent_by_use(valid_dataset))
        ):
            raise TypeError(
                "an iterator would be spent after the first epoch; pass a list, or an object whose "
                "__iter__ starts anew"
            )
        if valid_frequency < 1:
            raise ValueError(f"valid_frequency is at least 1, not {valid_frequency}")
        told = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or ())
        progress = Progress(self.network, self.train_network, evaluates=valid_dataset is not None)
        history: list[dict[str, float]] = []
        self.train_network.set_train()
        for callback in told:
            callback.on_train_begin(progress)
        while progress.epoch < epoch and not progress.stops:
            progress.epoch += 1
            for callback in told:
                callback.on_train_epoch_begin(progress)
            progress.results = {"loss": self._epoch(epoch, train_dataset, progress, told)}
            if valid_dataset is not None and progress.epoch % valid_frequency == 0:
                found = self.eval(valid_dataset)
                progress.results |= {f"eval_{name}": value for name, value in found.items()}
                if _ranks.RANK == 0:
                    print(", ".join(f"eval_{n} {x:.4g}" for n, x in found.items()), file=sys.stderr)
            history.append(progress.results)
            for callback in told:
                callback.on_train_epoch_end(progress)
        for callback in told:
            callback.on_train_end(progress)
        return history

    def eval(self, valid_dataset: Iterable[Any]) -> dict[str, float]:
        """The "loss" over all rows, and each metric, as outside training.

        With metrics, a batch ends with the label, and the network returns its outputs.
        """
        for metric in self._metrics.values():
            metric.clear()
        total, count, loss = 0.0, 0, None
        for batch in valid_dataset:
            loss, rows, outputs, labels = self._call(self._evaluation, batch)
            total, count = total + (0 if loss is None else rows * _mean(loss)), count + rows
            arrays = (outputs.asnumpy(), labels.asnumpy()) if self._metrics else ()
            for metric in self._metrics.values():
                metric.update(*arrays)
        if not count:
            raise ValueError("valid_dataset has no batches")
        results = {} if loss is None else {"loss": total / count}
        return results | {name: metric.eval() for name, metric in self._metrics.items()}

    def predict(self, *predict_data: Any) -> Any:
        """Calls the network with `training` off, where it stays."""
        return self.network.set_train(False)(*predict_data)

    def _epoch(
        self, epochs: int, dataset: Iterable[Any], progress: Progress, told: list[Callback]
    ) -> float:
        from tqdm import tqdm

        self.train_network.set_train()
        batches = len(dataset) if isinstance(dataset, Sized) else None
        steps, total, label = 0, 0.0, f"epoch {progress.epoch}/{epochs}"
        with tqdm(desc=label, total=batches, unit="step", disable=_ranks.RANK != 0) as bar:
            for batch in dataset:
                progress.step += 1
                for callback in told:
                    callback.on_train_step_begin(progress)
                progress.loss = _mean(_first(self._call(self.train_network, batch)))
                steps, total = steps + 1, total + progress.loss
                bar.set_postfix_str(f"loss {total / steps:.4g}", refresh=False)
                bar.update()
                for callback in told:
                    callback.on_train_step_end(progress)
                if progress.stops:
                    break
        if not steps:
            advice = "; its __iter__ must start anew" if progress.epoch > 1 else ""
            raise ValueError(f"train_dataset has no batches in epoch {progress.epoch}{advice}")
        return total / steps

    def _call(self, cell: Cell, batch: Any) -> Any:
        if isinstance(batch, Mapping) and self._has_loss:
            batch = tuple(batch.values())
        if isinstance(batch, Mapping):
            return cell(**{name: _column(x) for name, x in batch.items()})
        return cell(*map(_column, batch if isinstance(batch, tuple | list) else [batch]))
