"""Reads settings out of a model's files, which may hold anything."""

import json
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from partita import _core

_Value = TypeVar("_Value")


class Fields:
    """Each method returns the default for a key that is missing or null. Without a default, and for
    a value of another kind, it raises a ValueError that names the file and the key."""

    def __init__(self, origin: object, get: Callable[[str], Any]) -> None:
        self.origin, self.get = origin, get

    @staticmethod
    def of_json(path: Path, optional: bool = False) -> "Fields":
        if optional and not _core.path_exists(str(path)):
            return Fields(path, lambda key: None)
        text = _core.read_file(str(path))
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not JSON: {error}") from None
        if not isinstance(fields, dict):
            raise ValueError(f"{path} is not a JSON object")
        return Fields(path, fields.get)

    def whole(self, key: str, default: int | None = None, least: int = 1) -> int:
        kind = f"a whole number from {least} on"
        return self._read(key, default, kind, lambda x: type(x) is int and least <= x < 2**31)

    def number(self, key: str, default: float | None = None) -> float:
        def fits(x: Any) -> bool:
            return type(x) in (int, float) and 0 <= x < math.inf

        return self._read(key, default, "a number from 0 on", fits)

    def flag(self, key: str, default: bool) -> bool:
        return bool(self._read(key, default, "true or false", lambda x: x in (0, 1)))

    def text(self, key: str, default: str | None = None) -> str:
        return self._read(key, default, "a text", lambda x: isinstance(x, str))

    def items(
        self, key: str, kind: type[_Value], default: list[_Value] | None = None
    ) -> list[_Value]:
        def fits(x: Any) -> bool:
            return isinstance(x, list) and all(isinstance(item, kind) for item in x)

        return self._read(key, default, f"a list of {kind.__name__}", fits)

    def mapping(self, key: str) -> dict[str, Any]:
        return self._read(key, {}, "an object", lambda x: isinstance(x, dict))

    def _read(
        self, key: str, default: _Value | None, kind: str, fits: Callable[[Any], bool]
    ) -> _Value:
        value: _Value | None = self.get(key)
        if value is None:
            if default is None:
                raise ValueError(f"{self.origin} has no {key}")
            return default
        if not fits(value):
            raise ValueError(f"{self.origin}: its {key} is {value!r:.60}, and not {kind}")
        return value

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        """One of the texts `choices`."""
        value = self.text(key, default)
        if value not in choices:
            raise ValueError(
                f"{self.origin}: its {key} is {value!r:.60}; Partita has {', '.join(choices)}"
            )
        return value
