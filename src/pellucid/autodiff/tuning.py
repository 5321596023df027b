"""Rewrites that change no result beyond rounding, and that onnxruntime runs faster on a CPU.

Between convolutions onnxruntime holds tensors in a blocked layout, but only through a few
operators on tensors of one shape. Any other costs a change of layout on each side.
"""

import math
from collections.abc import Sequence

import numpy as np

from pellucid import winograd
from pellucid.autodiff.arrays import BLOCK, scaled
from pellucid.autodiff.tensor import Node, Tensor, op, rewrite, walk

_ACTIVATIONS = {"Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"}
_JOINS = {"Add", "Mul", "Concat", "Identity"}
_KEEP_BLOCKS = _ACTIVATIONS | _JOINS | {"BatchNormalization", "Resize", "GlobalAveragePool"}
# Rounding that varies across a tile would break the ties that flat parts of a photo give these.
_TIE_BREAKERS = {"MaxPool", "GlobalMaxPool", "ReduceMax", "StraightThroughRound"}


def tuned(tensors: Sequence[Tensor], keep_ties: bool = True) -> list[Tensor]:
    """The same tensors, by a faster route."""
    nodes = walk(tensors)
    exact = set(walk(n.output for n in nodes if keep_ties and n.op in _TIE_BREAKERS))
    blocked: set[Tensor] = set()

    def improve(original: Tensor, y: Tensor) -> Tensor:
        node = y.node
        if y.dtype != np.float32 or not all(x.is_static for x in (y, *node.operands)):
            return y
        if node.op == "Conv" and original.node not in exact and (faster := _by_winograd(node)):
            return faster
        better = _in_blocks(node, blocked)
        if better or _comes_blocked(node, blocked):
            blocked.add(better or y)
        return better or y

    return rewrite(tensors, improve)


def _by_winograd(node: Node) -> Tensor | None:
    (x, weights), get = node.operands[:2], node.attributes.get
    steps = {*get("strides", ()), *get("dilations", ()), get("group", 1)}
    if weights.value is None or steps != {1} or get("pads") != [1] * 4:
        return None
    if not winograd.gains(x.shape, weights.shape):
        return None
    return winograd.convolve(op, x, x.shape, weights.value, node.optional(2))


def _comes_blocked(node: Node, blocked: set[Tensor]) -> bool:
    if node.output.ndim != 4 or node.output.shape[1] % BLOCK:
        return False
    if node.op in ("Conv", "MaxPool", "AveragePool"):
        return True
    varying = [x for x in node.operands if x.value is None]
    return node.op in _KEEP_BLOCKS and blocked.issuperset(varying)


def _in_blocks(node: Node, blocked: set[Tensor]) -> Tensor | None:
    """The node by operators that take the blocked layout, if it needs that and can have it."""
    y = node.output
    if y.ndim != 4 or y.shape[1] % BLOCK or not node.inputs:
        return None
    x = node.operands[0]
    if node.op == "Expand" and x.shape != y.shape:
        return _spread(x, y, blocked)
    if node.op == "ReduceSum" and x in blocked and y.shape == (*x.shape[:2], 1, 1):
        return scaled(op("GlobalAveragePool", x), math.prod(x.shape[2:]))
    if node.op not in ("Add", "Mul", "Div"):
        return None
    other = node.operands[1]
    if node.op != "Div" and other in blocked and other.shape == y.shape:
        x, other = other, x
    if x not in blocked or x.shape != y.shape:
        return None
    if other.value is None:
        fits = node.op != "Div" and _spread(other, y, blocked)
        return op(node.op, x, fits) if fits and fits != other else None
    if other.size != 1 and other.shape not in ((y.shape[1], 1, 1), (1, y.shape[1], 1, 1)):
        return None
    values = other.value.ravel()
    if node.op == "Add":
        return scaled(x, 1.0, values)
    return scaled(x, values if node.op == "Mul" else 1 / values)


def _spread(x: Tensor, like: Tensor, blocked: set[Tensor]) -> Tensor | None:
    """`x` in the blocked layout and at full size, if it has that size or one value a channel."""
    if x.shape not in (like.shape, (*like.shape[:2], 1, 1)):
        return None
    entered = x if x in blocked else scaled(x, 1.0)
    if x.shape == like.shape:
        return entered
    copying = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return op("Resize", entered, None, [1, 1, *like.shape[2:]], **copying)
