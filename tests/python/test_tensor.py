"""Tensors against NumPy."""

import copy
import operator
import pickle

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import Of, expect, on_ranks
from partita import ops
from partita.common.initializer import Normal, Uniform, initializer

A = distinct((5, 6, 7))


def test_keeps_an_arrays_dtype_and_a_copy_of_its_values():
    for array in [A.T, A[::-2], A.astype(">f8"), A > 0, np.int8(3), np.zeros((0, 3), np.uint16)]:
        expect(pt.Tensor(array), array.astype(array.dtype.name))
    array = A.copy()
    tensor = pt.Tensor(array)
    array[:] = tensor.asnumpy()[:] = 0
    expect(tensor, A)
    assert pt.Tensor([[1.5]]).dtype == pt.float32 and pt.Tensor([1]).dtype == pt.int64
    assert pt.Tensor([np.ones(2)]).dtype == pt.float64
    assert pt.Tensor(0.1, pt.float64).item() == 0.1
    assert pt.Tensor(pt.Tensor([-1.9]), pt.int32).tolist() == [-1]


@pytest.mark.parametrize("value", [np.ones(2, "M8[s]"), "text", [object()], None])
def test_other_values_are_refused(value):
    with pytest.raises(TypeError, match=r"Partita has no dtype|input_data"):
        pt.Tensor(value)


OPERANDS = [
    distinct((4, 3)) + np.float32(0.1),
    distinct((3,), np.float64, 1) + 0.2,
    distinct((4, 1), np.int16) * 2 + 1,
    np.array([3, 1, 2], np.uint8),
    2,
    -1.5,
]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_arithmetic_promotes_and_broadcasts_as_numpy_does(name):
    on_ranks(3)
    function = getattr(operator, name)
    for left in OPERANDS[:4]:
        for right in OPERANDS:
            expect(function(pt.Tensor(left), right), function(left, right))
            expect(function(right, pt.Tensor(left)), function(right, left))
            expect(Of(function)(left, right), function(left, right))


EXPRESSIONS = [
    "-a", "+a", "abs(a)", "a ** 2", "2.0 ** a", "a @ a[0].T", "a[0, 0] @ a[1, 1]", "a.T",
    "(a > 0) & (a < 1)", "(a > 0) | False", "(a > 0) ^ (a < 1)", "~(a > 0)", "(a > 0) * a",
    "~n", "n & 6", "3 | n", "n ^ n[0]", "n ** 2", "n.sum()", "n.mean(1)", "(n > 0).sum(0)",
    "n[:1, :3].prod(1)", "a.max((0, -1), keepdims=True)", "a.min()", "(a > 1).any(1)", "n.all()",
    "a.reshape(30, -1)", "a.reshape((210,))", "a.flatten()", "a.transpose(1, 0, 2)",
    "a[:1].squeeze()", "a.astype(np.int8)", "a[()]", "a[-1]", "a[1:4, ::2]", "a[::-1, 4:0:-2]",
    "a[..., 2]", "a[None, 1, ..., None, 1:]", "a[3:1]", "a[:, -99:-99:-1]", "a[:, None, :, None]",
    "a[1, 2, 3]", "a[[4, 0, -1]]", "a[:, np.array([[1], [2]]), None, :3]", "a[n[0, 0] % 5]",
    "a[2:2][:, ::-1]", "a[np.int64(1)]", "a[0, 0, 0][None]", "a.argmax()",
    "a.argmin(1)", "n.cumsum(0)", "a.cumsum()", "n << 2", "n >> 1", "n + np.int64(70000)",
    "n < 70000", "n / 70000", "a.sum(())", "(a > 0) + (a > 1)", "(a > 0) * (a > 1)",
]  # fmt: skip


@pytest.mark.parametrize("ranks", [1, 4])
def test_expressions_mean_what_they_do_in_numpy(ranks):
    on_ranks(ranks)
    n = distinct((5, 4), np.int16)
    for text in EXPRESSIONS:
        function = eval(f"lambda a, n: {text}")
        expected = np.asarray(function(A, n))
        for result in (function(pt.Tensor(A), pt.Tensor(n)), Of(function)(A, n)):
            np.testing.assert_allclose(
                result.asnumpy(), expected, 1e-5, 1e-5, True, text, strict=True
            )


@pytest.mark.parametrize(
    "key", [5, (0, 0, 0, 0), (..., ...), 1.0, True, A[0] > 0, ([0, 1], [0, 1, 1]), (9, [1])]
)
def test_bad_indices_are_refused(key):
    with pytest.raises(IndexError):
        pt.Tensor(A)[key]


