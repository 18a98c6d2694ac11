"""Custom operators of each type, on threads."""

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import UP, Of, X, expect, on_ranks, strategies
from partita import ops


def product_shape(a, b):
    return a[0], b[1]


def python_places(x, info):
    whole = np.arange(np.prod(info[1].shape)).reshape(info[1].shape)
    return whole[info[1].offset[0] :, info[1].offset[1] :][: x.shape[0], : x.shape[1]]


@pytest.fixture(params=["pyfunc", "aot", "julia"])
def custom(request, library):
    """Makes the operator of a given name in each of the types."""
    kind = request.param
    julia = kind == "julia" and request.getfixturevalue("julia")

    def make(name, *outputs, **options):
        func = {
            "pyfunc": {"product": np.matmul, "places": python_places}[name],
            "aot": f"{library}:{name.title()}",
            "julia": f"{julia}:Kernels:{name}!",
        }[kind]
        return ops.Custom(func, *outputs, kind, indexing="logical", **options)

    return make


@pytest.mark.parametrize("cuts", [(8, 1, 1), (1, 16, 1), (1, 1, 16), (2, 2, 2)])
def test_a_product_is_right_with_each_factor_cut(custom, cuts):
    on_ranks(16)
    m, k, n = cuts
    op = custom("product", product_shape, lambda a, b: a, sharding_rule="m k, k n -> m n")
    result = Of(lambda x, w: op.shard(((m, k), (k, n)))(x.T, w) + 10)(X.T, UP)
    expect(result, X @ UP + 10)


def test_the_search_cuts_by_the_rule_and_not_without_one(custom):
    on_ranks(4, "auto_parallel")
    a, b = distinct((256, 128)), distinct((128, 64))
    for rule, strategy in [
        ("m k, k n -> m n", [[4, 1], [1, 1]]),
        ("m k, k n -> m n; whole m", [[1, 1], [1, 4]]),
        (None, [[1, 1], [1, 1]]),
    ]:
        net = Of(custom("product", (256, 64), np.float32, sharding_rule=rule))
        assert strategies(net.compile(a, b))["function"] == strategy
        np.testing.assert_allclose(net(a, b).asnumpy(), a @ b, 1e-4, 1e-3)


def test_a_kernel_can_know_where_its_shard_lies(custom):
    on_ranks(12)
    op = custom("places", (X.shape,), (pt.int64,), sharding_rule="i j -> i j", shard_info=True)
    (result,) = op.shard(((4, 3),))(X)
    expect(result, np.arange(X.size).reshape(X.shape))


def test_several_outputs_take_the_rules_reduction(julia):
    on_ranks(12)
    x = X - 9
    for func, kind in [
        (f"{julia}:Kernels:extremes!", "julia"),
        (lambda x: (x.max(1), abs(x).max(1)), "pyfunc"),
    ]:
        outputs = ((6,), (6,)), (pt.float32, pt.float64)
        op = ops.Custom(
            func, *outputs, kind, sharding_rule="i j -> i, i; max j", indexing="logical"
        )
        largest, magnitude = op.shard(((1, 12),))(x)
        expect(largest, x.max(1))
        expect(magnitude, abs(x).max(1).astype(float))


def test_a_failure_on_one_rank_arrives_with_its_cause_and_the_next_call_works(julia, library):
    def python_root(x):
        if (x < 0).any():
            raise ArithmeticError("no root of that")
        return x

    on_ranks(4)
    for func, kind, message in [
        (
            f"{julia}:Kernels:root!",
            "julia",
            r"(?s)DomainError.*no root.*check_sign.*kernels.jl:\d+",
        ),
        (f"{library}:FailsOnNegatives", "aot", "FailsOnNegatives returned 7"),
        (python_root, "pyfunc", "(?s)in python_root.*ArithmeticError: no root of that"),
    ]:
        op = ops.Custom(func, (4,), pt.float32, kind, sharding_rule="i -> i").shard(((4,),))
        net = Of(lambda x, op=op: op(x).sum())
        with pytest.raises(RuntimeError, match=message):
            net(np.float32([1, 1, -1, 1]))
        assert float(net(np.ones(4, np.float32))) == 4


def test_julia_can_collect_garbage(julia):
    op = ops.Custom(f"{julia}:Kernels:allocating_copy!", X.shape, X.dtype, "julia")
    expect(op(X), X)


def test_a_python_kernel_cannot_change_its_inputs():
    def clobber(x):
        x[:] = 0
        return x

    tensor = pt.Tensor(X)
    expect(ops.Custom(clobber, X.shape, X.dtype, "pyfunc")(tensor), 0 * X)
    expect(tensor, X)


def test_mistakes_are_named(julia, library):
    for func, kind, message in [
        (f"{julia}:Kernels:absent!", "julia", "module Kernels defines no absent!"),
        (f"{julia}:Absent:f", "julia", "defines no Absent"),
        (f"{julia}:product!", "julia", "must have the form"),
        ("absent.jl:M:f", "julia", "absent.jl"),
        (f"{library}:Absent", "aot", 'no function "Absent"'),
        (f"{julia}:Product", "aot", "cannot load"),
        (lambda x: x[0], "pyfunc", r"returned float32\[10\] where float32\[6, 10\] is due"),
        (lambda x: (x, x), "pyfunc", "returned 2 outputs, not 1"),
        (lambda x: pt.Tensor(x) + 1, "pyfunc", "cannot itself run"),
        (np.abs, "aot", "func is a string"),
        ("a.cu:F", "akg", "func_type is"),
    ]:
        with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
            ops.Custom(func, X.shape, X.dtype, kind)(X)
    with pytest.raises(ValueError, match="one shape and one dtype, or tuples"):
        ops.Custom(np.abs, (X.shape,), X.dtype, "pyfunc")(X)
