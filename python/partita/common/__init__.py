"""Initializers, and module paths that programs for MindSpore import from."""

from partita._tensor import Parameter, Tensor
from partita.common import api, dtype, initializer
from partita.common.initializer import set_seed

__all__ = ["Parameter", "Tensor", "api", "dtype", "initializer", "set_seed"]
