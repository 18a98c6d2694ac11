"""MindSpore's Model, with its callbacks and metrics."""

# ruff: noqa: F401, F403
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import partita as pt
from partita import train
from partita._training.metrics import metrics_of as _metrics_of
from partita.context import ParallelMode
from partita.mindspore._callbacks import *
from partita.mindspore._callbacks import told as _told
from partita.mindspore._checkpoint import *
from partita.mindspore._metrics import *
from partita.mindspore._settings import refuse_unless
from partita.mindspore._sink import *
from partita.mindspore._sink import endless as _endless
from partita.mindspore._sink import one_epoch as _one_epoch
from partita.mindspore.amp import *
from partita.mindspore.amp import auto_mixed_precision
from partita.nn._function import Function


class _Epochs:
    """One of MindSpore's datasets, as Partita's Model takes it. With a `sink_size`, an epoch is so
    many batches, and the next one goes on from there."""

    def __init__(self, dataset: Any, sink_size: int = -1) -> None:
        self._dataset, self._sink_size, self._batches = dataset, sink_size, _endless(dataset)

    def __len__(self) -> int:
        own = getattr(self._dataset, "get_dataset_size", None) or self._dataset.__len__
        return self._sink_size if self._sink_size > 0 else int(own())

    def __iter__(self) -> Iterator[Any]:
        if self._sink_size > 0:
            return itertools.islice(self._batches, self._sink_size)
        return _one_epoch(self._dataset)


class _AllRows(Function):
    """Its results are those for the rows of all processes."""


class _KeepsTraining(train.Callback):
    """Another callback may have evaluated the network, which turns training off."""

    def on_train_step_begin(self, progress: train.Progress) -> None:
        if not progress.network.training:
            progress.train_network.set_train()


class Model:
    """The sink modes only tune how batches reach another kind of device."""

    def __init__(
        self,
        network: Any,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        eval_network: Any = None,
        eval_indexes: Any = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        *,
        loss_scale_manager: Any = None,
    ) -> None:
        refuse_unless("Model", boost_level=(boost_level, "O0"))
        scale = loss_scale_manager and loss_scale_manager.get_update_cell()
        self._model = pt.Model(
            auto_mixed_precision(network, amp_level), loss_fn, optimizer, metrics, loss_scale=scale
        )
        self._metrics, self.train_network = metrics, self._model.train_network
        self.eval_network, self._eval_indexes = eval_network, eval_indexes
        self._all_rows = _AllRows(eval_network)
        if loss_scale_manager and not scale:
            self.train_network.sens = loss_scale_manager.get_loss_scale()

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        self.fit(
            epoch,
            train_dataset,
            None,
            1,
            callbacks,
            dataset_sink_mode,
            False,
            sink_size,
            initial_epoch,
        )

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int = 1,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        batches = _Epochs(train_dataset, sink_size if dataset_sink_mode else -1)
        valid = None if valid_dataset is None else _Epochs(valid_dataset)
        if valid is not None:
            refuse_unless("Model.fit", eval_network=(self.eval_network, None))
        if not isinstance(callbacks, list | tuple):
            callbacks = [callbacks] if callbacks else []
        told = _told(
            callbacks,
            initial_epoch,
            batch_num=len(batches),
            epoch_num=epoch - initial_epoch,
            metric_names=list(self._metrics or ()),
            train_dataset=train_dataset,
            optimizer=getattr(self.train_network, "optimizer", None),
        )
        with contextlib.ExitStack() as entered:
            for each in callbacks:
                if isinstance(each, contextlib.AbstractContextManager):
                    entered.enter_context(each)
            told.append(_KeepsTraining())
            self._model.fit(epoch - initial_epoch, batches, valid, valid_frequency, told)

    def eval(
        self, valid_dataset: Any, callbacks: None = None, dataset_sink_mode: bool = False
    ) -> dict[str, float]:
        refuse_unless("Model.eval", callbacks=(callbacks, None))
        if not self._metrics:
            raise ValueError("a Model needs metrics to be evaluated")
        batches = _Epochs(valid_dataset)
        self._model.network.set_train(False)
        found = (
            self._evaluated(batches) if self.eval_network is not None else self._model.eval(batches)
        )
        return {name: x for name, x in found.items() if name in self._metrics}

    def _evaluated(self, batches: _Epochs) -> dict[str, float]:
        """The metrics get all that `eval_network` returns, or else the loss, the outputs and the
        labels are at `eval_indexes` in that."""
        metrics, losses = _metrics_of(self._metrics), []
        for metric in metrics.values():
            metric.clear()
        self.eval_network.set_train(False)
        for batch in batches:
            result = self._all_rows(*batch)
            outputs = [x.asnumpy() for x in (result if isinstance(result, tuple) else [result])]
            if self._eval_indexes:
                outputs = [outputs[place] for place in self._eval_indexes]
            losses.append(outputs.pop(0).mean() if self._eval_indexes else outputs[0].mean())
            for metric in metrics.values():
                metric.update(*outputs)
        return {"loss": float(np.mean(losses))} | {name: x.eval() for name, x in metrics.items()}

    def predict(self, *predict_data: Any) -> Any:
        return self._model.predict(*predict_data)

    def infer_predict_layout(
        self, *predict_data: Any, skip_backend_compile: bool = False
    ) -> dict[str, pt.Layout]:
        """Plans `predict`, and returns each Parameter's layout as Partita describes it."""
        network = self._model.network.set_train(False)
        network.compile(*predict_data)
        return {str(x.name): x.layout for x in network.get_parameters()}
