"""Exports a model of each family, with its published weights or small and random."""

import contextlib
import io
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

EXPORTERS = ("torchscript", "dynamo")
TOKENS = 32
_TRANSFORMER = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 6,
    "num_hidden_layers": 2,
    "initializer_range": 0.1,
}


@dataclass
class Family:
    published: str
    kind: str  # The class in transformers.
    small: dict[str, Any]


FAMILIES = {
    "bert": Family(
        "google-bert/bert-base-uncased", "BertModel", _TRANSFORMER | {"vocab_size": 211}
    ),
    "gpt2": Family(
        "openai-community/gpt2",
        "GPT2LMHeadModel",
        {"n_embd": 48, "n_head": 6, "n_layer": 2, "vocab_size": 211, "initializer_range": 0.1},
    ),
    "llama": Family(
        "HuggingFaceTB/SmolLM2-135M",
        "LlamaForCausalLM",
        _TRANSFORMER | {"num_key_value_heads": 2, "vocab_size": 211},
    ),
    "vit": Family(
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        _TRANSFORMER | {"image_size": 64},
    ),
    "resnet": Family(
        "microsoft/resnet-50",
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [16, 24, 40], "depths": [1, 2, 1], "image_size": 64},
    ),
}


def load(name: str, small: bool) -> Any:
    family = FAMILIES[name]
    kind = getattr(transformers, family.kind)
    transformers.logging.set_verbosity(logging.ERROR)
    torch.manual_seed(0)
    if small:
        return kind(kind.config_class(**family.small)).eval()
    return kind.from_pretrained(family.published, dtype=torch.float32).eval()


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names
        self.settings = {"use_cache": False} if model.can_generate() else {}

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.settings)[0]


def _inputs(config: Any) -> Arrays:
    rng = np.random.default_rng(0)
    if not hasattr(config, "vocab_size"):
        size = getattr(config, "image_size", 224)
        return {"pixel_values": rng.standard_normal((1, 3, size, size), np.float32)}
    return {
        "input_ids": rng.integers(0, config.vocab_size, (1, TOKENS)),
        "attention_mask": (np.arange(TOKENS) < TOKENS - 5).astype(np.int64)[None],
    }


def export(
    name: str, exporter: str, folder: Path, small: bool, inputs: Arrays | None = None
) -> tuple[Path, Arrays]:
    """The model's file, whose one output is "y", and inputs for it. They are kept in `folder`."""
    path, saved = folder / f"{name}-{exporter}.onnx", folder / f"{name}-{exporter}.npz"
    if not saved.exists():
        folder.mkdir(parents=True, exist_ok=True)
        model = load(name, small)
        inputs = inputs or _inputs(model.config)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            torch.onnx.export(
                _FirstOutput(model, list(inputs)).eval(),
                tuple(map(torch.from_numpy, inputs.values())),
                path,
                input_names=list(inputs),
                output_names=["y"],
                dynamo=exporter == "dynamo",
            )
        np.savez(saved, allow_pickle=False, **inputs)
    return path, dict(np.load(saved))
