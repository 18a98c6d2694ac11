"""Partita beside ONNX Runtime, JAX and PyTorch, on the same cores."""
