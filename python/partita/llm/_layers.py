"""The words in which architectures are written. They add to the graph that is being traced, and
none of them says how anything is cut."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from partita import ops
from partita._tensor import Tensor
from partita._tracing.node import Node
from partita._tracing.trace import Attribute, Trace
from partita.llm._files.description import Description
from partita.ops._operator import apply


def _call(op: str, label: str, *operands: Tensor, **attributes: Attribute) -> Tensor:
    return apply(label, Node(op, operands, attributes, (None,) * len(operands), weak=False))


class Weights:
    """Those of a model's weights whose names have one prefix, as constants of a graph."""

    def __init__(
        self, model: Description, trace: Trace, used: dict[str, Tensor], prefix: str = ""
    ) -> None:
        self.model, self._trace, self._used, self._prefix = model, trace, used, prefix

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """The operators that are called meanwhile get the prefix in their names."""
        outer = self._trace.scope
        self._trace.scope = self._trace.name_in_scope(self._prefix.rstrip("."))
        yield
        self._trace.scope = outer

    def has(self, name: str) -> bool:
        return self._prefix + name in self.model.weights

    def _get(self, name: str) -> tuple[Tensor, str]:
        """The tensor, and the format of its blocks."""
        name = self._prefix + name
        if name not in self.model.weights:
            raise ValueError(f"it lacks the weight {name}")
        stored, format = self.model.weights[name]
        if name not in self._used:
            value = self._trace.draft.add_stored(name, stored)
            self._used[name] = Tensor._of(self._trace.symbol(value))
        return self._used[name], format

    def _floats(self, name: str, rows: Tensor | None = None) -> Tensor:
        weight, format = self._get(name)
        if rows is not None:
            weight = ops.gather(weight, rows)
        if format:
            return _call("DequantizeBlocks", "DequantizeBlocks", weight, format=format)
        return weight if weight.dtype == np.float32 else weight.astype(np.float32)

    def embed(self, name: str, tokens: Tensor) -> Tensor:
        return self._floats(f"{name}.weight", tokens)

    def norm(self, name: str, x: Tensor) -> Tensor:
        gain = self._floats(f"{name}.weight")
        return _call("RMSNormalization", name, x, gain, epsilon=float(self.model.epsilon))

    def linear(self, name: str, x: Tensor) -> Tensor:
        """With a bias if the file has one."""
        weight, format = self._get(f"{name}.weight")
        if format:
            y = _call("BlockMatMul", name, x, weight, format=format)
        else:
            y = _call("MatMul", name, x, self._floats(f"{name}.weight").T)
        return y + self._floats(f"{name}.bias") if self.has(f"{name}.bias") else y

    def experts(self, name: str, x: Tensor, chosen: Tensor) -> Tensor:
        """From x [tokens, 1 or choices, depth] to [tokens, choices, columns]."""
        weight, format = self._get(f"{name}.weight")
        return _call(
            "ExpertMatMul", name, x, weight, chosen, **({"format": format} if format else {})
        )


class Places:
    """Where a step's tokens stand, in their texts and in the cache. All layers share this.

    A cache is [stripes, heads, cells, size], and a text's tokens go to the stripes in turn. In each
    stripe, the text's cells begin at its `starts`. A token at position -1 only fills up the step.
    `wanted` picks the tokens whose logits are wanted. If it is as long as the step, all are.
    """

    def __init__(
        self, model: Description, stripes: int, positions: Tensor, starts: Tensor, wanted: Tensor
    ) -> None:
        self.wanted = wanted
        rotary = model.rotary
        column = positions.astype(np.float32).reshape(1, -1, 1)
        angles = apply(
            "angles", Node("Mul", [column, rotary.frequencies()], {}, (None, None), False)
        )
        self.cos, self.sin = ops.cos(angles) * rotary.gain, ops.sin(angles) * rotary.gain
        self.in_cache = starts * stripes + positions
        rounding_up = ops.arange(stripes - 1, -1, -1).reshape(-1, 1)

        def cells_before(position: Tensor) -> Tensor:
            return starts + (position + rounding_up) // stripes

        oldest = ops.maximum(positions + 1 - model.window, 0) if model.window else positions * 0
        self.first_seen, self.after_seen = cells_before(oldest), cells_before(positions + 1)


class Layer(Weights):
    """One layer's weights, and its caches of keys and values, which `attend` replaces."""

    def __init__(self, of: Weights, number: int, places: Places, caches: list[Tensor]) -> None:
        super().__init__(of.model, of._trace, of._used, f"blk.{number}.")
        self._places, self.caches, self._is_last = places, caches, number == of.model.layers - 1

    def heads(self, name: str, x: Tensor) -> Tensor:
        """A linear layer whose result is [1, heads, tokens, size]."""
        y = self.linear(name, x).reshape(1, len(x), -1, self.model.head_size)
        return y.transpose(0, 2, 1, 3)

    def still_wanted(self, x: Tensor) -> Tensor:
        """Once the last layer has filled its caches, only the tokens whose logits are wanted go
        on."""
        rows = self._places.wanted
        if not self._is_last or len(rows) == len(x):
            return x
        # A Gather could fail, and no cache is written in place before a step that may fail.
        is_wanted = rows.reshape(-1, 1, 1) == ops.arange(0, len(x)).reshape(1, -1, 1)
        return ops.select(is_wanted, ops.expand_dims(x, 0), 0.0).sum(1)

    def rotate(self, x: Tensor) -> Tensor:
        interleaved = int(self.model.rotary.interleaved)
        return _call(
            "Rotate", "rotate", x, self._places.cos, self._places.sin, interleaved=interleaved
        )

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Each token attends to its own text up to itself. The result is [tokens, heads * size]."""
        places, stripes, tokens = self._places, len(self.caches[0]), query.shape[2]
        self.caches = [
            _call("StoreInCache", name, cache, rows, places.in_cache, in_order=1)
            for name, cache, rows in zip(("keys", "values"), self.caches, (key, value), strict=True)
        ]
        if stripes > 1:
            query = ops.broadcast_to(query, (stripes, *query.shape[1:]))
        operands = query, *self.caches, places.first_seen, places.after_seen
        scale = 1 / math.sqrt(self.model.head_size)
        y = _call("FilledAttention", "attention", *operands, scale=scale, log_sums=int(stripes > 1))
        y = _call("MergeAttention", "merge", y) if stripes > 1 else y.transpose(0, 2, 1, 3)
        return y.reshape(tokens, -1)
