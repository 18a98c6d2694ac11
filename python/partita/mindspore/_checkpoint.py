"""MindSpore's .ckpt files: Protobuf messages, one after another, each with a name and a piece of a
tensor. Every process reads the whole file."""

import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import partita as pt
from partita import _checkpoint
from partita._context import settings
from partita._export.writer import replacing
from partita._types import DTYPES, Array
from partita.mindspore._settings import refuse_unless

__all__ = ["load_checkpoint", "load_param_into_net", "save_checkpoint"]

_NUMBER, _BYTES = 0, 2  # Protobuf's wire types.
_CHECKSUM_BYTES = len(b"crc_num") + 10
_PIECE_BYTES = 1 << 29


def _number_at(data: memoryview, at: int) -> tuple[int, int]:
    """A varint, and where it ends."""
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (data[at] & 127) << shift, at + 1
        if data[at - 1] < 128:
            return value, at
    raise ValueError("a number has no end")


def _fields(data: memoryview) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(data):
        key, at = _number_at(data, at)
        value, at = _number_at(data, at)
        if key & 7 == _NUMBER:
            yield key >> 3, value
        elif key & 7 == _BYTES and at + value <= len(data):
            yield key >> 3, data[at : (at := at + value)]
        else:
            raise ValueError("it is cut off or encrypted")


def _read(path: Path) -> dict[str, Array | str]:
    data = memoryview(path.read_bytes())
    if bytes(data[-_CHECKSUM_BYTES:][:7]) == b"crc_num":
        data, stored = data[:-_CHECKSUM_BYTES], int.from_bytes(data[-10:])
        if zlib.crc32(data) != stored:
            raise ValueError("its checksum is wrong")
    found: dict[str, tuple[str, list[int], list[memoryview]]] = {}
    for _, entry in _fields(data):
        value = dict(_fields(entry))
        tensor = list(_fields(value[2]))
        kind, shape = (
            bytes(dict(tensor)[2]).decode(),
            [size for field, size in tensor if field == 1],
        )
        found.setdefault(bytes(value[1]).decode(), (kind, shape, []))[2].append(dict(tensor)[3])
    values: dict[str, Array | str] = {}
    for name, (kind, shape, pieces) in found.items():
        content = b"".join(pieces)
        if kind == "str":
            values[name] = content.decode("utf-32-le")
        else:
            scalar = shape == [0] and bool(content)
            values[name] = np.frombuffer(content, DTYPES[kind.lower()]).reshape(
                () if scalar else shape
            )
    return values


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | _BYTES) + _varint(len(content)) + content


def _entries(name: str, array: Array) -> Iterator[bytes]:
    kind = array.dtype.name.capitalize().replace("Uint", "UInt").replace("Bfloat", "BFloat")
    outline = b"".join(_varint(1 << 3) + _varint(size) for size in array.shape) + _field(
        2, kind.encode()
    )
    content = array.tobytes()
    for first in range(0, max(len(content), 1), _PIECE_BYTES):
        tensor = outline + _field(3, content[first : first + _PIECE_BYTES])
        yield _field(1, _field(1, name.encode()) + _field(2, tensor))


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: Any,
    integrated_save: bool = True,
    async_save: bool = False,
    append_dict: Any = None,
    enc_key: Any = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
) -> None:
    """Collective in a sharded mode, where rank 0 writes whole tensors."""
    refuse_unless("save_checkpoint", enc_key=(enc_key, None), crc_check=(crc_check, False))
    path = Path(os.fspath(ckpt_file_name).removesuffix(f".{format}") + f".{format}")
    if format == "safetensors":
        pt.save_checkpoint(save_obj, path, append_dict=append_dict, choice_func=choice_func)
        return
    refuse_unless("save_checkpoint", format=(format, "ckpt"))
    named = _checkpoint._by_name([save_obj, append_dict or {}])
    named.pop(_checkpoint._RANDOM_STATE, None)
    arrays = {
        n: _checkpoint._tensor(n, x).asnumpy()
        for n, x in named.items()
        if not choice_func or choice_func(n)
    }
    in_job = settings.current.uses_job
    if not in_job or pt.communication.get_rank() == 0:
        with replacing(path) as file:
            for name, array in arrays.items():
                file.writelines(_entries(name, array))
    if in_job:
        pt.communication.barrier()


def load_checkpoint(
    ckpt_file_name: Any,
    net: Any = None,
    strict_load: bool = False,
    filter_prefix: Any = None,
    dec_key: Any = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: Any = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
) -> dict[str, Any]:
    refuse_unless(
        "load_checkpoint",
        dec_key=(dec_key, None),
        specify_prefix=(specify_prefix, None),
        remove_redundancy=(remove_redundancy, False),
    )
    path = Path(ckpt_file_name)
    if path.suffix != ".ckpt" or path.is_dir():
        return pt.load_checkpoint(path, net, strict_load, filter_prefix, choice_func=choice_func)
    try:
        values = _read(path)
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} is not a whole checkpoint of MindSpore's tensors: {error}"
        ) from None
    left_out = (filter_prefix,) if isinstance(filter_prefix, str) else tuple(filter_prefix or ())
    loaded = {
        name: value if isinstance(value, str) else pt.Parameter(value, name)
        for name, value in values.items()
        if not name.startswith(left_out) and (choice_func is None or choice_func(name))
    }
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def load_param_into_net(
    net: Any,
    parameter_dict: dict[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> tuple[list[str], list[str]]:
    refuse_unless("load_param_into_net", remove_redundancy=(remove_redundancy, False))
    tensors = {name: x for name, x in parameter_dict.items() if not isinstance(x, str)}
    return pt.load_param_into_net(net, tensors, strict_load)