def test_works_with_python_and_numpy():
    on_ranks(2)
    tensor = pt.Tensor(A) + 0
    assert str(tensor) == str(A) and f"{tensor.max():.2f}" == f"{A.max():.2f}"
    assert repr(tensor) == "Tensor(shape=(5, 6, 7), dtype=float32, cut (2, 1, 1) over 2 ranks)"
    assert (len(tensor), tensor.ndim, tensor.size, tensor.nbytes) == (5, 3, 210, 840)
    assert [float(row[0, 0]) for row in tensor] == A[:, 0, 0].tolist()
    assert np.sum(tensor, axis=0).tolist() == A.sum(0).tolist() and np.allclose(A, tensor)
    assert tensor not in [None, "text"] and {tensor: 1}[tensor] == 1
    assert "abc"[pt.Tensor(1)] == "b"
    expect(pickle.loads(pickle.dumps(tensor)), A)
    expect(copy.deepcopy(tensor), A)
    with pytest.raises(ValueError, match="not one number"):
        bool(tensor)


def test_shards_are_where_the_layout_says():
    on_ranks(8)
    layout = pt.Layout((2, 2), ("dp", "mp"))("mp", "None", "dp")
    tensor = ops.Identity().shard((layout,))(A)
    assert tensor.layout == layout != layout("dp", None, "mp")
    assert tensor.layout.pieces == (2, 1, 2)
    assert tensor.local_slices(2) == tensor.local_slices(3) == np.s_[2:5, 0:6, 0:3]
    for rank in [None, *range(8)]:
        np.testing.assert_array_equal(tensor.local(rank), A[tensor.local_slices(rank)])
    assert ops.Identity().shard((tensor.layout,))(A).layout == layout
    with pytest.raises(ValueError, match="ranks 0 to 7, not 8"):
        tensor.local(8)


def test_a_function_is_asked_once_for_each_shard_and_never_for_the_whole():
    on_ranks(4)
    asked = []
    tensor = pt.Tensor.from_function(A.shape, A.dtype, lambda s: asked.append(s) or A[s])
    assert not asked
    relu = ops.ReLU().shard(((1, 2, 1),))
    for _ in range(2):
        expect(relu(tensor), np.maximum(A, 0))
    assert asked == [np.s_[0:5, 0:3, 0:7], np.s_[0:5, 3:6, 0:7]]


def test_a_functions_faults_are_named():
    with pytest.raises(ValueError, match=r"returned float64\[2\] where float32\[3\] is due"):
        pt.Tensor.from_function([3], pt.float32, lambda _: np.ones(2)) + 1
    with pytest.raises(ZeroDivisionError):
        pt.Tensor.from_function([3], pt.float32, lambda _: 1 / 0) + 1


def test_files_are_read_and_written_by_shards(tmp_path):
    on_ranks(3)
    np.save(tmp_path / "a.npy", np.asfortranarray(A.astype(">f4")))
    loaded, late = pt.load(tmp_path / "a.npy"), pt.load(tmp_path / "a.npy")
    pt.save(tmp_path / "a.npy", ops.Neg().shard(((1, 1, 3),))(loaded))
    assert loaded.layout.pieces == (1, 1, 3)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), -A, strict=True)
    with pytest.raises(ValueError, match="changed"):
        late.asnumpy()
    with pytest.raises(ValueError, match=r"absent\.npy"):
        pt.load(tmp_path / "absent.npy")


def test_initializers_give_the_same_values_for_every_cut():
    def values(cut):
        pt.set_seed(5)
        inits = [Normal(2, 1), Normal(2, 1), Uniform(3), "ones", 0.25]
        return [ops.Identity().shard((cut,))(initializer(i, (70, 120))).asnumpy() for i in inits]

    on_ranks(6)
    normal, second, uniform, ones, quarters = whole = values((1, 1))
    for cut in [(6, 1), (1, 3), (2, 3)]:
        np.testing.assert_array_equal(values(cut), whole)
    assert abs(normal.mean() - 1) < 0.1 and abs(normal.std() - 2) < 0.1
    assert abs(np.corrcoef(normal.ravel(), second.ravel())[0, 1]) < 0.05
    assert -3 <= uniform.min() < -2.9 and 2.9 < uniform.max() < 3
    assert (ones == 1).all() and (quarters == 0.25).all()


@pytest.mark.parametrize(
    "key",
    [
        np.s_[[0, 3], [1, -1]],
        np.s_[0, [1, 2]],
        np.s_[1:, [[0], [4]], [1, 2, 0]],
        np.s_[[1, 2], :, 0],
        np.s_[None, :, 2, None, [1, 0], ::2],
        np.s_[:, [1, 2], ..., [0, 2], :],
        np.s_[..., np.uint8([2, 1]), np.int32([-1, 0])],
    ],
)
def test_several_arrays_of_indices_broadcast_as_in_numpy(key):
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=3)
    x = np.arange(4 * 5 * 3 * 6.0).reshape(4, 5, 3, 6)
    np.testing.assert_array_equal(pt.Tensor(x)[key].asnumpy(), x[key], strict=True)
    counts = np.zeros_like(x)
    np.add.at(counts, key, 1)
    np.testing.assert_array_equal(pt.grad(lambda t: t[key])(x).asnumpy(), counts)
