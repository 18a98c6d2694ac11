"""Writes a network as an ONNX model. Only `export` may be used without the package `onnx`."""

from partita._export.export import export

__all__ = ["export"]
