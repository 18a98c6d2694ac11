"""Operators that read images at places which are data."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita._types import Ints, ints_of
from partita.ops._operator import Operator, with_settings

__all__ = ["AffineGrid", "GridSample", "affine_grid", "grid_sample"]


@with_settings
class GridSample(Operator):
    """The images' values at the points of `grid`, whose coordinates run from -1 to 1, the last
    dimension's first. The modes are PyTorch's."""

    mode: str = "bilinear"
    padding_mode: str = "zeros"
    align_corners: bool = False

    def __call__(self, x: ArrayLike, grid: ArrayLike) -> Tensor:
        return self._result_of(
            node_of(
                "GridSample",
                x,
                grid,
                mode=self.mode,
                padding_mode=self.padding_mode,
                align_corners=self.align_corners,
            )
        )


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """The images' values at the points of `grid`, whose coordinates run from -1 to 1, the last
    dimension's first. The modes are PyTorch's."""
    return GridSample(mode, padding_mode, align_corners)(x, grid)


@with_settings
class AffineGrid(Operator):
    """The grid with which `grid_sample` applies the affine maps `theta` to images of this size."""

    align_corners: bool = False

    def __call__(self, theta: ArrayLike, size: Ints) -> Tensor:
        return self._result_of(
            node_of("AffineGrid", theta, size=ints_of(size), align_corners=self.align_corners)
        )


def affine_grid(theta: ArrayLike, size: Ints, align_corners: bool = False) -> Tensor:
    """The grid with which `grid_sample` applies the affine maps `theta` to images of this size."""
    return AffineGrid(align_corners)(theta, size)
