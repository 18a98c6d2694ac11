"""The members that MindSpore's classes have and Partita's lack. Operators return Partita's tensors,
and its layers are its Cells, so these are added to its own classes. None replaces a meaning."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import partita as pt
from partita import nn, ops
from partita._tracing.trace import ACTIVE
from partita.mindspore._settings import has_no_effect, kept, refuse_unless
from partita.mindspore.ops import _functional
from partita.nn._batch_norm import _BatchNorm
from partita.nn._cell import members

_mean, _stage, _set = pt.Tensor.mean, nn.Cell._cell_stage, nn.Cell.__setattr__
_shard, _transpose = ops.Primitive.shard, pt.Tensor.transpose


def _check_manual_split(parts: Any) -> None:
    """It gives each rank's rows of a table, perhaps with the index that stands for the first."""
    if all(isinstance(part, tuple) for part in parts):
        rows, offsets = zip(*parts, strict=True)
        refuse_unless("manual_split", offsets=(offsets, (0, *accumulate(rows[:-1]))))
    has_no_effect("manual_split")


class _OfTensors:
    def mean(
        self: Any, axis: Any = None, keep_dims: bool = False, *, keepdims: bool = False
    ) -> Any:
        return _mean(self, axis, keepdims=keep_dims or keepdims)

    def flatten(self: Any, *dims: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
        first, last = list(dims) + [start_dim, end_dim][len(dims) :]
        first, end = first % max(self.ndim, 1), last % max(self.ndim, 1) + 1
        return self.reshape(
            *self.shape[:first], math.prod(self.shape[first:end]), *self.shape[end:]
        )

    def transpose(self: Any, *axes: Any) -> Any:
        swaps = len(axes) == 2 < self.ndim
        return self.swapaxes(*axes) if swaps else _transpose(self, *axes)

    def view(self: Any, *shape: Any) -> Any:
        return self.reshape(*shape)

    def swapaxes(self: Any, axis0: int, axis1: int) -> Any:
        order = list(range(self.ndim))
        order[axis0], order[axis1] = order[axis1], order[axis0]
        return self.transpose(order)

    def expand_dims(self: Any, axis: int) -> Any:
        return ops.expand_dims(self, axis)

    def init_data(self: Any) -> Any:
        return self

    def permute(self: Any, *axis: Any) -> Any:
        return _transpose(self, *axis)

    def var(self: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
        centre = self.mean(axis, keepdims=True)
        squares = ops.square(self - centre).sum(axis, keepdims=keepdims)
        return squares / (self.size // centre.size - ddof)

    def std(self: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
        return ops.sqrt(self.var(axis, ddof, keepdims))

    def float(self: Any) -> Any:
        return self.astype(pt.float32)

    def gather(self: Any, input_indices: Any, axis: int) -> Any:
        return ops.gather(self, input_indices, axis)

    clamp, masked_fill = _functional.clamp, _functional.masked_fill
    unsqueeze, clip, to, copy = expand_dims, clamp, ops.cast, ops.identity
    abs, exp, log, sqrt, square, tanh = ops.abs, ops.exp, ops.log, ops.sqrt, ops.square, ops.tanh
    broadcast_to, matmul, pow, split, tile = (
        ops.broadcast_to,
        ops.matmul,
        ops.pow,
        ops.split,
        ops.tile,
    )


class _OfParameters:
    @property
    def data(self: Any) -> Any:
        return self

    def value(self: Any) -> pt.Tensor:
        return ops.identity(self)


class _OfCells:
    pipeline_segment = 0

    def _cell_stage(self: Any) -> int:
        """Where MindSpore deals segments out to the stages in turn, they follow each other here."""
        segments, stages = (
            kept.get("pipeline_segments", 1),
            pt.get_auto_parallel_context("pipeline_stages"),
        )
        if segments == 1:
            return _stage(self)
        return int((self.pipeline_segment * stages + _stage(self)) // segments)

    def __setattr__(self: Any, name: str, value: Any) -> None:
        """In a graph, `self.count += 1` assigns to the Parameter."""
        old = vars(self).get(name)
        if ACTIVE.get() and isinstance(old, pt.Parameter) and type(value) is pt.Tensor:
            ops.assign(old, value)
        else:
            _set(self, name, value)

    def add_flags(self: Any, **flags: Any) -> Any:
        for name, value in flags.items():
            dtype = {"fp16": pt.float16, "bf16": pt.bfloat16, "fp32": pt.float32}.get(name)
            if dtype is not None and value:
                self.to_float(dtype)
            setattr(self, name, value)
        return self

    def add_flags_recursive(self: Any, **flags: Any) -> Any:
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def set_inputs(self: Any, *inputs: Any, **kwargs: Any) -> None:
        """Any shapes may come: each gets its plan at its first call."""
        vars(self)["_cell_inputs"] = inputs

    def get_inputs(self: Any) -> Any:
        return vars(self).get("_cell_inputs")

    def set_data_parallel(self: Any) -> None:
        """Takes the pins off its operators, which semi_auto_parallel then cuts by the batch."""
        for _, member in members(self, "", set()):
            if isinstance(member, ops.Primitive):
                member.shard(None)

    def cells(self: Any) -> Iterator[nn.Cell]:
        return (x for x in vars(self).values() if isinstance(x, nn.Cell))

    def apply(self: Any, fn: Any) -> Any:
        for cell in self.cells():
            cell.apply(fn)
        fn(self)
        return self

    def update_parameters_name(self: Any, prefix: str = "", recurse: bool = True) -> None:
        for path, weight in self.parameters_and_names():
            if recurse or "." not in path:
                weight.name = prefix + path

    def parameters_dict(self: Any, recurse: bool = True) -> OrderedDict[str, pt.Parameter]:
        return OrderedDict(
            (x.name, x) for path, x in self.parameters_and_names() if recurse or "." not in path
        )

    def init_parameters_data(self: Any, auto_parallel_mode: bool = False) -> dict[Any, Any]:
        """Each rank makes its shards when a plan needs them."""
        return {x: x for x in self.get_parameters()}


class _OfBatchNorms:
    bn_train = bn_infer = property(lambda self: self.batch_norm)


class _OfOperators:
    def shard(self: Any, in_strategy: Any = None, out_strategy: Any = None, **old: Any) -> Any:
        """Version 1 calls the first argument `strategy`."""
        return _shard(self, old.pop("strategy", in_strategy), out_strategy, **old)

    def add_prim_attr(self: Any, name: str, value: Any) -> Any:
        if name == "manual_split":
            _check_manual_split(value)
        if name in ("in_strategy", "strategy"):
            return self.shard(value)
        if hasattr(type(self), name):  # One of its settings.
            self._settings = {**self._settings, name: value}
            self._revision.advance()
        else:
            setattr(self, name, value)
        return self

    def set_device(self: Any, device_target: str) -> Any:
        if device_target != "CPU":
            has_no_effect("an operator's set_device")
        return self

    def recompute(self: Any, mode: bool = True) -> Any:
        has_no_effect("an operator's recompute, unlike a Cell's,")
        return self


def add_all() -> None:
    owners = {
        _OfTensors: pt.Tensor,
        _OfParameters: pt.Parameter,
        _OfCells: nn.Cell,
        _OfBatchNorms: _BatchNorm,
        _OfOperators: ops.Primitive,
    }
    for additions, owner in owners.items():
        for name, member in vars(additions).items():
            if callable(member) or not name.startswith("__"):
                setattr(owner, name, member)
