"""Activations. Where it can, a rule reads the output: the input may be fused into a convolution."""

import math

from pellucid.autodiff.arrays import STEEP, indicator, positive, ramp
from pellucid.autodiff.rules.arithmetic import erf_slope, slope
from pellucid.autodiff.rules.rule import Rule, broadcasting, rule
from pellucid.autodiff.tensor import Node, Tensor, op


def _between(y: Tensor, low: float, high: float) -> Tensor:
    """1 where low < y < high, else 0. Scaling by a power of two is exact."""
    return ramp(y, STEEP, -low * STEEP) * ramp(y, -STEEP, high * STEEP)


def _clip(node: Node, g: Tensor) -> Tensor:
    x, y = node.operands[0], node.output
    low, high = node.optional(1), node.optional(2)
    if low and high and low.value == 0 and high.value == 6:
        return g * _between(y, 0, 6)  # As ReLU6 it is flat at its corners; as a clamp it is not.
    return g * indicator("Equal", x, y)


def _clip_low(node: Node, g: Tensor) -> Tensor:
    return g * indicator("Less", node.operands[0], node.output)


def _clip_high(node: Node, g: Tensor) -> Tensor:
    return g * indicator("Greater", node.operands[0], node.output)


def _leaky_relu(node: Node, g: Tensor) -> Tensor:
    alpha = node.attributes.get("alpha", 0.01)
    if 0 <= alpha <= 1:
        return g * ramp(positive(node.output), 1.0, alpha)
    return g * op("Where", op("Greater", node.operands[0], 0), 1.0, alpha)


def _prelu(node: Node, g: Tensor) -> Tensor:
    x, alpha = node.operands
    return g * (positive(x) * (1 - alpha) + alpha)


def _hard_sigmoid(node: Node, g: Tensor) -> Tensor:
    return g * _between(node.output, 0, 1) * node.attributes.get("alpha", 0.2)


def hard_swish_slope(x: Tensor, gate: Tensor) -> Tensor:
    """0 below -3, 1 above 3, and x / 3 + 1 / 2 between."""
    return x * ramp(x * x, -STEEP, 9 * STEEP) * (1 / 6) + gate


def _sigmoid_slope(x: Tensor, y: Tensor) -> Tensor:
    """Not y * (1 - y): onnxruntime's y is exactly 0 for an unlikely class, whose slope is not."""
    odds = op("Exp", x)
    return 1 / (odds + 1 / odds + 2)


def _exponential(node: Node, g: Tensor, alpha: float, gamma: float) -> Tensor:
    return g * op("Where", op("Greater", node.operands[0], 0), gamma, node.output + alpha * gamma)


def _selu(node: Node, g: Tensor) -> Tensor:
    get = node.attributes.get
    return _exponential(node, g, get("alpha", 1.6732632), get("gamma", 1.050701))


def gelu_slope(x: Tensor) -> Tensor:
    """The normal distribution function, plus x times its density."""
    z = x * math.sqrt(0.5)
    return (op("Erf", z) + z * erf_slope(z) + 1) * 0.5


def _gelu(node: Node, g: Tensor) -> Tensor:
    x = node.operands[0]
    if node.attributes.get("approximate") != "tanh":
        return g * gelu_slope(x)
    linear, cubic = math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715
    square = x * x
    gate = op("Sigmoid", x * (square * cubic + linear))
    return g * (gate + node.output * (1 - gate) * (square * (3 * cubic) + linear))


def softmax(node: Node, g: Tensor, y: Tensor | None = None) -> Tensor:
    y = y or node.output
    return y * (g - (g * y).sum([node.attributes.get("axis", -1)], keepdims=True))


def _log_softmax(node: Node, g: Tensor) -> Tensor:
    return g - op("Exp", node.output) * g.sum([node.attributes.get("axis", -1)], keepdims=True)


RULES: dict[str, Rule] = {
    "Relu": slope(lambda x, y: positive(y)),
    "Clip": broadcasting(_clip, _clip_low, _clip_high),
    "LeakyRelu": rule(_leaky_relu),
    "PRelu": broadcasting(_prelu, lambda node, g: g * op("Min", node.operands[0], 0)),
    "Sigmoid": slope(_sigmoid_slope),
    "Tanh": slope(lambda x, y: ramp(y * y, -1.0, 1.0)),
    "HardSigmoid": rule(_hard_sigmoid),
    "HardSwish": slope(lambda x, y: hard_swish_slope(x, ramp(x, 1 / 6, 0.5))),
    "Elu": rule(lambda node, g: _exponential(node, g, node.attributes.get("alpha", 1.0), 1.0)),
    "Selu": rule(_selu),
    "Softplus": slope(lambda x, y: op("Sigmoid", x)),
    "Gelu": rule(_gelu),
    "Softmax": rule(softmax),
    "LogSoftmax": rule(_log_softmax),
}
