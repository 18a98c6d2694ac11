"""Seeded random programs of loops, branches and transformations, for Partita and JAX alike."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import partita as pt
from partita import ops

jax.config.update("jax_enable_x64", True)

ROWS, COLUMNS = 5, 4  # Every value of a program is such a matrix.


JAX = SimpleNamespace(
    tanh=jnp.tanh, sin=jnp.sin, where=jnp.where, concat=jnp.concatenate, cumsum=jnp.cumsum,
    softmax=lambda x, axis: jax.nn.softmax(x, axis), take=lambda x, i, axis: jnp.take(x, i, axis),
    argmax=jnp.argmax, det=jnp.linalg.det, cut=lambda x, pieces: x,
    segment_sum=jax.ops.segment_sum, add_at=lambda x, i, u: x.at[i].add(u),
    scan=jax.lax.scan, fori_loop=jax.lax.fori_loop, while_loop=jax.lax.while_loop,
    cond=jax.lax.cond, vmap=jax.vmap, grad=jax.grad, jacfwd=jax.jacfwd, jacrev=jax.jacrev,
    jvp=jax.jvp, vjp=jax.vjp,
)  # fmt: skip

PARTITA = SimpleNamespace(
    tanh=ops.tanh, sin=ops.sin, where=ops.select, concat=ops.concat, cumsum=ops.cumsum,
    softmax=ops.softmax, take=ops.gather, argmax=ops.argmax, det=ops.det,
    cut=lambda x, pieces: ops.Identity().shard((pieces,))(x),
    segment_sum=ops.unsorted_segment_sum,
    add_at=lambda x, i, u: ops.tensor_scatter_add(x, i[..., None], u),
    scan=pt.scan, fori_loop=pt.fori_loop, while_loop=pt.while_loop, cond=pt.cond,
    vmap=pt.vmap, grad=pt.grad, jacfwd=pt.jacfwd, jacrev=pt.jacrev, jvp=pt.jvp, vjp=pt.vjp,
)  # fmt: skip

# Each takes the library and two matrices.
PLAIN = [
    lambda m, a, b: m.tanh(a * b + 0.3),
    lambda m, a, b: m.sin(a) - b / 2,
    lambda m, a, b: m.tanh(a @ b.T @ a / 4),
    lambda m, a, b: a - b.mean(0) * a.sum(1)[:, None] / 4,
    lambda m, a, b: m.softmax(a, 0) + m.softmax(b, -1),
    lambda m, a, b: m.concat([a[1:], b[:1]], 0),
    lambda m, a, b: a[::-1] + b.reshape(COLUMNS, ROWS).T / 2,
    lambda m, a, b: m.where(a > b + 0.0123, a, b * b),
    lambda m, a, b: m.cumsum(a, 1) / 3,
    lambda m, a, b: m.take(a, m.argmax(b + TIES, 1), 0),
    lambda m, a, b: m.segment_sum(a, m.argmax(b + TIES, 1), ROWS) / 2,
    lambda m, a, b: m.add_at(b, m.argmax(a + TIES, 0), a[1:]) / 2,
    lambda m, a, b: a * (a[0] @ b[1]) / 4 + (b @ a[2])[:, None] / 4,
    lambda m, a, b: b * m.tanh(m.det(a[:COLUMNS] / 4 + np.eye(COLUMNS))),
]
TIES = np.random.default_rng(0).random((ROWS, COLUMNS)) / 1000  # Keeps rounding out of an argmax.


class Program:
    """A function of a library and two matrices. Its choices are all made when it is created."""

    def __init__(self, rng, ranks, depth, differentiated=False, batched=False):
        self.steps = [
            self._step(rng, ranks, depth, differentiated, batched)
            for _ in range(rng.integers(1, 4))
        ]
        self.picks = rng.random(len(self.steps))
        ways = [
            (p, q) for p in range(1, ranks + 1) for q in range(1, ranks + 1) if ranks % (p * q) == 0
        ]
        self.cut = None if batched or rng.random() < 0.5 else ways[rng.integers(len(ways))]

    def __call__(self, m, a, b):
        values = [a, m.cut(b, self.cut) if self.cut else b]
        for step, pick in zip(self.steps, self.picks, strict=True):
            values.append(step(m, values[-1], values[int(pick * (len(values) - 1))]))
        return values[-1]

    @staticmethod
    def _step(rng, ranks, depth, differentiated, batched):
        if depth == 0 or rng.random() < 0.35:
            return PLAIN[rng.integers(len(PLAIN))]
        kinds = [kind for kind in NESTED if not (differentiated and kind is _while)]
        kind = kinds[rng.integers(len(kinds))]
        differentiated |= kind in (_grad, _vjp, _jacrev)
        batched |= kind in (_vmap, _jacfwd, _jacrev)
        f, g = (Program(rng, ranks, depth - 1, differentiated, batched) for _ in range(2))
        number = int(rng.integers(4))
        return lambda m, a, b: kind(m, f, g, number, a, b)


def _scan(m, f, g, number, a, b):
    def turn(state, row):
        return (state[1], f(m, state[0], b * row)), g(m, state[1], a).sum(0) / 4

    (p, q), rows = m.scan(turn, (a, b), a, reverse=number % 2 == 1)
    return m.tanh(p + q + rows)


def _fori(m, f, g, number, a, b):
    return m.fori_loop(1, 1 + number, lambda i, x: f(m, x, b) / i + a[i], a)


def _while(m, f, g, number, a, b):
    def going(state):
        return state["spent"] < number + 0.05

    def turn(state):
        x = m.tanh(f(m, state["x"], b))
        return {"x": x, "spent": state["spent"] + 0.6 + x[0, 0] * x[0, 0]}

    return m.while_loop(going, turn, {"spent": a[0, 0] * a[0, 0], "x": a})["x"]


def _cond(m, f, g, number, a, b):
    return m.cond(a[number, 0] > 0.0123, lambda x: f(m, x, b), lambda x: g(m, b, x), a)


def _vmap(m, f, g, number, a, b):
    both = m.concat([a[:, None], b[:, None], (a * b)[:, None]], 1)
    other = (both[::-1], 1) if number % 2 else (b, None)
    return m.vmap(lambda x, y: f(m, x, y), (1, other[1]), 2)(both, other[0]).mean(2)


def _grad(m, f, g, number, a, b):
    return m.tanh(m.grad(lambda x, y: (f(m, x, y) * a).sum(), number % 2)(a, b))


def _jvp(m, f, g, number, a, b):
    y, tangent = m.jvp(lambda x, y: f(m, x, y), (a, b), (b, m.sin(a)))
    return m.tanh(y + tangent)


def _vjp(m, f, g, number, a, b):
    y, pull = m.vjp(lambda x, y: f(m, x, y), a, b)
    return m.tanh(sum(pull(m.sin(y))))


def _jacfwd(m, f, g, number, a, b):
    return m.tanh(m.jacfwd(lambda row: f(m, a * row, b).sum(1))(b[number]))


def _jacrev(m, f, g, number, a, b):
    return m.tanh(m.jacrev(lambda row: f(m, a * row, b).sum(1))(b[number]))


NESTED = [_scan, _fori, _while, _cond, _vmap, _grad, _jvp, _vjp, _jacfwd, _jacrev]
