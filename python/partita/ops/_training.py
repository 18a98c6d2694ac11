"""What a training step needs besides operators."""

from collections.abc import Sequence
from typing import TypeVar

from numpy.typing import ArrayLike

from partita._tensor import Parameter, Tensor
from partita._tracing.trace import ACTIVE
from partita.ops._arithmetic import addn, maximum
from partita.ops._generate import zeros_like as zeros_like  # Old pickles look for it here.
from partita.ops._math import sqrt
from partita.ops._operator import as_tensor
from partita.ops._reduce import reduce_sum

__all__ = ["assign", "assign_add", "clip_by_global_norm", "depend"]

T = TypeVar("T")


def assign(variable: Parameter, value: ArrayLike) -> Parameter:
    """Gives a Parameter a new value, which in a graph is computed into its shards."""
    if not isinstance(variable, Parameter):
        raise TypeError(
            f"assign changes a Parameter that a Cell or a function refers to, not {variable!r}"
        )
    trace = ACTIVE.get()
    if trace is None:
        return variable.set_data(value)
    new = as_tensor(value)
    if new.shape != variable.shape:
        raise ValueError(f"the Parameter has the shape {variable.shape}, not {new.shape}")
    if new.dtype != variable.dtype:
        new = new.astype(variable.dtype)
    trace.assign(variable, trace.value_of(new))
    return variable


def assign_add(variable: Parameter, value: ArrayLike) -> Parameter:
    """Adds `value` to a Parameter."""
    return assign(variable, variable + value)


def depend(value: T, expr: object) -> T:
    """Returns `value`. Assignments take effect in the order in which they are written."""
    return value


def clip_by_global_norm(x: Sequence[Tensor], clip_norm: float = 1.0) -> tuple[Tensor, ...]:
    """Scales all tensors alike, so that the norm of all their elements is at most `clip_norm`."""
    if not isinstance(clip_norm, Tensor) and not clip_norm > 0:
        raise ValueError(f"clip_norm must be positive, not {clip_norm}")
    if not x:
        return ()
    wide = [each.astype("float32") if each.dtype.itemsize < 4 else each for each in x]
    norm = sqrt(addn([reduce_sum(each * each) for each in wide]))
    scale = clip_norm / maximum(norm, clip_norm)
    return tuple(
        each * (scale if scale.dtype == each.dtype else scale.astype(each.dtype)) for each in x
    )
