"""Nine programs, each written once, with the pins that an expert would give it.

A program takes an `Expert`, and returns a function that does one more step of its loop. The
expert's plan is made in semi_auto_parallel, where an operator without a pin cuts the rows of the
arguments.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import partita as pt
from partita import nn, ops
from partita.common.initializer import Normal

Step = Callable[[], Any]
Cut = tuple[Any, ...]
Op = TypeVar("Op", bound=ops.Primitive)


@dataclass
class Expert:
    pins: bool  # If not, the search chooses.
    grid: Cut = ("*",)  # How many pieces a grid has along its first dimensions.

    def __call__(self, op: Op, *strategy: Cut) -> Op:
        return op.shard(strategy) if self.pins else op

    def blocks(self, dims: int) -> Cut:
        return (*self.grid, *[1] * dims)[:dims]


def _random(*shape: int, dtype: Any = np.float32, sigma: float = 1.0) -> pt.Tensor:
    """No rank makes more of it than its plan gives it."""
    return pt.Tensor(shape=shape, dtype=dtype, init=Normal(sigma))


def _loop(body: Callable[..., Any], *state: Any, fixed: tuple[Any, ...] = ()) -> Step:
    """Each step passes `fixed` and the state, and takes the results as the next state."""
    function = pt.jit(body)

    def step() -> Any:
        nonlocal state
        results = function(*fixed, *state)
        state = results if isinstance(results, tuple) else (results,)
        return state[0]

    return step


def heat_2d(expert: Expert, size: int = 2048) -> Step:
    """A periodic grid, shifted as np.roll would."""
    cut = expert.blocks(2)
    part, add = expert(ops.StridedSlice(), cut), expert(ops.Add(), cut, cut)
    scale = expert(ops.Mul(), cut, ())

    def rolled(u: pt.Tensor, axis: int, by: int) -> pt.Tensor:
        corner = [(size - by) % size if d == axis else 0 for d in range(2)]
        ends = [start or size for start in corner]
        pieces = [part(u, corner, (size, size), (1, 1)), part(u, (0, 0), ends, (1, 1))]
        return expert(ops.Concat(axis), cut, cut)(pieces)

    def body(u: pt.Tensor) -> pt.Tensor:
        around = add(add(add(rolled(u, 0, 1), rolled(u, 0, -1)), rolled(u, 1, 1)), rolled(u, 1, -1))
        return add(scale(u, 0.2), scale(around, 0.2))

    return _loop(body, _random(size, size, dtype=np.float64))


def heat_3d(expert: Expert, size: int = 192) -> Step:
    """A grid with zeros around it, and the slices of a seven-point stencil."""
    cut = expert.blocks(3)
    part, add = expert(ops.StridedSlice(), cut), expert(ops.Add(), cut, cut)

    def body(u: pt.Tensor) -> pt.Tensor:
        padded = expert(ops.Pad([(1, 1)] * 3), cut)(u)
        total = u
        for axis in range(3):
            for start in (0, 2):
                corner = [start if d == axis else 1 for d in range(3)]
                total = add(total, part(padded, corner, [at + size for at in corner], (1, 1, 1)))
        return expert(ops.Mul(), cut, ())(total, 1 / 7)

    return _loop(body, _random(size, size, size))


def k_means(expert: Expert, rows: int = 200_000) -> Step:
    def body(x: pt.Tensor, centres: pt.Tensor) -> pt.Tensor:
        whole = (1, 1)
        squares = expert(ops.Mul(), whole, whole)(centres, centres)
        lengths = expert(ops.ReduceSum(), whole)(squares, 1)
        products = expert(ops.MatMul(transpose_b=True), ("*", 1), whole)(x, centres)
        distances = expert(ops.Sub(), (1,), ("*", 1))(lengths, 2 * products)
        members = ops.one_hot(distances.argmin(1), 16, 1.0, 0.0)
        sums = expert(ops.MatMul(), (1, "*"), ("*", 1))(members.T, x)
        return sums / (members.sum(0).reshape(16, 1) + 1e-9)

    return _loop(body, _random(16, 64), fixed=(_random(rows, 64),))


def conjugate_gradients(expert: Expert, size: int = 6144) -> Step:
    """On a dense matrix. Each rank has some of its rows, and of each vector."""

    def block(at: tuple[slice, ...]) -> Any:
        i, j = np.ogrid[at]
        return 1 / (1 + np.abs(i - j)) ** 0.5

    def body(a: pt.Tensor, x: pt.Tensor, r: pt.Tensor, p: pt.Tensor) -> tuple[pt.Tensor, ...]:
        q = expert(ops.MatMul(), ("*", 1), (1,))(a, p)
        before = (r * r).sum() + 1e-20
        alpha = before / ((p * q).sum() + 1e-20)
        r = r - alpha * q
        return x + alpha * p, r, r + (r * r).sum() / before * p

    a, b = pt.Tensor.from_function((size, size), np.float32, block), np.ones(size, np.float32)
    return _loop(body, 0 * b, b, b, fixed=(a,))


def logistic_regression(expert: Expert, rows: int = 400_000) -> Step:
    """Gradient descent on a tall matrix, in float64."""
    w = pt.Parameter(_random(32, dtype=np.float64, sigma=0.1), "w")
    optimizer = nn.SGD([w], 0.1)

    def loss(x: pt.Tensor, y: pt.Tensor) -> pt.Tensor:
        scores = expert(ops.MatMul(), ("*", 1), (1,))(x, w)
        return ops.log(1 + ops.exp(-y * scores)).mean()

    def body(x: pt.Tensor, y: pt.Tensor) -> tuple[()]:
        optimizer(pt.grad(loss, None, [w])(x, y))
        return ()

    data = _random(rows, 32, dtype=np.float64), _random(rows, dtype=np.float64)
    function = pt.jit(body)
    return lambda: (function(*data), w)[1]


def all_pairs(expert: Expert, bodies: int = 1536) -> Step:
    """Each rank has some of the bodies, and sees where all are."""

    def body(x: pt.Tensor, v: pt.Tensor) -> tuple[pt.Tensor, ...]:
        own, all_ = x.T.reshape(3, bodies, 1), x.T.reshape(3, 1, bodies)
        apart = expert(ops.Sub(), (1, 1, 1), (1, "*", 1))(all_, own)
        pairs = (1, "*", 1)
        squares = expert(ops.Mul(), pairs, pairs)(apart, apart)
        distances = expert(ops.ReduceSum(), pairs)(squares, 0)
        softened = expert(ops.Add(), pairs[1:], ())(distances, 0.1)
        roots = expert(ops.Sqrt(), pairs[1:])(softened)
        cubes = expert(ops.Mul(), pairs[1:], pairs[1:])(softened, roots)
        pulls = expert(ops.RealDiv(), pairs, pairs[1:])(apart, cubes)
        forces = expert(ops.ReduceSum(), pairs)(pulls, 2)
        v = v + 1e-3 * expert(ops.Transpose(), (1, "*"))(forces, (1, 0))
        return x + 1e-3 * v, v

    return _loop(body, _random(bodies, 3), _random(bodies, 3))


def embedding(expert: Expert, rows: int = 100_000) -> Step:
    """Trains a table for bags of 20 words. Each rank has some columns of all rows."""
    table = pt.Parameter(_random(rows, 96, sigma=0.1), "table")
    head = pt.Parameter(_random(96, sigma=0.1), "head")
    optimizer = nn.SGD([table, head], 0.1)

    def loss(words: pt.Tensor, y: pt.Tensor) -> pt.Tensor:
        vectors = expert(ops.Gather(), (1, "*"), (1, 1))(table, words, 0)
        bags = expert(ops.ReduceSum(), (1, 1, "*"))(vectors, 1)
        scores = expert(ops.MatMul(), (1, "*"), ("*",))(bags, head)
        errors = expert(ops.Sub(), (1,), (1,))(scores, y)
        return expert(ops.ReduceMean(), (1,))(expert(ops.Mul(), (1,), (1,))(errors, errors))

    def body(words: pt.Tensor, y: pt.Tensor) -> tuple[()]:
        optimizer(pt.grad(loss, None, [table, head])(words, y))
        return ()

    random = np.random.default_rng(0)
    batch = pt.Tensor(random.integers(rows, size=(2048, 20))), pt.Tensor(np.ones(2048, np.float32))
    function = pt.jit(body)
    return lambda: (function(*batch), head)[1]


def u_net(expert: Expert, size: int = 384) -> Step:
    """Denoises one image again and again. Each rank has a block of it, at every scale."""
    cut = (1, 1, *expert.blocks(2))
    channels = [(4, 16), (16, 32), (32, 64), (96, 32), (48, 16), (16, 4)]
    weights = [pt.Parameter(_random(b, a, 3, 3, sigma=(4.5 * a) ** -0.5)) for a, b in channels]
    pool, join = expert(ops.MaxPool(2, 2), cut), expert(ops.Concat(1), cut, cut)
    enlarge = expert(ops.Resize(scales=(1.0, 1.0, 2.0, 2.0)), cut)

    def layer(x: pt.Tensor, number: int) -> pt.Tensor:
        convolve = ops.Conv2D(channels[number][1], 3, pad_mode="same")
        return expert(ops.Tanh(), cut)(expert(convolve, cut, (1, 1, 1, 1))(x, weights[number]))

    def body(image: pt.Tensor) -> pt.Tensor:
        fine = layer(image, 0)
        middle = layer(pool(fine), 1)
        coarse = layer(pool(middle), 2)
        middle = layer(join([enlarge(coarse), middle]), 3)
        return layer(layer(join([enlarge(middle), fine]), 4), 5)

    return _loop(body, _random(1, 4, size, size))


def recurrent(expert: Expert, batch: int = 192) -> Step:
    """Forty steps of a gated recurrent net. Each rank has some of the sequences."""
    w, u, g = (pt.Parameter(_random(256, 256, sigma=0.05)) for _ in range(3))
    times = expert(ops.MatMul(), ("*", 1), (1, 1))

    def body(x: pt.Tensor, h: pt.Tensor) -> pt.Tensor:
        for t in range(x.shape[1]):
            gate = ops.sigmoid(times(h, g))
            h = h + gate * (ops.tanh(times(h, w) + times(x[:, t], u)) - h)
        return h

    return _loop(body, _random(batch, 256), fixed=(_random(batch, 40, 256),))


PROGRAMS: dict[str, Callable[[Expert], Step]] = {
    "2-D stencil": heat_2d,
    "3-D stencil": heat_3d,
    "k-means": k_means,
    "conjugate gradients": conjugate_gradients,
    "logistic regression": logistic_regression,
    "all-pairs forces": all_pairs,
    "embedding table": embedding,
    "U-Net": u_net,
    "recurrent net": recurrent,
}


def start(name: str, ranks: int, expert: Expert, **settings: object) -> Step:
    """The program's step, after enough of them for its layouts to have settled."""
    mode = "semi_auto_parallel" if expert.pins else "auto_parallel"
    settings |= {"parallel_mode": mode, "device_num": ranks}
    pt.set_seed(0)
    program = PROGRAMS[name](expert)

    def step() -> Any:
        pt.set_auto_parallel_context(**settings)
        return program()

    for _ in range(4):
        step()
    return step
