import numpy as np
import onnx
import partita as pt
import pytest
from arrays import distinct
from job import parse
from networks import DOWN, UP, Mlp, Of, X, expect, on_ranks
from partita import nn, ops

HIDDEN = np.maximum(X @ UP, 0)
D_HIDDEN = (np.ones((6, 7), np.float32) @ DOWN.T) * (HIDDEN > 0)
D_X, D_UP, D_DOWN = D_HIDDEN @ UP.T, X.T @ D_HIDDEN, HIDDEN.T @ np.ones((6, 7), np.float32)


@pytest.mark.parametrize("mode", [pt.GRAPH_MODE, pt.PYNATIVE_MODE])
@pytest.mark.parametrize("gradients_mean", [False, True])
def test_a_gradient_is_that_of_the_global_loss(mode, gradients_mean):
    pt.set_context(mode=mode)
    on_ranks(8, gradients_mean=gradients_mean)
    net = Mlp(((2, 1), (1, 2)))
    y, (dx, (d_up, d_down)) = pt.value_and_grad(net, 0, net.trainable_params())(pt.Tensor(X))
    for tensor, array in [(y, HIDDEN @ DOWN), (dx, D_X), (d_up, D_UP), (d_down, D_DOWN)]:
        np.testing.assert_allclose(tensor.asnumpy(), array, 1e-4, 1e-4)


def test_the_gradient_of_atan2_does_not_overflow_and_is_0_at_the_origin():
    y, x = np.float32([3e30, 3e-30, 0, np.inf]), np.float32([4e30, 4e-30, 0, 1])
    dy, dx = pt.grad(ops.atan2, (0, 1))(y, x)
    np.testing.assert_allclose(dy.asnumpy(), [0.16e-30, 0.16e30, 0, 0], 1e-6)
    np.testing.assert_allclose(dx.asnumpy(), [-0.12e-30, -0.12e30, 0, 0], 1e-6)


def test_results_have_mindspores_forms():
    weight = pt.Parameter(X)

    def f(a, b):
        return a * b * weight, b + 1

    x, y = pt.Tensor(X + 1), pt.Tensor(X - 1)
    expect(pt.grad(f, 1)(x, y), (X + 1) * X + 1)
    (da, db), (aux,) = pt.grad(f, (0, 1), has_aux=True)(x, x)
    for gradient in (da, db):
        expect(gradient, (X + 1) * X)
    expect(aux, X + 2)
    expect(pt.grad(f, None, weight)(x, y), X * X - 1)
    (only,) = pt.grad(f, None, [weight])(x, y)
    expect(only, X * X - 1)
    nested = pt.grad(lambda d: d["a"] * d["b"][0])({"a": x, "b": [y]})
    expect(nested["b"][0], X + 1)


def test_what_the_loss_does_not_depend_on_gets_zeros():
    def f(a, b, c):
        return a * ops.stop_gradient(a) + ops.floor(b)

    da, db, dc = pt.grad(f, (0, 1, 2))(X, X, np.arange(3))
    expect(da, X)
    expect(db, 0 * X)
    expect(dc, np.zeros(3, int))


def test_a_gradient_counts_only_what_happens_inside_its_function():
    weight = pt.Parameter(X)
    inner = pt.grad(lambda h: h * weight, None, weight)
    expect(pt.jit(lambda x: inner(x * weight))(X + 1), (X + 1) * X)


