"""Normalisation layers."""

from collections.abc import Sequence

from pellucid.autodiff.arrays import channel_sums, per_channel
from pellucid.autodiff.rules.arithmetic import unchanged
from pellucid.autodiff.rules.rule import Rule, broadcasting, rule
from pellucid.autodiff.tensor import Node, Tensor, op


def _batch_norm(node: Node, g: Tensor) -> Tensor:
    _, scale, _, _, variance = node.operands
    deviation = op("Sqrt", variance + node.attributes.get("epsilon", 1e-5))
    return g * per_channel(scale / deviation, g.ndim)


def _standardised(node: Node, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The input at zero mean and unit variance, and the factor that took it there."""
    x = node.operands[0]
    centred = x - x.mean(axes, keepdims=True)
    variance = (centred * centred).mean(axes, keepdims=True)
    factor = 1 / op("Sqrt", variance + node.attributes.get("epsilon", 1e-5))
    return centred * factor, factor


def _standardise(node: Node, g: Tensor, axes: Sequence[int]) -> Tensor:
    normal, factor = _standardised(node, axes)
    along = (g * normal).mean(axes, keepdims=True)
    return (g - g.mean(axes, keepdims=True) - normal * along) * factor


def _last_axes(node: Node) -> range:
    rank = node.output.ndim
    return range(node.attributes.get("axis", -1) % rank, rank)


def _instance_norm(node: Node, g: Tensor) -> Tensor:
    return _standardise(node, g * per_channel(node.operands[1], g.ndim), range(2, g.ndim))


RULES: dict[str, Rule] = {
    "BatchNormalization": rule(_batch_norm),
    "LayerNormalization": broadcasting(
        lambda node, g: _standardise(node, g * node.operands[1], _last_axes(node)),
        lambda node, g: g * _standardised(node, _last_axes(node))[0],
        unchanged,
    ),
    "InstanceNormalization": rule(
        _instance_norm,
        lambda node, g: channel_sums(g * _standardised(node, range(2, g.ndim))[0]),
        lambda node, g: channel_sums(g),
    ),
}
