"""ONNX's own node tests, through partita.onnx_backend."""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
import partita as pt
import pytest
from networks import on_ranks
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from partita import _core, onnx_backend

# No two engines draw the same numbers, so only types and shapes are compared.
DRAWS = re.compile(r"bernoulli|random|training_dropout(?!.*zero_ratio)")


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def array(value):
    if isinstance(value, list):
        return list(map(array, value))
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def cut_along(dim, prepared):
    """Pins that dimension of each input, and lets the cut spread."""

    def run(inputs):
        if prepared.cell._sequences or any(x is None for x in inputs):
            return prepared.run(inputs)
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
    # The expected inverse transforms were computed in float32, and have its noise where 0 is right.
    noise = 1e-6 if "dft_inverse" in case.name else 0
    np.testing.assert_allclose(*wide, rtol=max(case.rtol, steps), atol=max(case.atol, noise))


def check(case, run, expect):
    for inputs, outputs in case.data_sets:
        arrays = list(map(array, inputs))
        for actual, expected in zip(run(arrays), expect(arrays, outputs), strict=True):
            pairs = [(actual, array(expected))]
            if isinstance(expected, list):
                pairs = zip(actual, array(expected), strict=True)
            for one, wanted in pairs:
                compare(case, one, np.asarray(wanted))


def is_refusal_by_name(error, model):
    """Of an operator, a type or a form of an operator that Partita does not have."""
    message = str(error)
    if lacking := re.search(r"operators that Partita does not have: (.*); `", message):
        names = {name.split(".")[-1] for name in re.sub(r" \(.*?\)", "", lacking[1]).split(", ")}
        return all(name in str(model) for name in names) and names.isdisjoint(_core.operators())
    return re.search(r'": .*(; Partita has float16|Partita does not have)', message)


def outcome(case, cut):
    try:
        prepared = onnx_backend.prepare(case.model)
        run = cut_along(cut, prepared) if isinstance(cut, int) else prepared.run
        check(case, run, lambda _, outputs: outputs)
    except ValueError as error:
        if is_refusal_by_name(error, case.model):
            return "refused"
        raise
    except AssertionError:
        # Some spelled-out graphs add 1e-8 to 1, and expect to find it again.
        names = [x.name for x in case.model.graph.input]
        reference = ReferenceEvaluator(case.model)
        evaluate = lambda arrays, _=None: reference.run(None, dict(zip(names, arrays, strict=True)))  # noqa: E731
        check(case, run, evaluate)
        with pytest.raises(AssertionError):
            check(case, evaluate, lambda _, outputs: outputs)
        return "missed just as ONNX's reference evaluator misses it"
    return "passed"


@pytest.mark.parametrize("cut", ["one rank", "auto_parallel", "data_parallel", 0, 1, -1])
def test_each_case_passes_or_is_refused_by_name(cases, cut):
    if isinstance(cut, int):
        on_ranks(3, "auto_parallel", search_mode="sharding_propagation")
    elif cut != "one rank":
        on_ranks(3, cut)
    outcomes, faults = Counter(), []
    for case in cases:
        try:
            outcomes[outcome(case, cut)] += 1
        except Exception as error:
            faults.append(f"{case.name}: {' '.join(str(error).split())[:250]}")
    print(f"\n{cut}: {dict(outcomes)}")
    assert not faults, "\n".join(faults)
    assert outcomes["passed"] >= 0.85 * len(cases)


def test_the_backend_runs_one_node_and_names_its_outputs():
    node = onnx.helper.make_node("TopK", ["x", "k"], ["values", "indices"])
    outputs = onnx_backend.run_node(node, [np.float32([1, 7, 3]), np.int64([2])])
    assert (outputs["values"].tolist(), outputs[1].tolist()) == ([7, 3], [1, 2])
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
