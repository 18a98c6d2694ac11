"""MindSpore's callbacks, and how Partita's Model calls them."""

import itertools
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import partita as pt
from partita import train
from partita.mindspore._checkpoint import save_checkpoint

__all__ = ["Callback", "CheckpointConfig", "LossMonitor", "ModelCheckpoint", "TimeMonitor"]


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

    def __init__(self, callback: Callback, steps: int, epochs_before: int) -> None:
        self._callback, self._steps, self._epochs_before = callback, steps, epochs_before

    def _tell(self, event: str, progress: train.Progress) -> None:
        now = SimpleNamespace(
            cur_epoch_num=progress.epoch + self._epochs_before,
            cur_step_num=progress.step,
            batch_num=self._steps,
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


def told(callbacks: Any, steps: int, epochs_before: int) -> list[train.Callback]:
    given = callbacks if isinstance(callbacks, list | tuple) else [callbacks] if callbacks else []
    return [x if isinstance(x, train.Callback) else _Told(x, steps, epochs_before) for x in given]
