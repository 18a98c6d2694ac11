"""Writes a network as an ONNX model."""

from partita._export.export import export

__all__ = ["export"]
