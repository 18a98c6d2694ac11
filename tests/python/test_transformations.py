"""vmap, jvp, vjp and the Jacobians. test_against_jax.py has random programs of them."""

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import expect, on_ranks
from op_rows import ROWS
from partita import ops

X, W = distinct((4, 3)), distinct((3, 2), seed=1)
SIZED = ("NonZero", "Compress", "Unique", "NonMaxSuppression")


def several(result):
    return result if isinstance(result, tuple) else (result,)


def rows_with_arrays():
    for kind, settings, _, args, _ in ROWS:
        places = [at for at, x in enumerate(args) if isinstance(x, np.ndarray) and x.ndim]
        if places and kind not in SIZED:
            yield pytest.param(getattr(ops, kind)(**settings), args, places, id=kind)


@pytest.mark.parametrize(("operator", "args", "places"), rows_with_arrays())
def test_vmap_of_each_operator_is_that_operator_for_each_sample(operator, args, places):
    on_ranks(2, "auto_parallel")
    samples = {at: np.stack([args[at], args[at][::-1], np.flip(args[at])]) for at in places}
    for mapped in {tuple(places), *((at,) for at in places)}:

        def call(*given, mapped=mapped):
            chosen = dict(zip(mapped, given, strict=True))
            return several(operator(*(chosen.get(at, x) for at, x in enumerate(args))))

        try:
            each = [call(*(samples[at][i] for at in mapped)) for i in range(3)]
        except ValueError:  # Reversed, its indices are out of range.
            continue
        for result, *expected in zip(pt.vmap(call)(*map(samples.get, mapped)), *each, strict=True):
            expect(result, np.stack([x.asnumpy() for x in expected]))


def types_in(function, *args):
    return [op["type"] for op in function.compile(*args).to_dict()["ops"]]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda v: pt.Tensor(X) @ v, [(3,)]),
        (lambda a, b: a @ b, [(3,), (3,)]),
        (lambda a, b: ops.concat([a @ b, W[0]], 0), [(4, 3), (3,)]),
        (lambda x: ops.conv2d(x, distinct((4, 2, 3, 3))), [(1, 2, 5, 5)]),
        (lambda w: ops.conv2d(distinct((1, 2, 5, 5)), w), [(4, 2, 3, 3)]),
        (lambda x: x[x.argmax(1)].sum().sum(), [(4, 3)]),
        (pt.grad(lambda x: ops.softmax(x[::2] @ W)[0, 0]), [(4, 3)]),
    ],
)
def test_vmap_makes_no_loop(function, shapes):
    batches = [distinct((5, *shape), seed=at) for at, shape in enumerate(shapes)]
    assert "LoopStart" not in types_in(pt.vmap(function), *batches)
    each = [function(*map(pt.Tensor, sample)).asnumpy() for sample in zip(*batches, strict=True)]
    expect(pt.vmap(function)(*batches), np.stack(each))


def test_each_sample_gets_its_own_gradient_by_a_shared_weight():
    on_ranks(3, "data_parallel")
    w = pt.Parameter(W)
    gradients = pt.vmap(pt.grad(lambda x: ops.square(x @ w), None, w))(X)
    expect(gradients, 2 * X[:, :, None] * (X @ W)[:, None, :])


def test_axes_follow_the_nests_of_arguments_and_results():
    function = pt.vmap(
        lambda d, k: (d["a"] * d["b"] * k, {"b": d["b"]}), ({"a": -1, "b": None}, 0), (1, None)
    )
    product, same = function({"a": X, "b": X[:, 0]}, W[:, 0])
    expect(product, X * X[:, :1] * W[:, 0])
    expect(same["b"], X[:, 0])
    expect(pt.vmap(lambda x: ops.arange(2))(X), np.tile(np.arange(2), (4, 1)))


def test_each_sample_draws_its_own_numbers_but_a_jacobian_sees_one_draw():
    assert np.unique(pt.vmap(ops.rand_like)(X).asnumpy()).size == X.size

    def scaled(x):
        y = pt.fori_loop(0, 2, lambda _, s: s * ops.rand_like(s), x)
        return y, y

    for jacobian in (pt.jacfwd, pt.jacrev):
        matrix, y = jacobian(scaled, has_aux=True)(X[0])
        expect(matrix @ X[0], y.asnumpy())


