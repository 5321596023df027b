"""Runs of operators whose gradient is cheaper taken in one step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pellucid.autodiff.arrays import positive, ramp
from pellucid.autodiff.rules.activations import hard_swish_slope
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
        return _self_gated(node, *node.operands) or _self_gated(node, *reversed(node.operands))
    if node.op == "MaxPool" and (x := node.operands[0]).node.op == "Relu":
        # The mask is as good on the pooled tensor, which is smaller.
        return Shortcut(
            x.node.operands[0], [x], lambda g: max_pool(node, g * positive(node.output))
        )
    return None


def _self_gated(node: Node, x: Tensor, gate: Tensor) -> Shortcut | None:
    """SiLU and hard swish, which exporters write as `x * gate(x)`."""
    if gate.node.inputs != (x,):
        return None
    if gate.node.op == "Sigmoid":
        return Shortcut(x, [gate], lambda g: g * (gate + node.output * ramp(gate, -1.0, 1.0)))
    get = gate.node.attributes.get
    sixth = math.isclose(get("alpha", 0.2), 1 / 6, rel_tol=1e-6)
    if gate.node.op == "HardSigmoid" and sixth and get("beta", 0.5) == 0.5:
        return Shortcut(x, [gate], lambda g: g * hard_swish_slope(x))
    return None
