"""Weights that a folder does not hold as the products read them: those that are to be quantised,
and experts, which are stacked. They are converted once, into a file in the user's cache, of which
each rank then reads its part."""

import fcntl
import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from partita import _core
from partita._types import DTYPES, Array
from partita.llm._files.description import Weight
from partita.llm._root import on_root

# The bytes in a block of each format that the `gguf` package can write.
_BLOCK_BYTES = {"Q8_0": 34, "Q5_1": 24, "Q5_0": 22, "Q4_1": 20, "Q4_0": 18}
_BLOCK = 32
_CODES = {"uint8": "U8", "float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64"}
_ROWS_AT_ONCE = 1024


class _Conversion(NamedTuple):
    parts: list[_core.Stored]
    format: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize

    def pieces(self) -> Iterator[Array]:
        import gguf

        for part in self.parts:
            for first in range(0, part.type.shape[0], _ROWS_AT_ONCE):
                rows = part.rows(first, _ROWS_AT_ONCE)
                if self.format:
                    rows = gguf.quantize(
                        rows.astype(np.float32), gguf.GGMLQuantizationType[self.format]
                    )
                yield rows


def _conversion(name: str, parts: list[_core.Stored], quantize: str | None) -> _Conversion | None:
    shape, dtype = parts[0].type.shape, parts[0].type.dtype
    if len(shape) != 2:
        return None
    experts = (len(parts),) if "_exps." in name else ()
    # A router is small, and a small error in it changes which experts are chosen.
    if not quantize or shape[1] % _BLOCK or "ffn_gate_inp" in name:
        return _Conversion(parts, "", dtype, (*experts, *shape)) if experts else None
    # The layer that gives the logits suffers most from rounding.
    format = "Q8_0" if name in ("token_embd.weight", "output.weight") else quantize
    blocks = (*experts, shape[0], shape[1] // _BLOCK, _BLOCK_BYTES[format])
    return _Conversion(parts, format, "uint8", blocks)


def _write(path: Path, conversions: dict[str, _Conversion]) -> None:
    """As safetensors, a piece at a time: its own library wants all tensors in memory."""
    ends = list(itertools.accumulate(each.nbytes for each in conversions.values()))
    entries = {
        name: {
            "dtype": _CODES[each.dtype],
            "shape": each.shape,
            "data_offsets": [end - each.nbytes, end],
        }
        for (name, each), end in zip(conversions.items(), ends, strict=True)
    }
    header = json.dumps(entries).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    # If this is cut off, the next attempt takes over its file. Jobs that start together take turns.
    unfinished = path.with_suffix(".unfinished")
    with unfinished.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if path.exists():
            return
        file.truncate(0)
        file.write(len(header).to_bytes(8, "little") + header)
        with tqdm(desc="converting", total=ends[-1], unit="B", unit_scale=True, leave=False) as bar:
            for each in conversions.values():
                for piece in each.pieces():
                    bar.update(file.write(piece.tobytes()))
        file.flush()
        unfinished.replace(path)


def _cached(conversions: dict[str, _Conversion]) -> Path:
    files = sorted({part.path for each in conversions.values() for part in each.parts})
    key = [*map(_core.file_stamp, files), *((name, x.format) for name, x in conversions.items())]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    path = (
        home / "partita/weights" / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.safetensors"
    )
    if not path.exists():
        _write(path, conversions)
    return path


def converted(weights: dict[str, list[_core.Stored]], quantize: str | None) -> dict[str, Weight]:
    """Collective."""
    if quantize is not None and (quantize := quantize.upper()) not in _BLOCK_BYTES:
        raise ValueError(
            f"Partita quantises to {', '.join(_BLOCK_BYTES)}, and not to {quantize!r}; "
            "llama-quantize makes GGUF files of other types"
        )
    ready = {name: Weight(parts[0]) for name, parts in weights.items()}
    conversions = {
        name: each
        for name, parts in weights.items()
        if (each := _conversion(name, parts, quantize))
    }
    if conversions:
        stored = _core.list_safetensors(str(on_root(lambda: _cached(conversions))))
        ready |= {name: Weight(stored[name], each.format) for name, each in conversions.items()}
    return ready
