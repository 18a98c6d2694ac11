"""Writes a tuned model in Hugging Face's formats."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from partita import _core
from partita._checkpoint import save_checkpoint
from partita._types import DTYPES, Array
from partita._writing import replacing
from partita.llm._files.description import Description
from partita.llm._files.folder import module_in_folder, weight_files
from partita.llm._root import on_root
from partita.nn._lora import Adapter

_ROWS_AT_ONCE = 1024
_BESIDE_WEIGHTS = ".json", ".txt", ".model", ".jinja"  # The settings and the tokenizer.


def _factors(model: Description, name: str, adapter: Adapter) -> tuple[Array, Array]:
    """A and B, such that the weight [outputs, inputs] changes by B @ A. Collective."""
    a, b = adapter.down.asnumpy().T, adapter.up.asnumpy().T
    if model.rotary.interleaved and name.endswith(("attn_q", "attn_k")):
        # GGUF has made neighbours of the rows that are rotated together.
        b = b.reshape(-1, model.head_size // 2, 2, b.shape[1]).swapaxes(1, 2).reshape(b.shape)
    return a, b


def save_adapter(
    model: Description,
    adapters: Mapping[str, Adapter],
    settings: Mapping[str, object],
    folder: Path,
) -> None:
    tensors = {
        f"base_model.model.{module_in_folder(name)}.lora_{letter}.weight": factor
        for name, adapter in adapters.items()
        for letter, factor in zip("AB", _factors(model, name, adapter), strict=True)
    }
    config = json.dumps({"peft_type": "LORA", "task_type": "CAUSAL_LM", **settings}, indent=2)
    on_root(lambda: folder.mkdir(parents=True, exist_ok=True))
    save_checkpoint(tensors, folder / "adapter_model.safetensors")
    on_root(lambda: (folder / "adapter_config.json").write_text(config + "\n"))


def _add_in_place(file: Path, changes: Mapping[str, tuple[Array, Array]]) -> None:
    with file.open("rb") as opened:
        header = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))
        start = opened.tell()
    for name, stored in _core.list_safetensors(str(file)).items():
        if (factors := changes.get(name.removeprefix("model."))) is None:
            continue
        (a, b), offset = factors, start + header[name]["data_offsets"][0]
        weight = np.memmap(file, DTYPES[stored.type.dtype], "r+", offset, stored.type.shape)
        for first in range(0, len(weight), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            weight[rows] = weight[rows].astype(np.float32) + b[rows] @ a
        weight.flush()


def save_merged(model: Description, adapters: Mapping[str, Adapter], folder: Path) -> None:
    if not _core.is_folder(str(model.path)):
        raise ValueError(f"{model.path} is no Hugging Face folder to merge with; use save_adapter")
    changes = {}
    for name, adapter in adapters.items():
        a, b = _factors(model, name, adapter)
        changes[f"{module_in_folder(name).removeprefix('model.')}.weight"] = a, b * adapter.scale

    def write() -> None:
        if folder.exists() and any(folder.iterdir()):
            raise ValueError(f"{folder} is not empty; name a new folder")
        with replacing(folder) as new:
            new.mkdir()
            for file in model.path.iterdir():
                if file.suffix in _BESIDE_WEIGHTS:
                    shutil.copyfile(file, new / file.name)
            for file in weight_files(model.path):
                _add_in_place(shutil.copyfile(file, new / file.name), changes)

    on_root(write)
