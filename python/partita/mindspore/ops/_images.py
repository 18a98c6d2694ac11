"""Operators that resample images, and those on boxes in them."""

from typing import Any

import numpy as np

from partita import Tensor, ops
from partita.mindspore.ops._define import operator, publish


def _coordinates(align_corners: bool, half_pixel_centers: bool) -> str:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    return (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )


@operator
def ResizeNearestNeighbor(
    x: Tensor, *, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    rounding = "round_prefer_ceil" if align_corners or half_pixel_centers else "floor"
    return ops.resize(
        x, size, None, (2, 3), "nearest", _coordinates(align_corners, half_pixel_centers), rounding
    )


@operator
def ResizeBilinearV2(
    x: Tensor, size: Any, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    sizes = size.tolist() if isinstance(size, Tensor) else size
    return ops.resize(
        x, sizes, None, (2, 3), "linear", _coordinates(align_corners, half_pixel_centers)
    )


@operator
def GridSampler2D(
    x: Tensor,
    grid: Tensor,
    *,
    interpolation_mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    return ops.grid_sample(x, grid, interpolation_mode, padding_mode, align_corners)


def _sampled(images: Tensor, which: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Bilinear samples of images whose channels come last. Box i lies in the image `which[i]`, and
    is sampled at each of `rows[i]` and `columns[i]`. A place outside is moved to the border."""
    _, height, width, channels = images.shape

    def neighbours(places: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
        places = ops.clip_by_value(places, 0, size - 1)
        below = places.astype(np.int64)
        share = places - below.astype(places.dtype)
        return [(below, 1 - share), (ops.minimum(below + 1, size - 1), share)]

    pixels, first_row = images.reshape(-1, channels), which.astype(np.int64)[:, None, None] * height
    return ops.addn(
        [
            ops.gather(pixels, (first_row + row) * width + column) * (down * across)[..., None]
            for row, down in neighbours(rows[:, :, None], height)
            for column, across in neighbours(columns[:, None, :], width)
        ]
    )


def _both(rows: Tensor, columns: Tensor) -> Tensor:
    return (rows[:, :, None] & columns[:, None, :])[..., None]


@operator
def CropAndResize(
    x: Tensor,
    boxes: Tensor,
    box_index: Tensor,
    crop_size: Any,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """A box is its top, left, bottom and right, each from 0 to 1."""
    if method not in ("bilinear", "nearest"):
        raise NotImplementedError(f'the method is "bilinear" or "nearest", not {method!r}')
    places, inside = [], []
    for axis, count in enumerate(crop_size):
        first, last = (boxes[:, i, None] * (x.shape[axis + 1] - 1) for i in (axis, axis + 2))
        steps = np.linspace(0, 1, count, dtype=np.float32) if count > 1 else 0.5
        along = first * (1 - steps) + last * steps
        inside.append((along >= 0) & (along <= x.shape[axis + 1] - 1))
        places.append(ops.floor(along + 0.5) if method == "nearest" else along)
    crops = _sampled(x.astype(np.float32), box_index, *places)
    return ops.select(_both(*inside), crops, extrapolation_value)


@operator
def ROIAlign(
    features: Tensor,
    rois: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
    roi_end_mode: int = 1,
) -> Tensor:
    """A region is its image's number, and its left, top, right and bottom. Unlike ONNX's RoiAlign,
    this has gradients."""
    if sample_num < 1:
        raise NotImplementedError("Partita's ROIAlign needs a sample_num of at least 1")
    places, inside, rois = [], [], ops.stop_gradient(rois).astype(np.float32)
    for axis, bins in enumerate((pooled_height, pooled_width)):
        first = rois[:, 2 - axis, None] * spatial_scale
        length = (rois[:, 4 - axis, None] + roi_end_mode) * spatial_scale - first
        steps = (np.arange(bins * sample_num, dtype=np.float32) + 0.5) / (bins * sample_num)
        places.append(first + (length if roi_end_mode else ops.maximum(length, 1)) * steps)
        inside.append((places[-1] >= -1) & (places[-1] <= features.shape[axis + 2]))
    samples = _sampled(features.transpose(0, 2, 3, 1), rois[:, 0], *places)
    samples = ops.select(_both(*inside), samples, 0).transpose(0, 3, 1, 2)
    return ops.avg_pool(samples, sample_num, sample_num).astype(features.dtype)


@operator
def IOU(anchors: Tensor, truths: Tensor, *, mode: str = "iou") -> Tensor:
    """Boxes are their first and last pixels, so both borders count."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        return ops.maximum(high - low + 1, 0).prod(-1)

    a, b = anchors[None], truths[:, None]
    shared = area(ops.maximum(a[..., :2], b[..., :2]), ops.minimum(a[..., 2:], b[..., 2:]))
    of_truths = area(b[..., :2], b[..., 2:])
    return (
        shared / {"iou": area(a[..., :2], a[..., 2:]) + of_truths - shared, "iof": of_truths}[mode]
    )


@operator
def BoundingBoxEncode(
    anchors: Tensor,
    truths: Tensor,
    *,
    means: Any = (0.0, 0.0, 0.0, 0.0),
    stds: Any = (1.0, 1.0, 1.0, 1.0),
) -> Tensor:
    size, true_size = (boxes[:, 2:] - boxes[:, :2] + 1 for boxes in (anchors, truths))
    centre, true_centre = ((boxes[:, 2:] + boxes[:, :2]) / 2 for boxes in (anchors, truths))
    changes = ops.concat([(true_centre - centre) / size, ops.log(true_size / size)], 1)
    return (changes - Tensor(means, anchors.dtype)) / Tensor(stds, anchors.dtype)


@operator
def CheckValid(boxes: Tensor, image: Tensor) -> Tensor:
    """`image` is its height, its width and its scale."""
    last = image[1::-1] * image[2] - 1
    return (boxes[:, :2] >= 0).all(1) & (boxes[:, 2:] <= last).all(1)


publish(__name__)
