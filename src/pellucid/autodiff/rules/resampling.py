"""Resize and Pad. Both act on each axis as a matrix, which is read off the operator itself.

So every mode, rounding and edge case is differentiated exactly as onnxruntime computes it.
"""

import numpy as np

from pellucid.autodiff.arrays import known, pad
from pellucid.autodiff.rules.rule import Rule, rule
from pellucid.autodiff.runtime import Array, Spec, run
from pellucid.autodiff.tensor import Node, Tensor, op

_MOST_PROBED_ELEMENTS = 1 << 22


def _along(g: Tensor, axis: int, matrix: Array) -> Tensor:
    """Multiply one axis by a matrix shaped (inputs, outputs)."""
    if axis == g.ndim - 1:
        return g @ matrix.T
    shape = (*g.shape[:axis], len(matrix), *g.shape[axis + 1 :])
    rows = g.reshape(-1, g.shape[axis], int(np.prod(g.shape[axis + 1 :])))
    return (matrix @ rows).reshape(*shape)


def _argument(node: Node, index: int, what: str) -> Array | None:
    given = node.optional(index)
    return known(given, what) if given and given.size else None


def _resize_matrix(node: Node, axes: list[int], axis: int, cropping: bool) -> Array:
    """Resize unit impulses along one axis."""
    x, size = node.operands[0], node.operands[0].shape[axis]
    attributes = {**node.attributes, "axes": [2, 3], "extrapolation_value": 0.0}
    position, width = axes.index(axis), 1
    box = _argument(node, 1, "region") if cropping else None
    scales, sizes = _argument(node, 2, "scales"), _argument(node, 3, "sizes")
    # The second axis is resized too, or an unchanged length would be taken for a plain copy.
    if box is not None:
        box = np.array([box[position], 0, box[len(axes) + position], 1], np.float32)
    if scales is not None:
        scales = np.array([scales[position], 2], np.float32)
    elif sizes is not None:
        other = 2
        if (policy := attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            ratios = sizes / np.take(x.shape, axes)
            ruling = ratios.argmin() if policy == "not_larger" else ratios.argmax()
            width, other = x.shape[axes[ruling]], sizes[ruling]
        sizes = np.array([sizes[position], other], np.int64)
    rows = []
    step = max(_MOST_PROBED_ELEMENTS // (size * width), 1)
    for start in range(0, size, step):
        impulses = np.eye(min(step, size - start), size, start, np.float32)
        given = (impulses[None, :, :, None].repeat(width, 3), box, scales, sizes)
        specs = [None if a is None else Spec.of(a) for a in given]
        rows.append(run("Resize", specs, 1, attributes)[0][0, :, :, 0])
    return np.concatenate(rows)


def _repeats(matrix: Array) -> int:
    """How many times each input is copied in a row, or 0 if the matrix does anything else."""
    times = matrix.shape[1] // len(matrix)
    return times if times and np.array_equal(matrix, np.eye(len(matrix)).repeat(times, 1)) else 0


def _resize(node: Node, g: Tensor) -> Tensor:
    x = node.operands[0]
    axes = [a % x.ndim for a in node.attributes.get("axes", range(x.ndim))]
    scales = _argument(node, 2, "scales")
    cropping = node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if x.shape == g.shape and not cropping:
        return g
    matrices = {
        axis: _resize_matrix(node, axes, axis, cropping)
        for i, axis in enumerate(axes)
        if x.shape[axis] != g.shape[axis] or cropping or (scales is not None and scales[i] != 1)
    }
    if x.ndim == 4 and sorted(matrices) == [2, 3]:
        block = [_repeats(matrices[2]), _repeats(matrices[3])]
        if all(block):
            ones = np.ones((x.shape[1], 1, *block))
            return op("Conv", g, ones, group=x.shape[1], strides=block)
    for axis in sorted(matrices, key=lambda axis: x.shape[axis] / g.shape[axis]):
        g = _along(g, axis, matrices[axis])
    return g


def _pad(node: Node, g: Tensor) -> Tensor:
    x, mode = node.operands[0], node.attributes.get("mode", "constant")
    axes = _argument(node, 3, "axes")
    given, amounts = known(node.operands[1], "pads").reshape(2, -1), np.zeros((2, x.ndim), int)
    amounts[:, slice(None) if axes is None else axes] = given
    if mode == "constant":
        return pad(g, *(-amounts).tolist())
    for axis, (before, after) in enumerate(amounts.T):
        if before or after:
            kept = np.arange(x.shape[axis])[max(-before, 0) : x.shape[axis] + min(after, 0)]
            sources = np.pad(kept, (max(before, 0), max(after, 0)), mode)
            g = _along(g, axis, np.equal.outer(np.arange(x.shape[axis]), sources))
    return g


def _pad_value(node: Node, g: Tensor) -> Tensor:
    return (g.sum() - _pad(node, g).sum()).reshape(*node.operands[2].shape)


RULES: dict[str, Rule] = {"Resize": rule(_resize), "Pad": rule(_pad, None, _pad_value)}
