"""MindSpore's callbacks, and how Partita's Model calls them."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import partita as pt
from partita import train
from partita.mindspore._checkpoint import save_checkpoint
from partita.mindspore._settings import has_no_effect, refuse_unless

__all__ = [
    "Callback",
    "CheckpointConfig",
    "EarlyStopping",
    "LossMonitor",
    "ModelCheckpoint",
    "TimeMonitor",
]


class Callback:
    """A subclass defines any of begin, epoch_begin, step_begin, step_end, epoch_end and end, or the
    same with on_train_ before them; and on_eval_end, for `fit`."""


class TimeMonitor(Callback):
    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self._steps, self._start = data_size, 0.0

    def epoch_begin(self, run_context: Any) -> None:
        self._start = time.perf_counter()

    def epoch_end(self, run_context: Any) -> None:
        took = (time.perf_counter() - self._start) * 1e3
        each = took / (self._steps or run_context.original_args().batch_num)
        print(f"Train epoch time: {took:.3f} ms, per step time: {each:.3f} ms", flush=True)


class EarlyStopping(train.EarlyStopping):
    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: None = None,
        restore_best_weights: bool = False,
    ) -> None:
        """A `monitor` such as "accuracy" names a metric of the evaluation."""
        refuse_unless("EarlyStopping", baseline=(baseline, None))
        result = monitor if monitor == "loss" else f"eval_{monitor.removeprefix('eval_')}"
        super().__init__(
            result, min_delta, patience, mode=mode, restore_best_weights=restore_best_weights
        )


@dataclass
class CheckpointConfig:
    save_checkpoint_steps: int = 1
    _: KW_ONLY
    keep_checkpoint_max: int = 5
    integrated_save: bool = True
    async_save: bool = False
    saved_network: Any = None
    append_info: Sequence[str | dict[str, Any]] | None = None  # "epoch_num", "step_num" or values.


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
            self._save(run_context.original_args())

    def end(self, run_context: Any) -> None:
        self._save(run_context.original_args())

    def _save(self, now: Any) -> None:
        step = (now.cur_step_num - 1) % now.batch_num + 1
        path = self._folder / f"{self._name}-{now.cur_epoch_num}_{step}.ckpt"
        if path not in self._written:
            counts = {"epoch_num": now.cur_epoch_num, "step_num": now.cur_step_num}
            more: dict[str, Any] = {}
            for item in self._config.append_info or ():
                # A number for one of the counts is where a resumed run has started.
                given = {item: 0} if isinstance(item, str) else item
                more |= {key: x + counts[key] if key in counts else x for key, x in given.items()}
            saved = self._config.saved_network
            save_checkpoint(now.train_network if saved is None else saved, path, append_dict=more)
            self._written.append(path)
        if 0 < self._config.keep_checkpoint_max < len(self._written):
            self._written.pop(0).unlink(missing_ok=True)


class LossMonitor(Callback):
    def __init__(self, per_print_times: int = 1) -> None:
        self._every = per_print_times

    def step_end(self, run_context: Any) -> None:
        now = run_context.original_args()
        if not math.isfinite(now.net_outputs):
            raise ValueError(f"the loss of step {now.cur_step_num} is {now.net_outputs}")
        if self._every and now.cur_step_num % self._every == 0:
            step = (now.cur_step_num - 1) % now.batch_num + 1
            print(f"epoch: {now.cur_epoch_num} step: {step}, loss is {now.net_outputs}", flush=True)


class _Told(train.Callback):
    """Tells one of MindSpore's callbacks what Partita's are told."""

    def __init__(self, callback: Callback, epochs_before: int, facts: dict[str, Any]) -> None:
        self._callback, self._epochs_before, self._facts = callback, epochs_before, facts
        for name in dir(callback):
            if name.startswith("on_eval_") and name != "on_eval_end":
                has_no_effect(f"a callback's {name}")

    def _tell(self, event: str, progress: train.Progress) -> None:
        method = getattr(self._callback, f"on_train_{event}", getattr(self._callback, event, None))
        if not method:
            return
        found = (
            (name, progress.results.get(f"eval_{name}")) for name in self._facts["metric_names"]
        )
        metrics = {name: value for name, value in found if value is not None}
        now = SimpleNamespace(
            cur_epoch_num=progress.epoch + self._epochs_before,
            cur_step_num=progress.step,
            net_outputs=pt.Tensor(progress.loss),
            network=progress.network,
            train_network=progress.train_network,
            metrics=metrics,
            eval_results=metrics,
            **self._facts,
        )
        method(SimpleNamespace(original_args=lambda: now, request_stop=progress.request_stop))

    def on_train_begin(self, progress: train.Progress) -> None:
        self._tell("begin", progress)

    def on_train_epoch_begin(self, progress: train.Progress) -> None:
        self._tell("epoch_begin", progress)

    def on_train_step_begin(self, progress: train.Progress) -> None:
        self._tell("step_begin", progress)

    def on_train_step_end(self, progress: train.Progress) -> None:
        self._tell("step_end", progress)

    def on_train_epoch_end(self, progress: train.Progress) -> None:
        if len(progress.results) > 1:  # There is more than the loss.
            self._tell("on_eval_end", progress)
        self._tell("epoch_end", progress)

    def on_train_end(self, progress: train.Progress) -> None:
        self._tell("end", progress)


def told(callbacks: Sequence[Any], epochs_before: int, **facts: Any) -> list[train.Callback]:
    """`facts` are what `original_args()` gives besides the progress."""
    return [
        x if isinstance(x, train.Callback) else _Told(x, epochs_before, facts) for x in callbacks
    ]
