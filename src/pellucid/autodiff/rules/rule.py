"""What a gradient rule is."""

from collections.abc import Callable

from pellucid.autodiff.arrays import reshape_like
from pellucid.autodiff.rules.pieces import Part
from pellucid.autodiff.tensor import Node, Tensor

PullBack = Callable[[Node, Tensor], Part]
"""From a node and the gradient of its output to the gradient of one input."""


Rule = Callable[[Node, Tensor, int], Part]
"""The same for any input, given its position."""


def rule(*pull_backs: PullBack | None) -> Rule:
    """A rule from one function for each input."""

    def pull_back(node: Node, g: Tensor, index: int) -> Part:
        if index >= len(pull_backs) or (function := pull_backs[index]) is None:
            raise NotImplementedError(f"there is no rule for its input {index}")
        return function(node, g)

    return pull_back


def broadcasting(*pull_backs: Callable[[Node, Tensor], Tensor] | None) -> Rule:
    """A rule from functions that give the gradient of each input as it was once broadcast."""
    plain = rule(*pull_backs)

    def pull_back(node: Node, g: Tensor, index: int) -> Part:
        part, source = plain(node, g, index), node.inputs[index]
        assert isinstance(part, Tensor) and source
        return unbroadcast(part, source)

    return pull_back


def unbroadcast(g: Tensor, like: Tensor) -> Tensor:
    """Sum `g` over the axes along which `like` was repeated."""
    if g.shape == like.shape:
        return g
    padded = (1,) * (g.ndim - like.ndim) + like.shape
    axes = [axis for axis, n in enumerate(padded) if n == 1 and g.shape[axis] != 1]
    return reshape_like(g.sum(axes, keepdims=True), like)
