"""What happens between the steps of training. In a job, every process runs every callback."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from partita._checkpoint import save_checkpoint
from partita._files import PathLike
from partita._tensor import Parameter, Tensor
from partita.nn import Cell


@dataclass
class Progress:
    """Where a call of `train` or `fit` stands. Epochs and steps count from 1."""

    network: Cell
    train_network: Cell
    epoch: int = 0
    step: int = 0  # In all epochs of this call.
    loss: float = math.nan  # Of the last step.
    # At an epoch's end: its mean "loss" and, if it was evaluated, "eval_loss", "eval_accuracy"...
    results: dict[str, float] = field(default_factory=dict)
    evaluates: bool = False  # Some epochs will be.
    stops: bool = False

    def request_stop(self) -> None:
        """Training ends after this step. In a job, all processes must ask."""
        self.stops = True


class Callback:
    """A subclass defines any of these methods."""

    def on_train_begin(self, progress: Progress) -> None: ...

    def on_train_epoch_begin(self, progress: Progress) -> None: ...

    def on_train_step_begin(self, progress: Progress) -> None: ...

    def on_train_step_end(self, progress: Progress) -> None: ...

    def on_train_epoch_end(self, progress: Progress) -> None: ...

    def on_train_end(self, progress: Progress) -> None: ...


class _Record:
    """The best value so far of one of the epochs' results."""

    def __init__(self, monitor: str, mode: str, min_delta: float = 0) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(f'mode is "auto", "min" or "max", not {mode!r}')
        rises = mode == "max" or (mode == "auto" and "acc" in monitor.lower())
        self._monitor, self._sign, self._min_delta = monitor, -1 if rises else 1, abs(min_delta)
        self.least = math.inf

    def is_broken(self, progress: Progress) -> bool | None:
        """None if this epoch was not evaluated."""
        if self._monitor not in progress.results:
            if progress.evaluates and progress.results.keys() == {"loss"}:
                return None
            raise ValueError(f"{self._monitor!r} is not among the results {list(progress.results)}")
        value = self._sign * progress.results[self._monitor]
        broken = value < self.least - self._min_delta
        self.least = value if broken else self.least
        return broken


class EarlyStopping(Callback):
    """Ends training once the result `monitor` has not improved by more than `min_delta` for
    `patience` evaluations in a row. With the mode "auto", an accuracy is to rise and all else to
    fall."""

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        *,
        mode: str = "auto",
        restore_best_weights: bool = False,
    ) -> None:
        self._record = _Record(monitor, mode, min_delta)
        self._patience, self._restores = patience, restore_best_weights
        self._waited = 0
        self._best: list[tuple[Parameter, Tensor]] = []

    def on_train_begin(self, progress: Progress) -> None:
        self._record.least, self._waited, self._best = math.inf, 0, []

    def on_train_epoch_end(self, progress: Progress) -> None:
        improved = self._record.is_broken(progress)
        if improved:
            # What is still as its file has it must stay a constant of the plans.
            weights = progress.network.get_parameters() if self._restores else ()
            self._waited, self._best = 0, [(x, Tensor(x)) for x in weights if not x._as_in_model]
        elif improved is not None:
            self._waited += 1
            if self._waited >= self._patience:
                progress.request_stop()

    def on_train_end(self, progress: Progress) -> None:
        for weight, value in self._best:
            weight.set_data(value)
        self._best = []


class ModelCheckpoint(Callback):
    """Saves all that it takes to resume, with the numbers "epoch" and "step", over the checkpoint
    at `path`: after each epoch, after every so many `steps`, or whenever the result `monitor` is
    the best so far. To keep them all, write "{epoch}" or "{step}" in the path."""

    def __init__(
        self,
        path: PathLike,
        *,
        steps: int | None = None,
        monitor: str | None = None,
        mode: str = "auto",
    ) -> None:
        if steps is not None and (steps < 1 or monitor is not None):
            raise ValueError("give either steps, of at least 1, or monitor")
        self._path, self._steps = Path(path), steps
        self._record = None if monitor is None else _Record(monitor, mode)

    def _save(self, progress: Progress) -> None:
        numbers = {"epoch": progress.epoch, "step": progress.step}
        path = str(self._path)
        for name, number in numbers.items():
            path = path.replace(f"{{{name}}}", str(number))
        save_checkpoint(progress.train_network, path, append_dict=numbers)

    def on_train_step_end(self, progress: Progress) -> None:
        if self._steps and progress.step % self._steps == 0:
            self._save(progress)

    def on_train_epoch_end(self, progress: Progress) -> None:
        if not self._steps and (self._record is None or self._record.is_broken(progress)):
            self._save(progress)
