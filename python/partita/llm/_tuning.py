"""Fine-tuning with LoRA. The architectures are those that generate, over whole texts at once."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from partita import ops
from partita._tensor import Tensor
from partita._tracing.trace import ACTIVE
from partita.llm._architectures import logits_of
from partita.llm._files import tuned
from partita.llm._files.folder import module_in_folder
from partita.llm._layers import Layer, Weights
from partita.llm._model import describe
from partita.nn import Cell
from partita.nn._lora import Adapter

_IGNORED = -100


class _Frozen(Weights):
    """Weights that are widened for each product, forward and backward, and their adapters."""

    adapters: dict[str, Adapter]

    def linear(self, name: str, x: Tensor) -> Tensor:
        y = ops.matmul(x, self._floats(f"{name}.weight"), transpose_b=True)
        if self.has(f"{name}.bias"):
            y = y + self._floats(f"{name}.bias")
        adapter = self.adapters.get(self._prefix + name)
        return y + (x @ adapter.down * adapter.scale) @ adapter.up if adapter else y


class _WholeTexts(_Frozen, Layer):
    """A layer without a cache. The rows of its vectors are the tokens of one text after another."""

    def __init__(
        self, of: _Frozen, number: int, shape: Sequence[int], turns: Sequence[Tensor]
    ) -> None:
        Weights.__init__(self, of.model, of._trace, of._used, f"blk.{number}.")
        self.adapters, self._shape, self._turns = of.adapters, shape, turns

    def heads(self, name: str, x: Tensor) -> Tensor:
        y = self.linear(name, x).reshape(*self._shape, -1, self.model.head_size)
        return y.transpose(0, 2, 1, 3)

    def still_wanted(self, x: Tensor) -> Tensor:
        return x

    def rotate(self, x: Tensor) -> Tensor:
        rotary = self.model.rotary
        cos, sin = self._turns
        return ops.rotary_embedding(x, cos, sin, None, rotary.interleaved, None, rotary.size)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        texts, length = self._shape
        near = None
        if 0 < self.model.window < length:
            near = ops.arange(length)[:, None] - ops.arange(length) < self.model.window
        y = ops.attention(query, key, value, near, is_causal=True)
        return y.transpose(0, 2, 1, 3).reshape(texts * length, -1)


class LoRA(Cell):
    """A language model to be trained. Its weights are frozen, and stay as narrow as they are
    stored. Each product that `targets` names, as Hugging Face does, gets an adapter of this `rank`.

    `model` and `quantize` are as for `load`. Called with tokens [texts, length], it returns the
    mean loss of predicting each from those before it. `labels` of the same shape stand in for the
    tokens that are to be predicted, and those that are -100 do not count.
    """

    _cell_is_one_graph = True

    def __init__(
        self,
        model: str | os.PathLike[str],
        rank: int = 8,
        alpha: float = 16,
        targets: str | Sequence[str] = ("q_proj", "v_proj"),
        quantize: str | None = None,
    ) -> None:
        super().__init__(auto_prefix=False)
        self._model, self._name = describe(model, quantize), os.fspath(model)
        if self._model.chosen_experts:
            raise ValueError(f"{self._model.path} is a mixture of experts, which cannot be tuned")
        sizes = {
            name.removesuffix(".weight"): weight.sizes()
            for name, weight in sorted(self._model.weights.items())
            if name.startswith("blk.") and len(weight.stored.type.shape) > 1
        }
        kinds = {name: module_in_folder(name).rpartition(".")[2] for name in sizes}
        wanted = {targets} if isinstance(targets, str) else set(targets)
        wanted = set(kinds.values()) if wanted == {"all-linear"} else wanted
        if not wanted or not wanted <= set(kinds.values()):
            raise ValueError(
                f'targets are "all-linear", or some of {sorted(set(kinds.values()))}, '
                f"not {targets!r}"
            )
        self._settings = {"r": rank, "lora_alpha": alpha, "target_modules": sorted(wanted)}
        self.adapters = {
            name: Adapter(name, inputs, outputs, rank, alpha)
            for name, (outputs, inputs) in sizes.items()
            if kinds[name] in wanted
        }
        self.factors = [x for each in self.adapters.values() for x in (each.down, each.up)]

    def construct(
        self, tokens: Tensor, labels: Tensor | None = None, logits: bool = False
    ) -> Tensor:
        trace = ACTIVE.get()
        if trace is None:
            result: Tensor = self(tokens, labels, logits)
            return result
        labels = tokens if labels is None else labels
        if tokens.ndim != 2 or labels.shape != tokens.shape or tokens.dtype.kind not in "iu":
            raise ValueError(
                f"tokens and labels are integers [texts, length], unlike {tokens!r} and {labels!r}"
            )
        (texts, length), model = tokens.shape, self._model
        if length > model.trained_context:
            raise ValueError(f"{model.path} reads {model.trained_context} tokens, not {length}")
        angles = np.outer(np.arange(length, dtype=np.float32), model.rotary.frequencies())
        turns = [
            ops.broadcast_to(turn(angles) * np.float32(model.rotary.gain), (texts, *angles.shape))
            for turn in (np.cos, np.sin)
        ]
        weights = _Frozen(model, trace, {})
        weights.adapters = self.adapters
        layers: list[Layer] = [
            _WholeTexts(weights, i, tokens.shape, turns) for i in range(model.layers)
        ]
        scores = logits_of(weights, layers, tokens.flatten())
        if logits:
            return scores.reshape(texts, length, -1)
        following = ops.pad(labels[:, 1:].astype(np.int64), (0, 1), value=_IGNORED)
        return ops.cross_entropy(scores, following.flatten(), ignore_index=_IGNORED)

    def logits(self, tokens: Tensor) -> Tensor:
        """For each token, those of the next: [texts, length, vocabulary]."""
        result: Tensor = self(tokens, logits=True)
        return result

    def save_adapter(self, folder: str | os.PathLike[str]) -> None:
        """Writes the adapters as the package `peft` reads them. Collective."""
        settings = self._settings | {"base_model_name_or_path": self._name}
        tuned.save_adapter(self._model, self.adapters, settings, Path(folder))

    def save_merged(self, folder: str | os.PathLike[str]) -> None:
        """Writes a new Hugging Face folder, whose weights have the adapters added and their old
        dtypes. The model must have come from a folder or from the hub. Collective."""
        tuned.save_merged(self._model, self.adapters, Path(folder))
