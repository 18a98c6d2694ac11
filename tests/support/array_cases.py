"""Seeded random calls of each function of the array API standard.

A case is a function from Dice to the arguments of one call. Dicts at its end are the keywords.
"""

import zlib

import numpy as np

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS, FLOATS = SIGNED + UNSIGNED, ["float32", "float64"]
COMPLEX, BOOL = ["complex64", "complex128"], ["bool"]
REAL, INEXACT = INTEGERS + FLOATS, FLOATS + COMPLEX
NUMBERS = REAL + COMPLEX
ALL = NUMBERS + BOOL
SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf, 1.0, -1.0, 0.5, 2.0]


class Dice:
    def __init__(self, name, seed):
        self.rng, self.seed = np.random.default_rng([zlib.crc32(name.encode()), seed]), seed

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return self.pick(False, True)

    def shape(self, least=0, most=3, empty=True):
        sizes = (0,) * empty + (1, 2, 3, 3, 4, 5, 5, 7, 8)
        return tuple(self.pick(*sizes) for _ in range(self.between(least, most)))

    def dtype(self, kinds):
        """Consecutive seeds go through all of them."""
        return np.dtype(kinds[self.seed % len(kinds)])

    def values(self, dtype, shape, special=True):
        dtype = np.dtype(dtype)
        if dtype.kind == "c":
            x = np.empty(shape, dtype)
            x.real, x.imag = (self.values(x.real.dtype, shape, special) for _ in range(2))
            return x
        x = self.rng.normal(0, 3, shape) if dtype.kind == "f" else self.rng.integers(-9, 10, shape)
        x = np.array(x > 0 if dtype.kind == "b" else x).astype(dtype)
        if special and dtype.kind != "b":
            edges = SPECIAL if dtype.kind == "f" else [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
            x = np.where(
                self.rng.random(shape) < 0.3, self.rng.choice(np.array(edges, dtype), shape), x
            )
        return x

    def array(self, kinds=ALL, least=0, most=3, special=True, empty=True):
        return self.values(self.dtype(kinds), self.shape(least, most, empty), special)

    def partner(self, x, kinds):
        """A dtype that the standard promotes with that of x."""
        family = next(f for f in (BOOL, INEXACT, SIGNED + UNSIGNED[:3], UNSIGNED) if x.dtype in f)
        return self.pick(*(name for name in family if name in kinds))

    def pair(self, kinds=ALL, special=True, scalars=True):
        x = self.array(kinds, special=special)
        shape = [self.pick(size, size, 1) for size in x.shape[self.between(0, x.ndim) :]]
        y = self.values(self.partner(x, kinds), shape, special)
        if scalars and self.rng.random() < 0.2:
            y = self.values(x.dtype, (), special).item()
        return self.pick((x, y), (y, x))

    def axis(self, x):
        return self.between(-x.ndim, x.ndim - 1)

    def axes(self, x):
        some = tuple(int(d) - x.ndim * self.flag() for d in self.rng.permutation(x.ndim))
        return self.pick(None, some[: self.between(0, x.ndim)], *some[:1])

    def matrices(self, square=False, kinds=INEXACT, empty=True):
        shape = self.shape(2, 3, empty)
        return self.values(self.dtype(kinds), (*shape[:-1], shape[-1 - square]), special=False)

    def regular(self):
        a = self.matrices(square=True)
        return (a + 20 * np.eye(a.shape[-1])[::-1]).astype(a.dtype)

    def hermitian(self):
        a = self.regular()
        return a @ a.conj().mT

    def key(self, shape):
        def entry(size):
            ends = [self.pick(None, self.between(-size, size - 1) if size else 0) for _ in range(2)]
            part = slice(*ends, self.pick(None, 1, 2, 3, -1, -2))
            return self.pick(
                part, part, slice(None), self.between(-size, size - 1) if size else part
            )

        entries = [entry(size) for size in shape]
        start = self.between(0, len(shape))
        entries[start : self.between(start, len(shape))] = [...]
        return tuple(entries)


def _unary(kinds):
    return lambda d: (d.array(kinds),)


def _binary(kinds, special=True):
    return lambda d: d.pair(kinds, special)


def _nonnegative_second(kinds):
    def case(d):
        x, y = d.pair(kinds, scalars=False)
        return x, (y if y.dtype.kind in "fc" else np.asarray(np.abs(y % 7)))

    return case


def _reduction(kinds, special=True, empty=True, **keywords):
    def case(d):
        x = d.array(kinds, special=special, empty=empty)
        more = {name: d.pick(*choices) for name, choices in keywords.items()}
        return x, {"axis": d.axes(x), "keepdims": d.flag(), **more}

    return case


def _along(kinds, special=True, empty=True, **keywords):
    def case(d):
        x = d.array(kinds, 1, special=special, empty=empty)
        return x, {
            "axis": d.axis(x),
            **{name: d.pick(*choices) for name, choices in keywords.items()},
        }

    return case


def _shaped(d):
    return d.shape(), {"dtype": d.pick(None, d.dtype(ALL))}


def _like(d):
    return d.array(), {"dtype": d.pick(None, d.dtype(ALL[::-1]))}


def _several(d, along_own_axis):
    x = d.array(least=along_own_axis)
    axis = d.axis(x) if along_own_axis else d.between(-x.ndim - 1, x.ndim)
    shape = [
        d.between(0, 4) if along_own_axis and i == axis % x.ndim else n
        for i, n in enumerate(x.shape)
    ]
    return [x, d.values(d.partner(x, ALL), shape), x], {
        "axis": d.pick(axis, axis, None if along_own_axis else axis)
    }


def _taking(d, along):
    x = d.array(least=1, empty=False)
    axis = d.axis(x)
    shape = [d.between(0, 6) if i == axis % x.ndim else n for i, n in enumerate(x.shape)]
    return (
        x,
        d.rng.integers(-x.shape[axis], x.shape[axis], shape if along else shape[axis]),
        {"axis": axis},
    )


def _product(d):
    x = d.array(NUMBERS, 1, special=False)
    return x, d.values(d.partner(x, NUMBERS), x.shape[-1:] + d.shape(0, 1), special=False)


def _contraction(d):
    x = d.array(NUMBERS, special=False)
    count = d.between(0, x.ndim)
    shared = x.shape[x.ndim - count :]
    if d.flag():
        return x, d.values(x.dtype, shared + d.shape(0, 2), False), {"axes": count}
    pairs = (list(range(x.ndim - count, x.ndim)), list(range(-1, -count - 1, -1)))
    return x, d.values(x.dtype, d.shape(0, 2) + shared[::-1], False), {"axes": pairs}


def _vectors(d, length=None):
    x = d.array(NUMBERS, 1, special=False)
    x = x if length is None else d.values(x.dtype, (*x.shape, length), False)
    return x, d.values(x.dtype, x.shape[d.between(0, x.ndim - 1) :], False)


def _spectrum(kinds, many):
    def case(d):
        x = d.values(d.dtype(kinds), [n + 1 for n in d.shape(1, empty=False)], special=False)
        axes = tuple(map(int, d.rng.permutation(x.ndim)[: d.between(1, x.ndim)]))
        sizes = tuple(d.pick(1, 2, 6, 9, 12, 67) for _ in axes)
        where = (
            {"s": d.pick(None, sizes), "axes": axes}
            if many
            else {"n": d.pick(None, sizes[0]), "axis": axes[0]}
        )
        return x, {**where, "norm": d.pick("backward", "ortho", "forward")}

    return case


def _with(first, rest):
    """A case whose other arguments depend on its first."""

    def case(d):
        x = first(d)
        return x, *rest(d, x)

    return case


def _any(d):
    return d.array()


def _some(d):
    return d.array(least=1)


def _named(names, case):
    return dict.fromkeys(names.split(), case)


_ORDERS = (0, 1, 2, 3, -1.5, np.inf, -np.inf)
CASES = {
    **_named(
        "acos acosh asin asinh atan atanh cos cosh exp expm1 log log1p log2 log10", _unary(INEXACT)
    ),
    **_named("sin sinh sqrt tan tanh reciprocal", _unary(INEXACT)),
    **_named(
        "abs conj isfinite isinf isnan negative positive real round sign square", _unary(NUMBERS)
    ),
    **_named("ceil floor trunc", _unary(REAL)),
    **_named("unique_all unique_counts unique_inverse unique_values", _unary(REAL + BOOL)),
    **_named("add subtract multiply", _binary(NUMBERS)),
    **_named("equal not_equal", _binary(ALL)),
    **_named("floor_divide remainder maximum minimum", _binary(REAL)),
    **_named("less less_equal greater greater_equal", _binary(REAL)),
    **_named("atan2 copysign hypot logaddexp", _binary(FLOATS)),
    **_named("bitwise_and bitwise_or bitwise_xor", _binary(INTEGERS + BOOL)),
    **_named("logical_and logical_or logical_xor", _binary(BOOL)),
    **_named("bitwise_left_shift bitwise_right_shift", _nonnegative_second(INTEGERS)),
    "pow": _nonnegative_second(NUMBERS),
    "divide": _binary(INEXACT),
    "nextafter": _with(lambda d: d.array(FLOATS), lambda d, x: (d.values(x.dtype, x.shape),)),
    "imag": _unary(COMPLEX),
    "signbit": _unary(FLOATS),
    "logical_not": _unary(BOOL),
    "bitwise_invert": _unary(INTEGERS + BOOL),
    "clip": _with(
        lambda d: d.array(REAL),
        lambda d, x: (
            d.pick(None, 1, np.minimum(d.values(x.dtype, x.shape), 3)),
            d.pick(None, 3, 6),
        ),
    ),
    "where": lambda d: (
        d.values(bool, d.pick((), (1,))) if d.flag() else d.values(bool, (2, 1, 1, 1)),
        *d.pair(),
    ),
    **_named("zeros ones empty", _shaped),
    **_named("zeros_like ones_like empty_like", _like),
    "full": lambda d: (d.shape(), d.values(d.dtype(ALL), ()).item() if d.seed % 13 != 7 else 3),
    "full_like": _with(_any, lambda d, x: (d.values(x.dtype, ()).item(),)),
    "asarray": lambda d: (
        d.pick(d.array(ALL[:7] + ALL[8:]).tolist(), d.array()),
        {"copy": d.pick(None, True)},
    ),
    "from_dlpack": _unary(ALL),
    "arange": lambda d: (d.between(0, 5), d.pick(None, 0, 20), d.pick(1, 3, -2, 0.3)),
    "linspace": lambda d: (
        d.pick(0, -1.5, 2j),
        d.pick(0, 7.1),
        d.between(0, 9),
        {"endpoint": d.flag()},
    ),
    "eye": lambda d: (
        d.between(0, 6),
        d.pick(None, 4),
        {"k": d.between(-3, 3), "dtype": d.dtype(ALL)},
    ),
    "meshgrid": lambda d: (
        *(d.array(NUMBERS, 1, 1) for _ in range(d.between(1, 3))),
        {"indexing": d.pick("xy", "ij")},
    ),
    **_named("tril triu", lambda d: (d.array(least=2), {"k": d.between(-3, 3)})),
    "astype": lambda d: (
        np.abs(d.array(REAL + BOOL, special=False) * 1),
        d.dtype(ALL[3:] + ALL[:3]),
    ),
    "can_cast": lambda d: (d.dtype(ALL), np.dtype(d.partner(np.zeros(0, d.dtype(ALL)), ALL))),
    "result_type": lambda d: d.pair(),
    "isdtype": lambda d: (
        d.dtype(ALL),
        d.pick("integral", "numeric", ("bool", "real floating"), d.dtype(REAL)),
    ),
    "finfo": lambda d: (d.dtype(INEXACT),),
    "iinfo": lambda d: (d.dtype(INTEGERS),),
    "broadcast_arrays": lambda d: d.pair(scalars=False),
    "broadcast_shapes": lambda d: [x.shape for x in d.pair(scalars=False)],
    "broadcast_to": _with(
        _any, lambda d, x: (d.shape(0, 1) + tuple(4 if n == 1 else n for n in x.shape),)
    ),
    "concat": lambda d: _several(d, True),
    "stack": lambda d: _several(d, False),
    "unstack": _along(ALL),
    "expand_dims": _with(_any, lambda d, x: ({"axis": d.between(-x.ndim - 1, x.ndim)},)),
    "squeeze": _with(_any, lambda d, x: (tuple(i for i, n in enumerate(x.shape) if n == 1),)),
    "flip": _with(_any, lambda d, x: ({"axis": d.axes(x)},)),
    "moveaxis": _with(_some, lambda d, x: (d.axis(x), d.axis(x))),
    "permute_dims": _with(_any, lambda d, x: (tuple(map(int, d.rng.permutation(x.ndim))),)),
    "matrix_transpose": lambda d: (d.array(least=2),),
    "reshape": _with(_any, lambda d, x: (d.pick(x.shape[::-1], (-1,), (1, x.size)),)),
    "roll": _with(
        _some, lambda d, x: (d.between(-9, 9), {"axis": d.pick(None, d.axis(x), (0, -1))})
    ),
    "tile": _with(_any, lambda d, _: (d.shape(0, 2),)),
    "repeat": _with(
        _some, lambda d, x: (d.pick(0, 3, d.rng.integers(0, 4, x.shape[-1])), {"axis": -1})
    ),
    "take": lambda d: _taking(d, False),
    "take_along_axis": lambda d: _taking(d, True),
    "sum": _reduction(NUMBERS),
    "prod": lambda d: _reduction(NUMBERS, special=d.dtype(NUMBERS).kind != "c")(d),
    "mean": lambda d: _reduction(INEXACT, special=d.dtype(INEXACT).kind != "c")(d),
    **_named("var std", _reduction(FLOATS, correction=(0, 1, 0.5))),
    **_named("max min", _reduction(REAL, empty=False)),
    **_named("any all count_nonzero", _reduction(ALL)),
    **_named("argmax argmin", _along(REAL, empty=False, keepdims=(False, True))),
    "cumulative_sum": _along(NUMBERS, include_initial=(False, True)),
    "cumulative_prod": _along(NUMBERS, special=False, include_initial=(False, True)),
    "diff": _with(
        lambda d: d.array(NUMBERS, 1),
        lambda d, x: (
            {
                "axis": d.axis(x),
                "n": d.between(0, 3),
                "prepend": d.pick(None, x),
                "append": d.pick(None, x),
            },
        ),
    ),
    **_named("sort argsort", _along(REAL, descending=(False, True))),
    "nonzero": lambda d: (_some(d),),
    "searchsorted": lambda d: (
        np.sort(d.array(REAL, 1, 1)),
        d.array(REAL),
        {"side": d.pick("left", "right")},
    ),
    "isin": lambda d: (d.array(INTEGERS), d.array(INTEGERS)),
    "matmul": _product,
    "tensordot": _contraction,
    "vecdot": _vectors,
    "linalg.cross": lambda d: _vectors(d, 3),
    "linalg.outer": lambda d: (
        d.array(NUMBERS, 1, 1, special=False),
        d.array(NUMBERS, 1, 1, special=False),
    ),
    **_named("linalg.det linalg.slogdet linalg.inv", lambda d: (d.regular(),)),
    "linalg.solve": _with(
        Dice.regular, lambda d, a: (d.values(a.dtype, a.shape[-1:] + d.shape(0, 1), False),)
    ),
    "linalg.cholesky": lambda d: (d.hermitian(), {"upper": d.flag()}),
    **_named("linalg.eigh linalg.eigvalsh", lambda d: (d.hermitian(),)),
    "linalg.qr": lambda d: (d.matrices(), {"mode": d.pick("reduced", "complete")}),
    "linalg.svd": lambda d: (d.matrices(), {"full_matrices": d.flag()}),
    **_named("linalg.svdvals linalg.pinv", lambda d: (d.matrices(),)),
    "linalg.matrix_rank": lambda d: (d.matrices(empty=False), {"rtol": d.pick(None, 0.3)}),
    "linalg.matrix_power": lambda d: (d.regular(), d.between(-2, 5)),
    "linalg.diagonal": lambda d: (d.array(least=2), {"offset": d.between(-4, 4)}),
    "linalg.trace": lambda d: (d.array(NUMBERS, 2), {"offset": d.between(-4, 4)}),
    "linalg.vector_norm": _reduction(INEXACT, special=False, empty=False, ord=_ORDERS),
    "linalg.matrix_norm": lambda d: (
        d.matrices(empty=False),
        {"keepdims": d.flag(), "ord": d.pick("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)},
    ),
    **_named("fft.fft fft.ifft fft.irfft fft.hfft", _spectrum(COMPLEX, many=False)),
    **_named("fft.rfft fft.ihfft", _spectrum(FLOATS, many=False)),
    **_named("fft.fftn fft.ifftn fft.irfftn", _spectrum(COMPLEX, many=True)),
    "fft.rfftn": _spectrum(FLOATS, many=True),
    **_named("fft.fftfreq fft.rfftfreq", lambda d: (d.between(1, 9), {"d": d.pick(1.0, 0.3)})),
    **_named(
        "fft.fftshift fft.ifftshift",
        _with(lambda d: d.array(INEXACT, 1), lambda d, x: ({"axes": d.pick(None, d.axis(x))},)),
    ),
}
