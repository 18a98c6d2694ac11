"""The standard's Fourier transforms. Each axis is transformed while another is cut."""

import operator
from collections.abc import Sequence

from numpy.typing import DTypeLike

from partita._types import Ints, ints_of
from partita.array._apply import (
    FLOAT,
    Like,
    apply,
    array_of,
    axes_of,
    axis_of,
    cast,
    chosen,
    inexact,
    part,
    positions,
    promoted,
    require,
)
from partita.array._array import Array, check_device
from partita.array._elementwise import conj
from partita.array._manipulation import pad, roll

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Sizes = Sequence[int] | None
_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}  # Of 1/n, in a forward transform.
_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward"}


def _with_length(x: Array, axis: int, length: int) -> Array:
    if length <= x.shape[axis]:
        return part(x, axis, 0, length)
    return pad(x, [(0, length - size if d == axis else 0) for d, size in enumerate(x.shape)])


def _transform(
    x: Array, n: int | None, axis: int, norm: str | None, inverse: bool, half: bool = False
) -> Array:
    axis = axis_of(axis, x.ndim)
    to_real = half and inverse
    length = (
        (2 * (x.shape[axis] - 1) if to_real else x.shape[axis]) if n is None else operator.index(n)
    )
    if length < 1:
        raise ValueError(f"a Fourier transform has at least 1 point, not {length}")
    if norm not in _POWERS:
        raise ValueError(f'norm is "backward", "ortho" or "forward", not {norm!r}')
    x = _with_length(x, axis, length // 2 + 1 if to_real else length)
    x = require(inexact(x), "f", "rfft") if half and not inverse else promoted(x, 0j)[0]
    scale = float(length) ** -(1 - _POWERS[norm] if inverse else _POWERS[norm])
    return apply(
        "Fourier",
        x,
        axis=axis,
        inverse=int(inverse),
        real_length=length if to_real else 0,
        scale=scale,
    )


def fft(x: Like, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    return _transform(array_of(x), n, axis, norm, inverse=False)


def ifft(x: Like, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    return _transform(array_of(x), n, axis, norm, inverse=True)


def rfft(x: Like, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    return _transform(array_of(x), n, axis, norm, inverse=False, half=True)


def irfft(x: Like, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    return _transform(array_of(x), n, axis, norm, inverse=True, half=True)


def hfft(x: Like, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    return irfft(conj(x), n=n, axis=axis, norm=_OPPOSITE.get(norm, norm))


def ihfft(x: Like, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    return conj(rfft(x, n=n, axis=axis, norm=_OPPOSITE.get(norm, norm)))


def _lengths(x: Array, s: Sizes, axes: Sizes) -> list[tuple[int, int | None]]:
    """Each axis, and its length if that is given."""
    along = range(-len(s) if s is not None else -x.ndim, 0) if axes is None else ints_of(axes)
    if s is not None and len(s) != len(along):
        raise ValueError(f"the sizes {s} do not fit the axes {axes}")
    sizes = [None] * len(along) if s is None else s
    return [
        (axis_of(d, x.ndim), x.shape[d] if n == -1 else n)
        for d, n in zip(along, sizes, strict=True)
    ]


def _along_each(
    x: Array, lengths: Sequence[tuple[int, int | None]], norm: str, inverse: bool
) -> Array:
    for axis, n in lengths:
        x = _transform(x, n, axis, norm, inverse)
    return x.copy()


def fftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Array:
    x = array_of(x)
    return _along_each(x, _lengths(x, s, axes)[::-1], norm, inverse=False)


def ifftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Array:
    x = array_of(x)
    return _along_each(x, _lengths(x, s, axes), norm, inverse=True)


def rfftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Array:
    *others, (axis, n) = _lengths(x := array_of(x), s, axes)
    return _along_each(rfft(x, n=n, axis=axis, norm=norm), others[::-1], norm, inverse=False)


def irfftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Array:
    *others, (axis, n) = _lengths(x := array_of(x), s, axes)
    return irfft(_along_each(x, others, norm, inverse=True), n=n, axis=axis, norm=norm)


def fft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Array:
    return fftn(x, s, axes, norm)


def ifft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Array:
    return ifftn(x, s, axes, norm)


def rfft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Array:
    return rfftn(x, s, axes, norm)


def irfft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Array:
    return irfftn(x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: object = None
) -> Array:
    check_device(device)
    places = positions(operator.index(n))
    return array_of(cast(chosen(2 * places < n, places, places - n), FLOAT) * (1 / (n * d)), dtype)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: object = None
) -> Array:
    check_device(device)
    return array_of(cast(positions(operator.index(n) // 2 + 1), FLOAT) * (1 / (n * d)), dtype)


def _shifted(x: Array, axes: Ints | None, direction: int) -> Array:
    along = axes_of(axes, x.ndim)
    return roll(x, [direction * (x.shape[d] // 2) for d in along], axis=along)


def fftshift(x: Like, /, axes: Ints | None = None) -> Array:
    return _shifted(array_of(x), axes, 1)


def ifftshift(x: Like, /, axes: Ints | None = None) -> Array:
    return _shifted(array_of(x), axes, -1)
