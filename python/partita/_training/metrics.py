"""Measures of a network's outputs over a whole dataset."""

import abc
import copy
from collections.abc import Iterable, Mapping

import numpy as np

from partita._types import Array


class Metric(abc.ABC):
    """`Model.eval` calls `clear`, then `update` with each whole batch, and then `eval`."""

    @abc.abstractmethod
    def clear(self) -> None: ...

    @abc.abstractmethod
    def update(self, outputs: Array, labels: Array) -> None: ...

    @abc.abstractmethod
    def eval(self) -> float: ...


class _Mean(Metric):
    _total, _count = 0.0, 0

    def clear(self) -> None:
        self._total, self._count = 0.0, 0

    def update(self, outputs: Array, labels: Array) -> None:
        terms = self._terms(np.asarray(outputs, np.float64), np.asarray(labels))
        self._total, self._count = self._total + float(terms.sum()), self._count + terms.size

    def eval(self) -> float:
        if not self._count:
            raise ValueError(f"{type(self).__name__} has seen no samples")
        return self._total / self._count

    @abc.abstractmethod
    def _terms(self, outputs: Array, labels: Array) -> Array: ...


class Accuracy(_Mean):
    """The share of the labels that are among the `k` largest outputs [batch, classes, ...]. Labels
    are class numbers, of which negative ones do not count, or probabilities."""

    def __init__(self, k: int = 1) -> None:
        if k < 1:
            raise ValueError(f"k is at least 1, not {k}")
        self.k = k

    def _terms(self, outputs: Array, labels: Array) -> Array:
        if (
            outputs.ndim < 2
            or outputs.shape[1] < 2
            or labels.shape not in (outputs.shape, outputs[:, 0].shape)
        ):
            raise ValueError(
                f"accuracy needs a score for each class and label, unlike {outputs.shape} "
                f"for {labels.shape}"
            )
        labels = labels.argmax(1) if labels.shape == outputs.shape else labels
        best = np.argsort(-outputs, 1, kind="stable")[:, : self.k]
        hits: Array = (best == labels[:, None]).any(1)[labels >= 0]
        return hits


class MAE(_Mean):
    """The mean absolute error."""

    def _terms(self, outputs: Array, labels: Array) -> Array:
        errors: Array = np.abs(outputs - labels.reshape(outputs.shape))
        return errors


class MSE(MAE):
    """The mean squared error."""

    def _terms(self, outputs: Array, labels: Array) -> Array:
        return super()._terms(outputs, labels) ** 2


Metrics = Mapping[str, Metric] | Iterable[str] | None
_NAMED = {
    "accuracy": Accuracy(),
    "acc": Accuracy(),
    "top_5_accuracy": Accuracy(5),
    "mae": MAE(),
    "mse": MSE(),
}


def metrics_of(given: Metrics) -> dict[str, Metric]:
    if isinstance(given, Mapping):
        if not all(isinstance(metric, Metric) for metric in given.values()):
            raise TypeError(f"a dict of metrics holds Metric objects, unlike {given!r}")
        return dict(given)
    names = sorted({given} if isinstance(given, str) else set(given or ()))
    if not set(names) <= {*_NAMED, "loss"}:
        raise ValueError(f"metrics are some of {['loss', *_NAMED]}, or a dict, not {given!r}")
    return {name: copy.copy(_NAMED[name]) for name in names if name != "loss"}
