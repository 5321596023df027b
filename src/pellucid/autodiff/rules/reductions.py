"""Reductions along axes."""

from collections.abc import Callable

from pellucid.autodiff.arrays import cast, expand_like, indicator, known, shape_of
from pellucid.autodiff.rules.rule import Rule, rule
from pellucid.autodiff.tensor import Node, Tensor, op

Spread = Callable[[Tensor, Tensor, Tensor, list[int]], Tensor]


def _reduction(spread: Spread) -> Rule:
    """`spread` takes the input, the output and its gradient (at full rank), and the axes."""

    def pull_back(node: Node, g: Tensor) -> Tensor:
        x, y, given = node.operands[0], node.output, node.optional(1)
        axes = known(given, "axes").reshape(-1).tolist() if given else []
        if not axes and not node.attributes.get("noop_with_empty_axes"):
            axes = list(range(x.ndim))
        if axes and not node.attributes.get("keepdims", 1):
            y, g = op("Unsqueeze", y, axes), op("Unsqueeze", g, axes)
        return expand_like(spread(x, y, g, axes), x)

    return rule(pull_back)


def _mean(x: Tensor, y: Tensor, g: Tensor, axes: list[int]) -> Tensor:
    return g / cast(op("ReduceProd", op("Gather", shape_of(x), axes), keepdims=0)) if axes else g


def _extreme(x: Tensor, y: Tensor, g: Tensor, axes: list[int]) -> Tensor:
    wins = indicator("Equal", x, y)
    return wins * (g / wins.sum(axes, keepdims=True))


def _product(x: Tensor, y: Tensor, g: Tensor, axes: list[int]) -> Tensor:
    """The product of the other elements, without dividing by a zero."""
    is_zero = indicator("Equal", x, 0)
    safe = x + is_zero
    no_other_zero = indicator("Equal", is_zero.sum(axes, keepdims=True), is_zero)
    return g * op("ReduceProd", safe, axes, noop_with_empty_axes=1) / safe * no_other_zero


def _cumulative_sum(node: Node, g: Tensor) -> Tensor:
    backwards = {**node.attributes, "reverse": 1 - node.attributes.get("reverse", 0)}
    return op("CumSum", g, node.operands[1], **backwards)


RULES: dict[str, Rule] = {
    "ReduceSum": _reduction(lambda x, y, g, axes: g),
    "ReduceMean": _reduction(_mean),
    "ReduceMax": _reduction(_extreme),
    "ReduceMin": _reduction(_extreme),
    "ReduceProd": _reduction(_product),
    "ReduceL2": _reduction(lambda x, y, g, axes: x * (g / (y + indicator("Equal", y, 0)))),
    "ReduceLogSumExp": _reduction(lambda x, y, g, axes: g * op("Exp", x - y)),
    "CumSum": rule(_cumulative_sum),
}
