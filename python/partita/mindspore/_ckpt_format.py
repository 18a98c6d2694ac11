"""MindSpore's .ckpt format: a Protobuf list of entries, each a name and a piece of a tensor."""

import functools
import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message, message_factory, proto, text_format

from partita._types import DTYPES, Array

_SCHEMA = """
name: "partita_ckpt.proto"
message_type {
  name: "Piece"
  field { name: "shape" number: 1 type: TYPE_INT64 label: LABEL_REPEATED }
  field { name: "kind" number: 2 type: TYPE_STRING }
  field { name: "content" number: 3 type: TYPE_BYTES }
}
message_type {
  name: "Entry"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "piece" number: 2 type: TYPE_MESSAGE type_name: "Piece" }
}
"""
# The key of the list's one field. Entries are coded one by one, since a message holds only 2 GiB.
_BEFORE_ENTRY = b"\x0a"
_BEFORE_CHECKSUM = b"crc_num"
_CHECKSUM_BYTES = 10
_PIECE_BYTES = 1 << 29


@functools.cache
def _entry_class() -> Any:
    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Entry"]


def _entries(data: bytes) -> Iterator[Any]:
    stream = BytesIO(data)
    while (key := stream.read(1)) == _BEFORE_ENTRY:
        entry = proto.parse_length_prefixed(_entry_class(), stream)
        if entry is None or not entry.HasField("piece"):
            raise ValueError("an entry has no tensor")
        yield entry
    end, rest = stream.tell() - len(key), key + stream.read()
    if rest and not rest.startswith(_BEFORE_CHECKSUM):
        raise ValueError("it is encrypted, or in another format")
    if rest and zlib.crc32(memoryview(data)[:end]) != int.from_bytes(rest[-_CHECKSUM_BYTES:]):
        raise ValueError("its checksum is wrong")


def _value(pieces: list[Any]) -> Array | str:
    kind, shape = pieces[0].kind, tuple(pieces[0].shape)
    content = b"".join(piece.content for piece in pieces)
    if kind == "str":
        return content.decode("utf-32-le")
    is_scalar = shape == (0,) and bool(content)
    return np.frombuffer(content, DTYPES[kind.lower()]).reshape(() if is_scalar else shape)


def read(path: Path) -> dict[str, Array | str]:
    pieces: dict[str, list[Any]] = {}
    try:
        for entry in _entries(path.read_bytes()):
            pieces.setdefault(entry.name, []).append(entry.piece)
        return {name: _value(own) for name, own in pieces.items()}
    except (ValueError, KeyError, message.DecodeError) as error:
        raise ValueError(
            f"{path} is not a whole checkpoint of MindSpore's tensors: {error}"
        ) from None


def write(path: Path, values: Iterable[tuple[str, Array | str]]) -> None:
    with path.open("wb") as file:
        for name, value in values:
            if isinstance(value, str):
                kind, shape, content = "str", (1,), value.encode("utf-32-le")
            else:
                kind = value.dtype.name.capitalize().replace("Ui", "UI").replace("Bf", "BF")
                shape, content = value.shape, value.tobytes()
            for first in range(0, max(len(content), 1), _PIECE_BYTES):
                entry = _entry_class()(name=name, piece={"shape": shape, "kind": kind})
                entry.piece.content = content[first : first + _PIECE_BYTES]
                file.write(_BEFORE_ENTRY)
                proto.serialize_length_prefixed(entry, file)
