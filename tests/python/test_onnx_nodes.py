"""ONNX's own node tests, through partita.onnx_backend."""

import re
import warnings

import numpy as np
import onnx
import partita as pt
import pytest
from networks import on_ranks
from onnx.backend.test.case.node import collect_testcases
from partita import _core, onnx_backend

# No two engines draw the same numbers, so only types and shapes are compared.
DRAWS = re.compile(r"bernoulli|random|training_dropout(?!.*zero_ratio)")


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def cut_along(dim, prepared):
    """Pins that dimension of each input, and lets the cut spread."""

    def run(inputs):
        arrays = list(map(np.asarray, inputs))
        cuts = [tuple(3 if d == dim % x.ndim else 1 for d in range(x.ndim)) for x in arrays]
        results = pt.shard(prepared.cell, tuple(cuts))(*arrays)
        return [y.asnumpy() for y in (results if isinstance(results, tuple) else [results])]

    return run


def compare(case, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if DRAWS.search(case.name):
        return
    if expected.dtype.kind not in "fV":
        np.testing.assert_array_equal(actual, expected)
        return
    # The expected 16-bit floats were rounded after every step, and Partita's only at the end.
    steps = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected.dtype.name, 0)
    wide = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(*wide, rtol=max(case.rtol, steps), atol=case.atol)


def is_refusal_by_name(error, model):
    """Of an operator or a type that Partita does not have."""
    message = str(error)
    if lacking := re.search(r"operators that Partita does not have: (.*);", message):
        names = {name.split()[0].split(".")[-1] for name in re.split(r", (?=[A-Z]|ai)", lacking[1])}
        return all(name in str(model) for name in names) and names.isdisjoint(_core.operators())
    return re.search(r"its type is \w+|is type number \d+|not declared as a tensor", message)


@pytest.mark.parametrize("cut", ["one rank", "automatic", "data parallel", 0, 1, -1])
def test_each_case_passes_or_is_refused_by_name(cases, cut):
    if cut in ("automatic", "data parallel"):
        on_ranks(3, "auto_parallel" if cut == "automatic" else "data_parallel")
    elif cut != "one rank":
        on_ranks(3, "auto_parallel", search_mode="sharding_propagation")
    passed, faults = 0, []
    for case in cases:
        try:
            prepared = onnx_backend.prepare(case.model)
            run = cut_along(cut, prepared) if isinstance(cut, int) else prepared.run
            for inputs, outputs in case.data_sets:
                for actual, expected in zip(run(list(map(array, inputs))), outputs, strict=True):
                    compare(case, actual, np.asarray(array(expected)))
            passed += 1
        except Exception as error:
            if not (isinstance(error, ValueError) and is_refusal_by_name(error, case.model)):
                faults.append(f"{case.name}: {' '.join(str(error).split())[:250]}")
    print(f"{cut}: {passed} of {len(cases)} pass")
    assert not faults, "\n".join(faults)
    assert passed >= 0.7 * len(cases)


def test_the_backend_runs_one_node_and_names_its_outputs():
    node = onnx.helper.make_node("TopK", ["x", "k"], ["values", "indices"])
    outputs = onnx_backend.run_node(node, [np.float32([1, 7, 3]), np.int64([2])])
    assert (outputs["values"].tolist(), outputs[1].tolist()) == ([7, 3], [1, 2])
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
