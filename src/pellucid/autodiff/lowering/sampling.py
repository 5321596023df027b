"""Operators that read an image between its pixels, as gathers and interpolation weights."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from pellucid.autodiff.arrays import cast, indicator, plus, swap
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.lowering.windows import geometry
from pellucid.autodiff.tensor import Tensor, constant, op

_CUBIC = -0.75


def _taps(position: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The pixels that a position reads along one axis, and their weights."""
    if mode == "nearest":
        return [(op("Round", position), position * 0 + 1)]
    low = op("Floor", position)
    t = position - low
    if mode == "linear":
        return [(low, 1 - t), (low + 1, t)]
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * _CUBIC for d in (t + 1, 2 - t)]
    return [(low - 1, far[0]), (low, near[0]), (low + 1, near[1]), (low + 2, far[1])]


def _reflected(position: Tensor, low: float, high: float) -> Tensor:
    span = max(high - low, 1e-6)
    folded = op("Mod", op("Abs", position - low), 2 * span, fmod=1)
    return high - op("Abs", folded - span)


def _sample(x: Tensor, taps: Sequence[Sequence[tuple[Tensor, Tensor]]]) -> Tensor:
    """Weighted sums of `x`, zero outside it. Taps are (batch, 1, points) for each image axis."""
    sizes, flat = x.shape[2:], x.reshape(*x.shape[:2], -1)
    axes = []
    for axis, some in enumerate(taps):
        stride, reads = math.prod(sizes[axis + 1 :]), []
        for pixel, weight in some:
            safe = op("Clip", pixel, 0, sizes[axis] - 1)
            reads.append((cast(safe, np.int64) * stride, weight * indicator("Equal", safe, pixel)))
        axes.append(reads)
    terms = []
    for corner in itertools.product(*axes):
        offsets, weights = zip(*corner, strict=True)
        places = op("Expand", plus(*offsets), [1, x.shape[1], 1])
        weight = functools.reduce(operator.mul, weights)
        terms.append(op("GatherElements", flat, places, axis=2) * weight)
    return plus(*terms)


def _grid_sample(call: Call) -> Tensor:
    x, grid = call[0], call[1]
    mode = call.get("mode", "linear").removeprefix("bi")
    padding, margin = call.get("padding_mode", "zeros"), 0 if call.get("align_corners") else 0.5
    points = swap(grid.reshape(x.shape[0], -1, grid.shape[-1]))
    taps = []
    for axis, size in enumerate(x.shape[2:]):
        low, high = -margin, size - 1 + margin
        row = x.ndim - 3 - axis  # The grid lists x first.
        some = _taps((points.slice(1, row, row + 1) + 1) * ((high - low) / 2) + low, mode)
        if padding == "reflection":
            some = [(op("Round", _reflected(pixel, low, high)), weight) for pixel, weight in some]
        elif padding == "border":
            some = [(op("Clip", pixel, 0, size - 1), weight) for pixel, weight in some]
        taps.append(some)
    return _sample(x, taps).reshape(*x.shape[:2], *grid.shape[1:-1])


def _deformable_conv(call: Call) -> Tensor:
    x, weights, offsets = call[0], call[1], call[2]
    kernel, size, rank = weights.shape[2:], offsets.shape[2:], x.ndim - 2
    parts = x.shape[0] * call.get("offset_group", 1)
    offsets = offsets.reshape(parts, math.prod(kernel), rank, -1)
    tap, place = np.indices(kernel).reshape(rank, -1), np.indices(size).reshape(rank, -1)
    window, taps = geometry(call, kernel), []
    for axis in range(rank):
        start = place[axis] * window["strides"][axis] - window["pads"][axis]
        regular = np.add.outer(tap[axis] * window["dilations"][axis], start)
        shifts = offsets.slice(2, axis, axis + 1).reshape(parts, 1, -1)
        taps.append(_taps(shifts + regular.ravel(), "linear"))
    columns = _sample(x.reshape(parts, -1, *x.shape[2:]), taps)
    if mask := call.optional(4):
        columns = columns * mask.reshape(parts, 1, -1)
    return op(
        "Conv",
        columns.reshape(x.shape[0], -1, *size),
        weights.reshape(weights.shape[0], -1, *[1] * rank),
        call.optional(3),
        group=call.get("group", 1),
    )


def _bin_weights(call: Call, axis: int, bins: int) -> Tensor:
    """How much of each pixel along one axis is in each bin, as (regions, 1, bins, pixels)."""
    size = call[0].shape[axis]
    corners = op("Unsqueeze", call[1] * call.get("spatial_scale", 1.0), [2, 3])
    start, end = (corners.slice(1, i, i + 1) for i in (3 - axis, 5 - axis))
    if call.get("coordinate_transformation_mode", "half_pixel") == "half_pixel":
        start, width = start - 0.5, (end - start) / bins
    else:
        width = op("Max", end - start, 1) / bins
    ratio = call.get("sampling_ratio")
    count = constant(float(ratio)) if ratio else op("Max", op("Ceil", width), 1)
    samples = op("Unsqueeze", op("Range", 0.0, op("ReduceMax", count, keepdims=0), 1.0), [1])
    at = start + width * (np.arange(bins).reshape(-1, 1, 1) + (samples + 0.5) / count)
    used = indicator("Less", samples, count) * indicator(
        "LessOrEqual", op("Abs", at - (size - 1) / 2), (size + 1) / 2
    )
    hats = op("Relu", 1 - op("Abs", op("Clip", at, 0, size - 1) - np.arange(size)))
    return op("Unsqueeze", (hats * (used / count)).sum([2]), [1])


def _roi_align(call: Call) -> Tensor:
    if call.get("mode", "avg") != "avg":
        return call.unchanged()[0]
    images = call[0] if call[0].shape[0] == 1 else op("Gather", call[0], call[2])
    rows = _bin_weights(call, 2, call.get("output_height", 1))
    return rows @ images @ swap(_bin_weights(call, 3, call.get("output_width", 1)))


LOWERINGS: dict[str, Lowering] = {
    "GridSample": _grid_sample,
    "com.microsoft.GridSample": _grid_sample,
    "DeformConv": _deformable_conv,
    "RoiAlign": _roi_align,
}
