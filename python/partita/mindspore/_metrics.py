"""MindSpore's metrics."""

from typing import Any

import numpy as np

from partita import train
from partita._types import Array
from partita.mindspore._settings import refuse_unless

__all__ = ["Accuracy", "Metric"]


class Metric(train.Metric):
    def _convert_data(self, data: Any) -> Array:
        """For subclasses to call on what `update` is given."""
        return np.asarray(data)


class Accuracy(train.Accuracy):
    def __init__(self, eval_type: str = "classification") -> None:
        refuse_unless("Accuracy", eval_type=(eval_type, "classification"))
        super().__init__()
