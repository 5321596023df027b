"""Elementwise arithmetic."""

import math
from collections.abc import Callable

from pellucid.autodiff.arrays import cast, indicator
from pellucid.autodiff.rules.rule import Rule, broadcasting, rule
from pellucid.autodiff.tensor import Node, Operand, Tensor, op


def slope(derivative: Callable[[Tensor, Tensor], Operand]) -> Rule:
    """The rule of an elementwise operator, from its derivative at input x and output y."""
    return rule(lambda node, g: g * derivative(node.operands[0], node.output))


def unchanged(node: Node, g: Tensor) -> Tensor:
    return g


def erf_slope(x: Tensor) -> Tensor:
    return op("Exp", math.log(2 / math.sqrt(math.pi)) - x * x)


def _pow_base(node: Node, g: Tensor) -> Tensor:
    base, exponent = node.operands[0], cast(node.operands[1])
    if exponent.value is not None and (exponent.value == 2).all():
        return g * (base + base)
    return _finite(g, exponent * op("Pow", base, exponent - 1))


def _pow_exponent(node: Node, g: Tensor) -> Tensor:
    base = node.operands[0]
    return g * node.output * op("Log", op("Where", op("Equal", base, 0), 1, base))


def _finite(g: Tensor, derivative: Tensor) -> Tensor:
    """A root's slope at zero is infinite. Zero is taken, as for a norm, so no NaN spreads."""
    return g * op("Where", op("Less", op("Abs", derivative), math.inf), derivative, 0)


def _extreme(index: int) -> Callable[[Node, Tensor], Tensor]:
    def pull_back(node: Node, g: Tensor) -> Tensor:
        wins = [indicator("Equal", x, node.output) for x in node.operands]
        return g * wins[index] / (wins[0] + wins[-1])  # A tie is shared.

    return pull_back


def _mod_divisor(node: Node, g: Tensor) -> Tensor:
    dividend, divisor = node.operands
    return g * op("Round", (node.output - dividend) / divisor)


RULES: dict[str, Rule] = {
    "Identity": rule(unchanged),
    "Cast": rule(lambda node, g: cast(g, node.operands[0].dtype)),
    "StraightThroughRound": rule(unchanged),
    "StraightThroughClip": rule(unchanged),
    "Add": broadcasting(unchanged, unchanged),
    "Sub": broadcasting(unchanged, lambda node, g: -g),
    "Mul": broadcasting(lambda node, g: g * node.operands[1], lambda node, g: g * node.operands[0]),
    "Div": broadcasting(
        lambda node, g: g / node.operands[1], lambda node, g: g * node.output / -node.operands[1]
    ),
    "Mod": broadcasting(unchanged, _mod_divisor),
    "Pow": broadcasting(_pow_base, _pow_exponent),
    "Max": broadcasting(_extreme(0), _extreme(1)),
    "Min": broadcasting(_extreme(0), _extreme(1)),
    "Where": broadcasting(
        None,
        lambda node, g: op("Where", node.operands[0], g, 0),
        lambda node, g: op("Where", node.operands[0], 0, g),
    ),
    "Neg": rule(lambda node, g: -g),
    "Abs": slope(lambda x, y: op("Sign", x)),
    "Reciprocal": slope(lambda x, y: -(y * y)),
    "Sqrt": rule(lambda node, g: _finite(g, 0.5 / node.output)),
    "Exp": slope(lambda x, y: y),
    "Log": rule(lambda node, g: _finite(g, 1 / node.operands[0])),
    "Erf": slope(lambda x, y: erf_slope(x)),
    "Sin": slope(lambda x, y: op("Cos", x)),
    "Cos": slope(lambda x, y: -op("Sin", x)),
    "Tan": slope(lambda x, y: 1 + y * y),
    "Sinh": slope(lambda x, y: op("Cosh", x)),
    "Cosh": slope(lambda x, y: op("Sinh", x)),
    "Asin": slope(lambda x, y: 1 / op("Cos", y)),
    "Acos": slope(lambda x, y: -1 / op("Sin", y)),
    "Atan": slope(lambda x, y: 1 / (1 + x * x)),
    "Asinh": slope(lambda x, y: 1 / op("Cosh", y)),
    "Acosh": slope(lambda x, y: 1 / op("Sinh", y)),
    "Atanh": slope(lambda x, y: 1 / (1 - x * x)),
}
