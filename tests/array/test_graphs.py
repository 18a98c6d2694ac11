"""Arrays in jit, in loops and in gradients, and complex numbers through every layer."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import partita as pt
import partita.array as xp
import pytest
from array_cases import Dice
from sharded_arrays import cut, expect, spreading_on

DICE = Dice("graphs", 0)
Z, X = (DICE.values(dtype, (5, 5), special=False) / 4 for dtype in (np.complex128, np.float64))


def hermitian(m, a):
    return a @ m.conj(a.T) + m.eye(5)


def patched(m, a):
    if m is jnp:
        return a.at[1:4, ::2].set(a[:3, 2:] ** 2)
    a = a * 1
    a[1:4, ::2] = a[:3, 2:] ** 2
    return a


OF_ANY = {
    "arithmetic": lambda m, a: (a * a[0] - 2j) / (a + 3) + a**3 + m.conj(a) * m.imag(a * 1j),
    "functions": lambda m, a: (
        m.exp(a) * m.tanh(a) + m.log2(a + 9) + m.sqrt(a + 9) + m.atan(a / 9) + m.abs(a)
    ),
    "reductions": lambda m, a: (
        m.sum(a, axis=0) * m.mean(a) + m.prod(a, axis=1) + m.cumulative_prod(a[0])
    ),
    "lookups": lambda m, a: m.where(m.real(a) > 0, a, a[m.asarray([1, 1, 0, 4, 2])]) @ a.T,
    "assignment": patched,
    "fft": lambda m, a: m.fft.ifft(m.fft.fftn(a) ** 2, n=67, norm="ortho"),
    "irfft": lambda m, a: m.fft.irfft(a * (1 + 1j), n=8) ** 2 + m.fft.irfft(a + 0j, n=9)[:, :8],
    "solve": lambda m, a: m.linalg.solve(a + 3 * m.eye(5), a.T) * m.linalg.det(a),
    "slogdet": lambda m, a: m.stack([x + 0j for x in m.linalg.slogdet(a)]) * (1 + 2j),
    "cholesky": lambda m, a: m.linalg.cholesky(hermitian(m, a)),
}
OF_REALS = {
    "rfft": lambda m, a: m.fft.rfftn(a) * m.fft.rfft(a, n=4),
    "sort": lambda m, a: m.sort(a, axis=0) * m.sort(a[0], descending=True),
    "pairs": lambda m, a: m.hypot(a, a.T) + m.copysign(a, a.T) + m.logaddexp(a, a.T),
}


@pytest.mark.parametrize(
    ("name", "values"),
    [*((name, x) for name in OF_ANY for x in (Z, X)), *((name, X) for name in OF_REALS)],
)
def test_gradients_and_tangents_are_jaxs(name, values):
    spreading_on(3)
    function = (OF_ANY | OF_REALS)[name]

    def loss(m):
        return lambda a: m.sum(m.sin(m.real(function(m, a) * (0.3 + 0.4j))))

    with jax.enable_x64():
        expected = jax.jit(
            lambda a: (jax.grad(loss(jnp))(a), jax.jvp(lambda a: function(jnp, a), (a,), (a.T,))[1])
        )(values)
    expect(pt.grad(loss(xp))(cut(values)), expected[0], 1e-9)
    expect(pt.jvp(lambda a: function(xp, a), cut(values), cut(values.T))[1], expected[1], 1e-9)


@pytest.mark.parametrize("side", [5, 150])
def test_second_derivatives_pass_through_a_factorisation(side):
    spreading_on(3)
    a, v = np.random.default_rng(0).standard_normal((2, side, side))
    inverse = np.linalg.inv(a)
    gradient = pt.grad(lambda a: xp.linalg.slogdet(a).logabsdet)
    expect(pt.jvp(gradient, cut(a), cut(v))[1], -(inverse @ v @ inverse).T, 1e-7)


@pytest.mark.parametrize("name", [*OF_ANY, *OF_REALS])
def test_vmap_is_a_loop_over_the_samples(name):
    function = (OF_ANY | OF_REALS)[name]
    batch = xp.stack([X, X.T, -X])
    expect(pt.vmap(lambda a: function(xp, a))(batch), np.stack([function(xp, a) for a in batch]))


def test_loops_and_branches_carry_arrays():
    spreading_on(3)

    def turn(i, state):
        u, total = state
        u[1:] = u[:-1] * 0.5
        u[i] += i
        return u, total + pt.cond(xp.sum(u) > 3, xp.max, xp.min, u)

    u, total = pt.fori_loop(0, 5, turn, (cut(np.arange(7.0)), 0.0))
    expected = np.arange(7.0), 0.0
    for i in range(5):
        expected = turn(i, (xp.asarray(expected[0]), expected[1]))
    expect(u, expected[0])
    expect(total, expected[1])
    expect(pt.while_loop(lambda x: xp.max(x) < 100, lambda x: x * 3, xp.ones(2)), np.full(2, 243.0))
    expect(pt.scan(lambda s, x: (s + x, s), xp.zeros(5), xp.asarray(X))[1][-1], X[:-1].sum(0))


def test_jit_takes_masks_and_floats_and_follows_the_arrays_that_it_refers_to():
    offset = xp.ones(3, dtype=xp.float32)
    function = pt.jit(lambda x, scale: x[x > 0] * scale + offset[1:].sum())
    x = xp.asarray([1, -1, 2], dtype=xp.float32)
    expect(function(x, 2.0), np.float32([4, 6]))
    offset[2] = 10
    expect(function(-x, 3.0), np.float32([14]))
    with pytest.raises(RuntimeError, match="from outside"):
        pt.jit(lambda x: offset.__iadd__(x))(x)


def test_a_tensor_can_be_complex():
    spreading_on(3)
    z = pt.Tensor(cut(Z.astype(np.complex64)))
    result = pt.ops.exp((z @ z.T / 2 - 1j).mean(0)).sum() * abs(z)
    assert result.dtype == pt.complex64
    np.testing.assert_allclose(
        result.asnumpy(), np.exp((Z @ Z.T / 2 - 1j).mean(0)).sum() * abs(Z), 1e-5
    )
    for refused in (
        z.max,
        z.argmax,
        lambda: z < z,
        lambda: pt.ops.relu(z),
        lambda: pt.ops.softmax(z),
    ):
        with pytest.raises(ValueError, match="complex64"):
            refused()


def test_complex_numbers_go_through_files_checkpoints_and_the_command(job):
    spreading_on(3)
    np.save(job.folder / "x.npy", Z.astype(">c16"))
    weight = pt.Parameter(pt.load(job.folder / "x.npy"), "weight")
    pt.save_checkpoint([{"name": "weight", "data": weight}], job.folder / "saved")
    np.testing.assert_array_equal(pt.load_checkpoint(job.folder / "saved")["weight"].asnumpy(), Z)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        g (complex128[5,5] x) => (complex128[5,5] y) { y = MatMul(x, w) }""")
    model.graph.initializer.append(
        onnx.helper.make_tensor("w", onnx.TensorProto.COMPLEX128, (5, 5), Z.ravel())
    )
    onnx.save(model, job.folder / "model.onnx")
    job.call("run", "model.onnx", "-n", 3, "--input", "x=x.npy", "--output", ".", "--check")
    np.testing.assert_allclose(np.load(job.folder / "y.npy"), Z @ Z)
    job.call("run", "model.onnx", "-n", 2, "--random-inputs", "--check")


def test_a_scan_stacks_a_python_float_with_all_its_digits():
    _, times = pt.scan(lambda t, _: (t + 0.5, t), 1e9, xp.zeros(3))
    assert times.tolist() == [1e9, 1e9 + 0.5, 1e9 + 1]


def test_an_array_bounds_a_loop_inside_vmap():
    counted = pt.vmap(lambda end: pt.fori_loop(0, end, lambda i, total: total + i, xp.zeros(())))
    assert counted(xp.asarray([1, 4, 3])).tolist() == [0, 6, 3]
