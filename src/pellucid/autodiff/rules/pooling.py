"""Pooling."""

import math

import numpy as np

from pellucid.autodiff.arrays import expand_like, reshape_like
from pellucid.autodiff.rules.convolution import axes_of, transposed_convolution
from pellucid.autodiff.rules.indexing import scatter_add
from pellucid.autodiff.rules.pieces import Part
from pellucid.autodiff.rules.rule import rule
from pellucid.autodiff.runtime import Spec, run
from pellucid.autodiff.tensor import Node, Tensor, apply, constant, op


def max_pool(node: Node, g: Tensor) -> Part:
    """Of equal values the first takes the gradient, as in PyTorch."""
    x = node.operands[0]
    window = {"kernel_shape": x.shape[2:], **node.attributes, "storage_order": 0}
    _, winners = apply("MaxPool", [x], window, count=2)
    return scatter_add(g, winners, x)


def _average_pool(node: Node, g: Tensor) -> Part:
    x, kernel = node.operands[0], node.attributes["kernel_shape"]
    axes = axes_of(node.attributes, x.shape[2:], kernel)
    if tuple(kernel) == x.shape[2:] and not any(node.attributes.get("pads", [])):
        return _global_average_pool(node, g)
    # What each window is divided by depends on padding and ceil_mode, so ask the operator.
    ones = np.ones((1, 1, *x.shape[2:]), np.float32)
    (mean,) = run("AveragePool", [Spec(ones.dtype, ones.shape, ones)], 1, node.attributes)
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


RULES = {
    "MaxPool": rule(max_pool),
    "GlobalMaxPool": rule(max_pool),
    "AveragePool": rule(_average_pool),
    "GlobalAveragePool": rule(_global_average_pool),
    "MaxUnpool": rule(_max_unpool),
}