def test_gradients_of_gradients_and_of_other_precisions():
    expect(pt.grad(pt.grad(lambda x: x**3))(X), 6 * X)
    assert float(pt.grad(lambda rate: rate * rate)(1.5)) == 3
    half = pt.grad(lambda x: ops.softmax(x)[:, 0])(X.astype(np.float16))
    assert half.dtype == np.float16
    full = pt.grad(lambda x: ops.softmax(x)[:, 0])(X)
    np.testing.assert_allclose(half.asnumpy(), full.asnumpy(), atol=1e-3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pt.grad(ops.exp, None), ValueError, "cannot both be None"),
        (lambda: pt.grad(ops.exp, 1)(X), ValueError, "grad_position is 1, but there are 1"),
        (lambda: pt.grad(ops.exp, -1), ValueError, "counts from 0"),
        (lambda: pt.grad(ops.exp, 0, [pt.Tensor(X)]), TypeError, "weights are Parameters"),
        (lambda: pt.grad(ops.exp, has_aux=True)(X), ValueError, "tuple of the loss and more"),
        (lambda: pt.grad(lambda x: None)(X), TypeError, "returned None"),
        (lambda: pt.grad(lambda x, n: x * n, 1)(X, 2), TypeError, "has no gradient"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def product(bprop):
    return ops.Custom(
        np.matmul,
        lambda a, b: (a[0], b[1]),
        pt.float32,
        "pyfunc",
        bprop,
        sharding_rule="m k, k n -> m n",
    )


def test_a_custom_operators_bprop_is_traced_and_follows_its_pin():
    on_ranks(6)
    custom = product(lambda a, b, out, dout: (dout @ b.T, product(None)(a.T, dout)))
    custom.shard(((3, 2), (2, 1)))
    gradient = pt.grad(lambda x, up: ops.relu(custom(x, up)) @ DOWN, (0, 1))
    for tensor, array in zip(gradient(X, UP), (D_X, D_UP), strict=True):
        np.testing.assert_allclose(tensor.asnumpy(), array, 1e-4, 1e-4)
    plan = gradient.compile(X, UP).to_dict()
    cuts = [op["in_strategy"] for op in plan["ops"] if op["type"] == "Custom"]
    assert cuts == [[[3, 2], [2, 1]], [[2, 3], [3, 1]]]


def test_a_bprop_of_several_outputs_may_use_them_and_other_tensors_and_pins():
    on_ranks(2)
    two, mul = pt.Tensor(np.float32(2)), ops.Mul().shard(((1, 2), (1, 2)))
    custom = ops.Custom(
        lambda x, n: (np.exp(2 * x), x * n),
        lambda x, n: (x, x),
        (pt.float32, pt.float32),
        "pyfunc",
        lambda x, n, out, dout: (mul(out[0], dout[0]) * two + dout[1] * n, None),
    )
    dx, dn = pt.grad(lambda x, n: custom(x, n)[0], (0, 1))(X, X)
    np.testing.assert_allclose(dx.asnumpy(), 2 * np.exp(2 * X), 1e-5)
    expect(dn, 0 * X)


def test_a_missing_or_wrong_bprop_is_named():
    with pytest.raises(ValueError, match=r"Custom .* has no gradient; give it a bprop"):
        pt.grad(product(None))(X, UP)
    expect(pt.grad(lambda s: s * product(None)(X, UP))(X @ UP), X @ UP)
    with pytest.raises(ValueError, match="1 gradients for 2 inputs"):
        pt.grad(product(lambda a, b, out, dout: (a,)))(X, UP)
    with pytest.raises(ValueError, match=r"shape \(6, 12\) for input 0"):
        pt.grad(product(lambda a, b, out, dout: (dout, b)))(X, UP)


def test_in_training_each_call_draws_anew_and_alike_on_any_ranks():
    def masks(ranks):
        on_ranks(ranks, "data_parallel")
        pt.set_seed(3)
        net = nn.SequentialCell(nn.Dropout(p=0.5), nn.Dropout(p=0.5)).set_train()
        net.compile(np.ones((3, 3), np.float32))  # Planning draws nothing.
        return [net(np.ones((50, 40), np.float32)).asnumpy() for _ in range(2)]

    first, second = masks(1)
    assert 0.2 < (first > 0).mean() < 0.3 and 0.04 < (first * second > 0).mean() < 0.09
    np.testing.assert_array_equal(masks(7), [first, second])
    expect(nn.Dropout(p=0.5)(X), X)
    y, dx = pt.value_and_grad(ops.dropout)(np.ones((8, 8), np.float32))
    expect(dx, y.asnumpy())


def test_assign_in_a_graph_is_seen_by_later_operators_and_calls():
    on_ranks(3, "auto_parallel")
    a, b = pt.Parameter(X), pt.Parameter(-X)

    def swap_and_add(x):
        old = a * 1
        ops.assign(a, b)
        ops.assign(b, old + x)
        return a + b

    net = Of(swap_and_add)
    expect(net(X), X)
    expect(net(X), 2 * X)
    expect(a, 2 * X)
    assert net.traces == 1


MODEL = """(float[N,4] x) => (float[N,3] y) {
    h = Gemm <transB = 1> (x, w, b)
    n = BatchNormalization(h, scale, b, mean, variance)
    y = Mul(n, half) }"""


def test_an_onnx_models_weights_are_parameters_and_can_be_tuned(tmp_path):
    w, b, x = distinct((3, 4)), distinct((3,), seed=1), distinct((5, 4), seed=2)
    model, ones = parse(MODEL), np.ones(3, np.float32)
    values = {"w": w, "b": b, "scale": ones, "mean": 0 * ones, "variance": ones - 1e-5}
    for name, array in (values | {"half": np.float32(0.5)}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, tmp_path / "model.onnx")
    on_ranks(3, "auto_parallel")
    net = pt.load_onnx(tmp_path / "model.onnx")
    assert [p.name for p in net.get_parameters()] == list(values)
    assert [p.name for p in net.trainable_params()] == ["w", "b", "scale"]
    expect(net(x), (x @ w.T + 2 * b) / 2)
    nn.TrainOneStepCell(net, nn.SGD([net.weights["w"]], 1.0))(x)
    tuned = w - x.sum(0) / 2
    expect(net.weights["w"], tuned)
    expect(net(x), (x @ tuned.T + 2 * b) / 2)
    pt.save_checkpoint(net, tmp_path / "tuned")
    again = pt.load_onnx(tmp_path / "model.onnx")
    pt.load_checkpoint(tmp_path / "tuned", again)
    expect(again(x), (x @ tuned.T + 2 * b) / 2)


def test_a_parameter_that_was_given_anothers_value_is_still_apart_from_it():
    online, target = pt.Parameter(X), pt.Parameter(0 * X)
    gradient = pt.grad(lambda: online + 10 * target, None, online)
    expect(pt.jit(lambda: (ops.assign(target, online), gradient())[1])(), np.ones_like(X))


def test_a_weight_that_is_an_argument_too_is_refused():
    weight = pt.Parameter(X, "w")
    with pytest.raises(ValueError, match='"w" is an argument too'):
        pt.grad(lambda a: a * a, None, weight)(weight)
