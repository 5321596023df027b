"""Runs of operators whose gradient is cheaper taken in one step."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pellucid.autodiff.arrays import positive, scaled
from pellucid.autodiff.rules.activations import gelu_slope, hard_swish_slope, softmax
from pellucid.autodiff.rules.pieces import Part
from pellucid.autodiff.rules.pooling import max_pool
from pellucid.autodiff.tensor import Node, Tensor


class Shortcut(NamedTuple):
    """Leads from a node straight to `source`. The tensors in `skipped` get no gradient from it."""

    source: Tensor
    skipped: Sequence[Tensor]
    pull_back: Callable[[Tensor], Part]


def shortcut(node: Node) -> Shortcut | None:
    if node.op == "Mul":
        a, b = node.operands
        return _self_gated(node, a, b) or _self_gated(node, b, a) or _gelu(node)
    if node.op == "MaxPool" and (x := node.operands[0]).node.op == "Relu":
        # The mask is as good on the pooled tensor, which is smaller.
        return Shortcut(
            x.node.operands[0],
            [x],
            lambda g: max_pool(node, g * positive(node.output), rectified=True),
        )
    if node.op == "Where":
        return _guarded_softmax(node)
    return None


def _elementwise(x: Tensor, skipped: Sequence[Tensor], slope: Tensor) -> Shortcut:
    return Shortcut(x, skipped, lambda g: g * slope)


def _silu_slope(x: Tensor, gate: Tensor, y: Tensor) -> Tensor:
    """`(1 - y + x) * gate`. A subtraction would take an image out of the blocked layout."""
    return (scaled(y, -1, 1) + x if x.ndim == 4 else x - y + 1) * gate


def _self_gated(node: Node, x: Tensor, gate: Tensor) -> Shortcut | None:
    """SiLU and hard swish, which exporters write as `x * gate(x)`."""
    if gate.node.inputs != (x,):
        return None
    if gate.node.op == "Sigmoid":
        return _elementwise(x, [gate], _silu_slope(x, gate, node.output))
    get = gate.node.attributes.get
    sixth = math.isclose(get("alpha", 0.2), 1 / 6, rel_tol=1e-6)
    if gate.node.op == "HardSigmoid" and sixth and get("beta", 0.5) == 0.5:
        return _elementwise(x, [gate], hard_swish_slope(x, gate))
    return None


def _without(y: Tensor, operator: str, number: float) -> Tensor | None:
    """x, if y is `x <operator> number`."""
    if y.node.op != operator:
        return None
    a, b = y.node.operands
    for x, other in [(a, b)] if operator == "Div" else [(a, b), (b, a)]:
        if other.value is not None and other.size == 1 and x.shape == y.shape:
            return x if math.isclose(other.value.item(), number, rel_tol=1e-6) else None
    return None


def _gelu(node: Node) -> Shortcut | None:
    """`x * (erf(x / sqrt(2)) + 1) * 0.5`, in any order. Unread, its parts can be fused."""
    for inner, last in (node.operands, node.operands[::-1]):
        if inner.node.op != "Mul":
            continue
        for x, shifted, half in itertools.permutations([last, *inner.node.operands]):
            erf = _without(shifted, "Add", 1)
            if erf and erf.node.op == "Erf" and half.size == 1 and half.value == 0.5:
                z = erf.node.operands[0]
                if x in (_without(z, "Div", math.sqrt(2)), _without(z, "Mul", math.sqrt(0.5))):
                    return _elementwise(x, [inner, shifted, erf, z], gelu_slope(x))
    return None


def _guarded_softmax(node: Node) -> Shortcut | None:
    """Attention zeroes the rows that are masked whole, whose softmax is NaN. Keep that out."""
    masked, fill, weights = node.operands
    if weights.node.op != "Softmax" or fill.size != 1 or fill.value != 0:
        return None
    if masked.node.op != "IsNaN" or masked.node.inputs != (weights,):
        return None
    inner = weights.node
    return Shortcut(inner.operands[0], [weights], lambda g: softmax(inner, g, node.output))
