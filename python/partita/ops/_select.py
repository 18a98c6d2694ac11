"""Operators whose results' sizes depend on data. In a graph, each splits it."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita.ops._operator import Operator, as_tensor, with_settings
from partita.ops._shape import broadcast_to

__all__ = [
    "Compress", "NonMaxSuppression", "NonZero", "Unique", "compress", "masked_select",
    "non_max_suppression", "nonzero", "unique",
]  # fmt: skip


class NonZero(Operator):
    """A row with the coordinates of each element that is not zero, as NumPy's argwhere gives."""

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._results_of_size_from_data(node_of("NonZero", x))[0].T


def nonzero(x: ArrayLike) -> Tensor:
    """A row with the coordinates of each element that is not zero, as NumPy's argwhere gives."""
    return NonZero()(x)


@with_settings
class Compress(Operator):
    """The slices of x along an axis where `condition` is true. Without an axis, the elements."""

    axis: int | None = None

    def __call__(self, x: ArrayLike, condition: ArrayLike) -> Tensor:
        node = node_of("Compress", x, condition, own_dtype=[1], axis=self.axis)
        return self._results_of_size_from_data(node)[0]


def compress(x: ArrayLike, condition: ArrayLike, axis: int | None = None) -> Tensor:
    """The slices of x along an axis where `condition` is true. Without an axis, the elements."""
    return Compress(axis)(x, condition)


def masked_select(x: ArrayLike, mask: ArrayLike) -> Tensor:
    """The elements of x where `mask` is true, in a row. The mask is broadcast."""
    x = as_tensor(x)
    return compress(x, broadcast_to(mask, x.shape))


@with_settings
class Unique(Operator):
    """The distinct elements, or slices along an axis: sorted, or in the order in which they first
    come. Then the first place of each, which of them each of x is, and how often each comes."""

    axis: int | None = None
    sorted: bool = True

    def __call__(self, x: ArrayLike) -> tuple[Tensor, ...]:
        return self._results_of_size_from_data(
            node_of("Unique", x, axis=self.axis, sorted=self.sorted)
        )


def unique(x: ArrayLike, axis: int | None = None, sorted: bool = True) -> tuple[Tensor, ...]:
    """The distinct elements, or slices along an axis: sorted, or in the order in which they first
    come. Then the first place of each, which of them each of x is, and how often each comes."""
    return Unique(axis, sorted)(x)


@with_settings
class NonMaxSuppression(Operator):
    """A row of image, class and box for each box that overlaps no better one by more than
    `iou_threshold`. `boxes` is [images, boxes, 4], with two corners each, and `scores` is
    [images, classes, boxes]."""

    max_per_class: int = 2**62
    iou_threshold: float = 0.5
    score_threshold: float | None = None

    def __call__(self, boxes: ArrayLike, scores: ArrayLike) -> Tensor:
        node = node_of(
            "NonMaxSuppression",
            boxes,
            scores,
            max_output_boxes_per_class=self.max_per_class,
            iou_threshold=self.iou_threshold,
            score_threshold=self.score_threshold,
        )
        return self._results_of_size_from_data(node)[0]


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_per_class: int = 2**62,
    iou_threshold: float = 0.5,
    score_threshold: float | None = None,
) -> Tensor:
    """A row of image, class and box for each box that overlaps no better one by more than
    `iou_threshold`. `boxes` is [images, boxes, 4], with two corners each, and `scores` is
    [images, classes, boxes]."""
    return NonMaxSuppression(max_per_class, iou_threshold, score_threshold)(boxes, scores)
