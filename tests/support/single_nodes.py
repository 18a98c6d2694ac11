"""Models of a few nodes, run by Partita and by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import partita as pt
from networks import on_ranks
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def integers(dtype, low, high, *shape):
    return RNG.integers(low, high, shape, endpoint=True).astype(dtype)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" stands for one that is left out."""
    domain, _, name = op.rpartition(".")
    names = [[word.strip("-") for word in text.split()] for text in (inputs, outputs)]
    return helper.make_node(name, *names, domain=domain, **attributes)


def save(path, nodes, inputs, weights):
    """The outputs are those of the last node."""
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in inputs.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name]
    tensors = [numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()]
    opsets = [helper.make_opsetid(*each) for each in (("", 21), (MICROSOFT, 1), ("partita", 1))]
    graph = helper.make_graph(nodes, "test", declared, outputs, tensors)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def by_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def by_partita(path, inputs):
    """Yields the outputs on one rank, and with the first input cut in 3 along each dimension."""
    first, *others = inputs.values()
    for dim in [None, *range(first.ndim)]:
        on_ranks(1 if dim is None else 3, "auto_parallel", search_mode="sharding_propagation")
        cut = tuple(3 if d == dim else 1 for d in range(first.ndim))
        results = pt.shard(pt.load_onnx(path), (cut, *[None] * len(others)))(*inputs.values())
        yield [y.asnumpy() for y in (results if isinstance(results, tuple) else [results])]


def expect_as_runtime(path, nodes, inputs, weights, tolerance=1e-5):
    """Floats within a share of the largest value, and integers within one step."""
    save(path, nodes, inputs, weights)
    expected = by_runtime(path, inputs)
    for results in by_partita(path, inputs):
        for ours, theirs in zip(results, expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            slack = (
                tolerance * abs(theirs).max() if theirs.dtype.kind == "f" else ours.itemsize == 1
            )
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), 0, float(slack))


def kernels(path, inputs):
    """The kinds of operators in the plan for one rank, and the forms of its packed weights."""
    on_ranks(1, "auto_parallel")
    plan = pt.load_onnx(path).compile(**inputs).to_dict()
    return {op["type"] for op in plan["ops"]} | {tensor["packing"] for tensor in plan["tensors"]}
