"""MindSpore's Model and callbacks."""

import itertools
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import partita as pt
from partita import train
from partita.mindspore._checkpoint import load_checkpoint, load_param_into_net, save_checkpoint
from partita.mindspore._settings import refuse_unless
from partita.mindspore.amp import auto_mixed_precision

__all__ = [
    "Accuracy",
    "Callback",
    "CheckpointConfig",
    "LossMonitor",
    "Model",
    "ModelCheckpoint",
    "TimeMonitor",
    "load_checkpoint",
    "load_param_into_net",
    "save_checkpoint",
]


class Accuracy(train.Accuracy):
    def __init__(self, eval_type: str = "classification") -> None:
        refuse_unless("Accuracy", eval_type=(eval_type, "classification"))
        super().__init__()


class Callback:
    """A subclass defines any of begin, epoch_begin, step_begin, step_end, epoch_end and end, or the
    same with on_train_ before them."""


class TimeMonitor(Callback):
    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self._steps, self._start = data_size, 0.0

    def epoch_begin(self, run_context: Any) -> None:
        self._start = time.perf_counter()

    def epoch_end(self, run_context: Any) -> None:
        took = (time.perf_counter() - self._start) * 1e3
        each = took / (self._steps or run_context.original_args().batch_num)
        print(f"Train epoch time: {took:.3f} ms, per step time: {each:.3f} ms", flush=True)


class CheckpointConfig:
    def __init__(
        self,
        save_checkpoint_steps: int = 1,
        *,
        keep_checkpoint_max: int = 5,
        integrated_save: bool = True,
        async_save: bool = False,
    ) -> None:
        self.save_checkpoint_steps, self.keep_checkpoint_max = (
            save_checkpoint_steps,
            keep_checkpoint_max,
        )


class ModelCheckpoint(Callback):
    """Writes PREFIX-EPOCH_STEP.ckpt, also after the last step, and removes its oldest files."""

    def __init__(
        self, prefix: str = "CKP", directory: Any = None, config: CheckpointConfig | None = None
    ) -> None:
        self._prefix, self._folder, self._config = (
            prefix,
            Path(directory or "."),
            config or CheckpointConfig(),
        )
        self._written: list[Path] = []

    def begin(self, run_context: Any) -> None:
        """As in MindSpore, an earlier run's files stay, and this one's prefix gets a number."""
        self._folder.mkdir(parents=True, exist_ok=True)
        taken = {file.name.rpartition("-")[0] for file in self._folder.glob("*.ckpt")}
        numbered = itertools.chain(
            [self._prefix], (f"{self._prefix}_{n}" for n in itertools.count(1))
        )
        self._name = next(name for name in numbered if name not in taken)

    def step_end(self, run_context: Any) -> None:
        if run_context.original_args().cur_step_num % self._config.save_checkpoint_steps == 0:
            self.end(run_context)

    def end(self, run_context: Any) -> None:
        now = run_context.original_args()
        step = (now.cur_step_num - 1) % now.batch_num + 1
        path = self._folder / f"{self._name}-{now.cur_epoch_num}_{step}.ckpt"
        if path not in self._written:
            save_checkpoint(now.train_network, path)
            self._written.append(path)
        if 0 < self._config.keep_checkpoint_max < len(self._written):
            self._written.pop(0).unlink(missing_ok=True)


class LossMonitor(Callback):
    def __init__(self, per_print_times: int = 1) -> None:
        self._every = per_print_times

    def on_train_step_end(self, run_context: Any) -> None:
        now = run_context.original_args()
        if self._every and now.cur_step_num % self._every == 0:
            step = (now.cur_step_num - 1) % now.batch_num + 1
            print(f"epoch: {now.cur_epoch_num} step: {step}, loss is {now.net_outputs}", flush=True)


class _Told(train.Callback):
    """Tells one of MindSpore's callbacks what Partita's are told."""

    def __init__(self, callback: Callback, dataset: Any) -> None:
        self._callback, self._dataset = callback, dataset

    def _tell(self, event: str, progress: train.Progress) -> None:
        now = SimpleNamespace(
            cur_epoch_num=progress.epoch,
            cur_step_num=progress.step,
            batch_num=len(self._dataset),
            net_outputs=pt.Tensor(progress.loss),
            network=progress.network,
            train_network=progress.train_network,
        )
        context = SimpleNamespace(original_args=lambda: now, request_stop=progress.request_stop)
        if method := getattr(
            self._callback, f"on_train_{event}", getattr(self._callback, event, None)
        ):
            method(context)

    def on_train_begin(self, progress: train.Progress) -> None:
        self._tell("begin", progress)

    def on_train_epoch_begin(self, progress: train.Progress) -> None:
        self._tell("epoch_begin", progress)

    def on_train_step_begin(self, progress: train.Progress) -> None:
        self._tell("step_begin", progress)

    def on_train_step_end(self, progress: train.Progress) -> None:
        self._tell("step_end", progress)

    def on_train_epoch_end(self, progress: train.Progress) -> None:
        self._tell("epoch_end", progress)

    def on_train_end(self, progress: train.Progress) -> None:
        self._tell("end", progress)


def _told(callbacks: Any, dataset: Any) -> list[train.Callback]:
    given = callbacks if isinstance(callbacks, list | tuple) else [callbacks] if callbacks else []
    return [x if isinstance(x, train.Callback) else _Told(x, dataset) for x in given]


class Model:
    """The sink modes only tune how batches reach another kind of device."""

    def __init__(
        self,
        network: Any,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        eval_network: None = None,
        eval_indexes: None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        *,
        loss_scale_manager: Any = None,
    ) -> None:
        refuse_unless("Model", eval_network=(eval_network, None), boost_level=(boost_level, "O0"))
        scale = loss_scale_manager and loss_scale_manager.get_update_cell()
        self._model = pt.Model(
            auto_mixed_precision(network, amp_level), loss_fn, optimizer, metrics, loss_scale=scale
        )
        self._metrics, self.train_network = metrics, self._model.train_network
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
        refuse_unless(
            "Model",
            sink_size=(sink_size if dataset_sink_mode else -1, -1),
            initial_epoch=(initial_epoch, 0),
        )
        self._model.fit(
            epoch, train_dataset, valid_dataset, valid_frequency, _told(callbacks, train_dataset)
        )

    def eval(
        self, valid_dataset: Any, callbacks: None = None, dataset_sink_mode: bool = False
    ) -> dict[str, float]:
        refuse_unless("Model.eval", callbacks=(callbacks, None))
        if not self._metrics:
            raise ValueError("a Model needs metrics to be evaluated")
        return {
            name: x for name, x in self._model.eval(valid_dataset).items() if name in self._metrics
        }

    def predict(self, *predict_data: Any) -> Any:
        return self._model.predict(*predict_data)

    def infer_predict_layout(
        self, *predict_data: Any, skip_backend_compile: bool = False
    ) -> dict[str, pt.Layout]:
        """Plans `predict`, and returns each Parameter's layout as Partita describes it."""
        network = self._model.network.set_train(False)
        network.compile(*predict_data)
        return {str(x.name): x.layout for x in network.get_parameters()}
