"""Partita runs one tensor program on many CPU processes."""

from partita import common, communication, context, dtype, nn, ops, train
from partita._checkpoint import load_checkpoint, load_param_into_net, save_checkpoint
from partita._core import VERSION, StrategyError
from partita._export import export
from partita._files import load, save
from partita._layout import Layout
from partita._plan import Plan
from partita._profile import profile
from partita._tensor import Parameter, Tensor
from partita.common.initializer import set_seed
from partita.context import (
    GRAPH_MODE,
    PYNATIVE_MODE,
    ParallelMode,
    get_auto_parallel_context,
    get_context,
    reset_auto_parallel_context,
    set_auto_parallel_context,
    set_context,
)
from partita.dtype import (
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from partita.nn._function import jit, shard
from partita.nn._gradient import grad, value_and_grad
from partita.nn._jacobians import jacfwd, jacrev, jvp, vjp
from partita.nn._loops import cond, fori_loop, scan, while_loop
from partita.nn._onnx import load_onnx
from partita.nn._vmap import vmap
from partita.train import Model

__version__ = VERSION

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "Layout",
    "Model",
    "ParallelMode",
    "Parameter",
    "Plan",
    "StrategyError",
    "Tensor",
    "bfloat16",
    "bool_",
    "common",
    "communication",
    "complex64",
    "complex128",
    "cond",
    "context",
    "dtype",
    "export",
    "float16",
    "float32",
    "float64",
    "fori_loop",
    "get_auto_parallel_context",
    "get_context",
    "grad",
    "int8",
    "int16",
    "int32",
    "int64",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "load",
    "load_checkpoint",
    "load_onnx",
    "load_param_into_net",
    "nn",
    "ops",
    "profile",
    "reset_auto_parallel_context",
    "save",
    "save_checkpoint",
    "scan",
    "set_auto_parallel_context",
    "set_context",
    "set_seed",
    "shard",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]  # fmt: skip

StrategyError.__module__ = __name__
