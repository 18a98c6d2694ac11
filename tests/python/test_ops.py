"""The operators: each one's class and function, against NumPy or PyTorch."""

import inspect
import math
import re

import numpy as np
import partita as pt
import pytest
from networks import Of, expect, on_ranks
from op_rows import DRAWS, ROWS, by_torch, x, y
from partita import _core, ops
from partita.ops import _operator


def several(result):
    return result if isinstance(result, tuple) else (result,)


def calls(row):
    """The function at once, and the class in a graph."""
    kind, settings, function, args, _ = row
    at_once = function if callable(function) else lambda: getattr(ops, function)(*args, **settings)
    return at_once, lambda: Of(lambda: getattr(ops, kind)(**settings)(*args))()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_class_and_function_give_the_expected_result(row):
    on_ranks(3)
    for call in calls(row):
        for result, expected in zip(several(call()), several(row[-1]), strict=True):
            expect(result, expected)


@pytest.mark.parametrize("row", DRAWS, ids=lambda row: row[0])
def test_draws_have_their_distribution_and_follow_the_seed_alone(row):
    def draw(call, ranks, seed):
        on_ranks(ranks)
        pt.set_seed(seed)
        return several(call())[0].asnumpy()

    for call in calls(row):
        values = draw(call, 1, seed=1)
        np.testing.assert_allclose((values.mean(), values.var()), row[-1], atol=0.02)
        assert not np.array_equal(values, several(call())[0].asnumpy())
        assert not np.array_equal(values, draw(call, 1, seed=2))
        np.testing.assert_array_equal(values, draw(call, 7, seed=1))


def test_the_package_has_every_operator_of_the_library_and_the_rows_every_class(monkeypatch):
    rows = ROWS + DRAWS
    classes = {name for name in vars(ops) if name[0].isupper()}
    assert classes - {row[0] for row in rows} == {"Custom", "Primitive", "Shape", "Size"}
    made = set()
    for name in ("run_node", "run_sized"):
        monkeypatch.setattr(_operator, name, lambda node, *_: [made.add(node.op) or pt.Tensor(x)])
    for kind, settings, _, args, _ in rows:
        getattr(ops, kind)(**settings)(*args)
    parts_of_others = {
        "Pool",
        "Resample",
        "ConvWeights",
        "RowsAt",
        "Inverse",
        "SortRows",
        "SelectBoxes",
    }
    parts_of_others |= {
        "Rotate",
        "StoreInCache",
        "MergeAttention",
        "ExpertMatMul",
    }  # partita.llm's.
    old_names = {"Scatter", "Upsample"}
    # The operators of published models, which test_narrow.py, test_runtime_ops.py,
    # test_onnx_nodes.py and test_onnx_control.py have.
    of_models = {
        name
        for name in _core.operators()
        if re.search(
            r"microsoft|Simplified|Block|Int4|Unpack|Filled|QLinear|Quantized|ConvInt|.Size$"
            r"|RNN|GRU|LSTM|ReverseSeq|LinearAtt|Grouped|CausalConv|Fourier|FT$|Window|Mel|Roi"
            r"|Deform|Col2Im|Unpool|BitCast",
            name,
        )
    }
    of_arrays = {  # tests/array has them.
        "Real", "Imag", "Conj", "Complex", "Log2", "Log10", "Hypot", "CopySign", "NextAfter",
        "UniformAt", "Sort", "SearchSorted", "PlaceOfExtreme", "Patch", "LU", "Solve", "Cholesky",
        "SolveTriangular", "SignedLogDet", "QR", "SVD", "Eigh",
    }  # fmt: skip
    assert set(_core.operators()) - made - parts_of_others - old_names - of_models - of_arrays == {
        "Custom",
        "Shape",
        "Size",
    }
    assert Of(ops.Shape())(x) == ops.shape(x) == (5, 6)
    assert Of(ops.Size())(x) == ops.size(x) == 30


def test_every_operator_has_a_docstring_and_a_typed_signature():
    named = {name: op for name, op in vars(ops).items() if callable(op) and name[0] != "_"}
    for name, op in named.items():
        assert op.__name__ == name and vars(op).get("__doc__", op.__doc__), name
        if op is ops.Primitive:
            continue
        for function in [op, op.__call__] if inspect.isclass(op) else [op]:
            for p in inspect.signature(function).parameters.values():
                assert p.name == "self" or p.annotation is not p.empty, (name, p)
                assert p.kind is not p.VAR_KEYWORD, (name, p)