def test_the_users_own_operator_runs_for_each_sample_and_keeps_its_bprop():
    cube = ops.Custom(
        lambda x: x**3,
        lambda shape: shape,
        lambda dtype: dtype,
        "pyfunc",
        bprop=lambda x, y, dy: (3 * x * x * dy,),
    )
    expect(pt.vmap(cube)(X), X**3)
    expect(pt.vmap(pt.grad(cube))(X), 3 * X**2)
    expect(pt.grad(pt.vmap(cube))(X), 3 * X**2)
    expect(pt.jvp(cube, X, X)[1], 3 * X**3)


def test_jvp_and_vjp_take_mindspores_arguments():
    w, v = pt.Parameter(W), distinct((4, 2), seed=2)

    def layer(x):
        return x @ w, x.sum()

    y, tangent, aux = pt.jvp(layer, X, -X, has_aux=True)
    for result, expected in ((y, X @ W), (tangent, -X @ W), (aux, X.sum())):
        expect(result, expected)
    y, pull, aux = pt.vjp(layer, X, weights=[w], has_aux=True)
    (by_x,), (by_w,) = pull(v)
    for result, expected in ((y, X @ W), (by_x, v @ W.T), (by_w, X.T @ v)):
        expect(result, expected)
    expect(pt.vmap(pt.vjp(lambda x: x @ W, X)[1])(np.stack([v, -v]))[0], np.stack([v, -v]) @ W.T)


@pytest.mark.parametrize("jacobian", [pt.jacfwd, pt.jacrev])
def test_a_jacobian_is_nested_by_results_and_then_by_arguments(jacobian):
    (a_x, a_w), (b_x, b_w) = jacobian(lambda x, w: (x @ w, x.sum()), (0, 1))(X[0], W)
    expect(a_x, W.T)
    expect(a_w, np.einsum("i,kj->kij", X[0], np.eye(2, dtype=np.float32)))
    expect(b_x, np.ones(3, np.float32))
    expect(b_w, np.zeros_like(W))
    expect(jacobian(pt.jacrev(lambda x: (x**3).sum()))(X[0]), np.diag(6 * X[0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pt.vmap(ops.add)(X, W), "one size of the batch"),
        (lambda: pt.vmap(ops.exp, None)(X), "one size of the batch"),
        (lambda: pt.vmap(ops.exp, 2)(X), "axis 2"),
        (lambda: pt.vmap(ops.add, (0,))(X, X), "in_axes has"),
        (lambda: pt.vmap(ops.exp, 0, None)(X), "differs between the samples"),
        (lambda: pt.vmap(lambda x: x[x > 0])(X), "no shape can depend"),
        (lambda: pt.vmap(ops.gather)(X, np.array([0, 1, 3, 2])), "out of range"),
        (lambda: pt.jvp(ops.exp, X, W), "the vectors have the shapes"),
        (lambda: pt.vjp(ops.rand_like, X)[1](X), "other random numbers"),
    ],
)
def test_a_faulty_call_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_pin_inside_vmap_is_ignored_with_a_warning():
    on_ranks(3)
    with pytest.warns(UserWarning, match="inside vmap"):
        expect(pt.vmap(ops.Neg().shard(((3,),)))(X), -X)


@pytest.mark.parametrize("values", [[-1, 4, 9, -2], [-1, -2, -3, -4], [1, 4, 9, 16]])
def test_under_vmap_a_branch_gives_no_gradient_to_the_samples_that_skip_it(values):
    on_ranks(3, "auto_parallel")
    x = np.float32(values)
    branching = pt.vmap(lambda s: pt.cond(s > 0, ops.sqrt, lambda z: 2 * z, s))
    expect(pt.grad(lambda x: branching(x).sum())(x), np.where(x > 0, 0.5 / abs(x) ** 0.5, 2))


@pytest.mark.parametrize("starts", [[0, 2, 3, 7], [5, 4, 3, 7]])
def test_under_vmap_a_guard_keeps_each_samples_index_in_range(starts):
    on_ranks(3, "auto_parallel")
    table = pt.Tensor([1.0, 10.0, 100.0])

    def rest_from(start):
        def turn(state):
            return state[0] + 1, state[1] + table[state[0]]

        return pt.while_loop(lambda state: state[0] < 3, turn, (start, 0.0))[1]

    def entry(place):
        return pt.cond(place < 3, lambda: table[place], lambda: -1.0)

    assert pt.vmap(rest_from)(np.array(starts)).tolist() == [sum([1, 10, 100][k:]) for k in starts]
    assert pt.vmap(entry)(np.array(starts)).tolist() == [10**k if k < 3 else -1 for k in starts]
