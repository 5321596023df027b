"""Pooling."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pellucid.autodiff.arrays import BLOCK, STEEP, expand_like, ramp, reshape_like, scaled
from pellucid.autodiff.rules.convolution import Axis, axes_of, slide, transposed_convolution
from pellucid.autodiff.rules.indexing import scatter_add
from pellucid.autodiff.rules.pieces import Part, merged, total
from pellucid.autodiff.rules.rule import Rule, rule
from pellucid.autodiff.runtime import Spec, run
from pellucid.autodiff.tensor import Node, Tensor, apply, constant, op

_MOST_COMPARED_TAPS = 9


def max_pool(node: Node, g: Tensor, rectified: bool = False) -> Part:
    """Of equal values the first takes the gradient, as in PyTorch.

    `rectified` promises that `g` is zero wherever the maximum is not positive.
    """
    x = node.operands[0]
    window = {"kernel_shape": x.shape[2:], **node.attributes, "storage_order": 0}
    axes = axes_of(window, x.shape[2:], window["kernel_shape"])
    unpadded = all(a.before == 0 >= a.after(n) for a, n in zip(axes, g.shape[2:], strict=True))
    blocked = x.is_static and x.ndim == 4 and x.shape[1] % BLOCK == 0
    small = math.prod(window["kernel_shape"]) <= _MOST_COMPARED_TAPS
    if blocked and small and (rectified or unpadded) and all(a.dilation == 1 for a in axes):
        return _by_comparing(x, node.output, g, axes)
    _, winners = apply("MaxPool", [x], window, count=2)
    return scatter_add(g, winners, x)


def _by_comparing(x: Tensor, y: Tensor, g: Tensor, axes: Sequence[Axis]) -> Part:
    """Each tap in turn takes what is left of the gradient where it holds the maximum.

    These few passes in the blocked layout beat onnxruntime's scalar search for indices.
    """
    channels, parts = x.shape[1], []
    taps = list(itertools.product(*(range(axis.kernel) for axis in axes)))
    for tap in taps:
        spans = [
            axis._replace(kernel=abs(t - axis.before) + 1, before=max(axis.before - t, 0))
            for axis, t in zip(axes, tap, strict=True)
        ]
        picker = np.zeros((channels, 1, *(span.kernel for span in spans)))
        picker[:, 0, *(0 if span.before else -1 for span in spans)] = 1
        taken = g
        if tap != taps[-1]:
            shortfall = slide(x, constant(-picker), spans, y.shape[2:], channels) + y
            taken = g * ramp(shortfall, -STEEP, 1.0)
            g = scaled(taken, -1.0) + g
        parts.append(transposed_convolution(taken, constant(picker), channels, spans))
    return merged(parts) or total(parts, x)


def _average_pool(node: Node, g: Tensor) -> Part:
    x, kernel = node.operands[0], node.attributes["kernel_shape"]
    axes = axes_of(node.attributes, x.shape[2:], kernel)
    if tuple(kernel) == x.shape[2:] and not any(node.attributes.get("pads", [])):
        return _global_average_pool(node, g)
    # What each window is divided by depends on padding and ceil_mode, so ask the operator.
    ones = np.ones((1, 1, *x.shape[2:]), np.float32)
    (mean,) = run("AveragePool", [Spec.of(ones)], 1, node.attributes)
    inside = np.ones(())
    for axis, count in zip(axes, g.shape[2:], strict=True):
        read = np.add.outer(np.arange(count) * axis.stride, np.arange(axis.kernel) * axis.dilation)
        within = (read >= axis.before) & (read < axis.before + axis.size)
        inside = np.multiply.outer(inside, within.sum(1))
    share = mean / np.maximum(inside, 1)
    weights = np.ones((x.shape[1], 1, *kernel))
    if np.allclose(share, share.flat[0]):
        return transposed_convolution(g, constant(weights * share.flat[0]), x.shape[1], axes)
    return transposed_convolution(g * share, constant(weights), x.shape[1], axes)


def _global_average_pool(node: Node, g: Tensor) -> Tensor:
    x = node.operands[0]
    return expand_like(g / math.prod(x.shape[2:]), x)


def _max_unpool(node: Node, g: Tensor) -> Tensor:
    x, places = node.operands[:2]
    return reshape_like(op("GatherElements", g.reshape(-1), places.reshape(-1)), x)


RULES: dict[str, Rule] = {
    "MaxPool": rule(max_pool),
    "GlobalMaxPool": rule(max_pool),
    "AveragePool": rule(_average_pool),
    "GlobalAveragePool": rule(_global_average_pool),
    "MaxUnpool": rule(_max_unpool),
}
