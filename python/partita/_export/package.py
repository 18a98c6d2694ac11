"""The package `onnx`. It is optional and slow to import, so that waits for its first use."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["onnx"]


class _OnFirstUse:
    def __getattr__(self, name: str) -> object:
        return getattr(importlib.import_module("onnx"), name)


if TYPE_CHECKING:
    import onnx
else:
    onnx = _OnFirstUse()