def test_a_call_may_give_a_setting_and_keeps_the_pin():
    on_ranks(3)
    net = Of(lambda: (net.softmax(x, axis=0), net.softmax(x), net.top(x, 2, 0)[0]))
    net.softmax, net.top = ops.Softmax().shard(((1, 3),)), ops.TopK()
    for result, expected in zip(
        net(), (ops.softmax(x, 0), ops.softmax(x), ops.topk(x, 2, 0)[0]), strict=True
    ):
        expect(result, expected.asnumpy())
    pinned = {op["name"].split("/")[0] for op in net.compile().to_dict()["ops"] if op["pinned"]}
    assert pinned == {"softmax", "softmax_2"}


def test_a_subclass_may_have_attributes_with_the_names_of_settings():
    class Scaled(ops.LeakyReLU):
        def __init__(self, alpha):
            super().__init__(0.5)
            self.alpha = alpha

        def __call__(self, x):
            return super().__call__(x) * self.alpha

    assert Scaled(3.0)(np.float32([-1])).tolist() == [-1.5]
    assert (repr(ops.Conv2D(4, 3)), ops.Softmax(0).axis) == (
        "Conv2D(out_channel=4, kernel_size=3)",
        0,
    )


@pytest.mark.parametrize("dtype", [pt.float16, pt.bfloat16])
def test_16_bit_floats_are_stored_as_such_and_computed_in_float32(dtype):
    on_ranks(4)
    ones = np.ones((2, 4096), dtype)
    total = ops.MatMul().shard(((1, 4), (4, 1)))(ones, ones.T)
    assert total.dtype == dtype and total.tolist() == [[4096] * 2] * 2
    assert pt.Tensor(ones).sum().item() == 8192
    a, b = x.astype(dtype), y.astype(dtype)
    exact = (a.astype(np.float32) * b.astype(np.float32)).astype(dtype)
    assert (pt.Tensor(a) * b).asnumpy().tobytes() == exact.tobytes()
    assert (pt.Tensor(a) * 2.5).dtype == dtype


def test_small_results_keep_their_relative_precision():
    far = np.linspace(0, 9, 200, dtype=np.float32)
    erfc = np.vectorize(math.erfc)
    np.testing.assert_allclose(ops.erfc(far).asnumpy(), erfc(np.float64(far)), 2e-5)
    gelu = -far * erfc(np.float64(far) / math.sqrt(2)) / 2
    np.testing.assert_allclose(ops.gelu(-far).asnumpy(), gelu, 2e-5)
    assert ops.log_softmax([0.0, -30.0])[0].item() == pytest.approx(-math.exp(-30), 1e-5, 0)


def test_a_bad_call_names_the_operator_and_the_values():
    with pytest.raises(ValueError, match=r"MatMul .*\[5,6\] and \[5,6\] do not multiply"):
        ops.matmul(x, y)
    with pytest.raises(TypeError, match=r"ReduceSum\(keep_dims.*'keepdims'"):
        ops.ReduceSum(keepdims=True)
    with pytest.raises(ValueError, match="does not lie in"):
        ops.slice(x, (3, 0), (3, 1))
    with pytest.raises((ValueError, RuntimeError), match="index 9"):
        ops.gather(x, [9])


@pytest.mark.parametrize("scale", [0.9, 0.7, 1.3, 1 / 3, 0.8, 1.1, 0.6, 2**0.5, 3.0])
def test_a_scale_in_float32_means_the_number_that_was_written(scale):
    on_ranks(3, "data_parallel")
    for size in 10, 12, 20, 100:
        ramp = np.arange(size, dtype=np.float32)
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        resized = ops.resize(ramp, scales=np.float32([scale]), **settings)
        expect(resized, by_torch("interpolate", ramp[None, None], scale_factor=scale)[0, 0])


@pytest.mark.parametrize("dtype", [pt.float16, pt.bfloat16])
def test_scattered_16_bit_floats_are_rounded_once(dtype):
    zeros, indices, ones = np.zeros(2, dtype), np.ones((4096, 1), np.int64), np.ones(4096, dtype)
    assert ops.tensor_scatter_add(zeros, indices, ones).tolist() == [0, 4096]
    added = ops.tensor_scatter_elements(zeros, indices[:, 0], ones, reduction="add")
    assert added.dtype == dtype and added.tolist() == [0, 4096]
