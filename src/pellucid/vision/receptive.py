"""Which pixels each unit of a feature map sees: one rule per operator that moves them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import onnx
from numpy.typing import NDArray

from pellucid.vision.surgery import Shape, attributes


@dataclass(frozen=True)
class Span:
    """Along the image's height or width: unit `i` on the tensor's `axis` sees `size` pixels,
    from `start + i * stride`. A negative start lies in the padding."""

    axis: int
    stride: float = 1
    start: float = 0
    size: float = 1

    def widened(self, before: float, after: float, step: float = 1) -> "Span":
        """After an operator whose unit `i` reads units `i*step - before` to `i*step + after`."""
        start = self.start - before * self.stride
        return Span(
            self.axis, self.stride * step, start, self.size + (before + after) * self.stride
        )


Grid = tuple[Span, Span]


@dataclass(frozen=True)
class Step:
    """A node, seen from one of its inputs."""

    node: onnx.NodeProto
    before: Shape
    after: Shape
    shapes: Mapping[str, Shape]
    values: Mapping[str, NDArray[Any]]

    def option(self, name: str, default: Any = None) -> Any:
        """An attribute, or the input that later opsets made of it."""
        position = OPTION_INPUTS.get(self.node.op_type, {}).get(name, len(self.node.input))
        if any(self.node.input[position : position + 1]):
            return self.values[self.node.input[position]].tolist()
        return attributes(self.node).get(name, default)

    @property
    def weights(self) -> Shape:
        return self.shapes[self.node.input[3 if self.node.op_type.startswith("QLinear") else 1]]

    def window(self, axis: int) -> tuple[int, int, int]:
        """A kernel's dilated extent, stride and leading padding along an axis."""
        index, ones = axis - 2, [1] * len(self.before)
        kernel = (self.option("kernel_shape") or self.weights[2:])[index]
        extent = (kernel - 1) * self.option("dilations", ones)[index] + 1
        stride = self.option("strides", ones)[index]
        mode = self.option("auto_pad", b"NOTSET")
        if not mode.startswith(b"SAME"):
            return extent, stride, self.option("pads", [0] * len(ones))[index]
        few, many = sorted((self.before[axis], self.after[axis]))
        total = max((few - 1) * stride + extent - many, 0)
        return extent, stride, (total + (mode == b"SAME_LOWER")) // 2


def follow(step: Step, grid: Grid) -> Grid | None:
    """The grid of a node's output, or None where that is no longer a map of the image."""
    rule = _RULES.get(step.node.op_type, _in_place)
    rows, columns = (rule(step, span) for span in grid)
    return (rows, columns) if rows and columns else None


def merge(first: Grid, second: Grid) -> Grid:
    """What a unit sees when it combines the units of two maps."""

    def union(one: Span, other: Span) -> Span:
        start = min(one.start, other.start)
        end = max(one.start + one.size, other.start + other.size)
        return replace(one, start=start, size=end - start)

    return union(first[0], second[0]), union(first[1], second[1])


def mixes_everywhere(step: Step, grid: Grid) -> bool:
    """Whether the node keeps the map's layout but normalises it across positions."""
    axes = {span.axis for span in grid}
    match step.node.op_type:
        case "InstanceNormalization" | "GroupNormalization":
            return True
        case "LayerNormalization":
            return step.option("axis", -1) % len(step.before) <= max(axes)
        case "Softmax" | "LogSoftmax":
            return step.option("axis", 1) % len(step.before) in axes
    return False


def _in_place(step: Step, span: Span) -> Span | None:
    axis = span.axis + len(step.after) - len(step.before)  # Broadcasting aligns the last axes.
    unchanged = axis >= 0 and step.after[axis] == step.before[span.axis]
    return replace(span, axis=axis) if unchanged else None


def _convolution(step: Step, span: Span) -> Span | None:
    if span.axis < 2:
        return None
    extent, stride, padding = step.window(span.axis)
    return span.widened(padding, extent - 1 - padding, stride)


def _pool(step: Step, span: Span) -> Span | None:
    whole = tuple(step.option("kernel_shape")) == step.before[2:] and set(step.after[2:]) == {1}
    return None if whole else _convolution(step, span)


def _transposed_convolution(step: Step, span: Span) -> Span | None:
    if span.axis < 2:
        return None
    extent, stride, padding = step.window(span.axis)
    return span.widened((extent - 1 - padding) / stride, padding / stride, 1 / stride)


def _resize(step: Step, span: Span) -> Span:
    ratio = step.before[span.axis] / step.after[span.axis]
    if ratio == 1:
        return span
    # Enlarging repeats units, so their fields do not move evenly; this span holds them all.
    reach = {b"linear": 1, b"bilinear": 1, b"cubic": 2}.get(step.option("mode"), 0)
    return span.widened(max(1 - ratio, 0) + reach, reach, ratio)


def _shuffle_space(step: Step, span: Span) -> Span:
    ratio = step.before[span.axis] / step.after[span.axis]
    return span.widened(max(1 - ratio, 0), max(ratio - 1, 0), ratio)


def _position(step: Step, span: Span) -> int | None:
    axes = [axis % len(step.before) for axis in step.option("axes", range(len(step.before)))]
    return axes.index(span.axis) if span.axis in axes else None


def _pad(step: Step, span: Span) -> Span:
    at = _position(step, span)
    padding = 0 if at is None else step.option("pads")[at]
    return span.widened(padding, -padding)


def _slice(step: Step, span: Span) -> Span:
    at, starts = _position(step, span), step.option("starts")
    if at is None or at >= len(starts):
        return span
    first = starts[at] + (step.before[span.axis] if starts[at] < 0 else 0)
    first = min(max(first, 0), step.before[span.axis] - 1)
    return span.widened(-first, first, step.option("steps", [1] * len(starts))[at])


def _transpose(step: Step, span: Span) -> Span:
    order = list(step.option("perm", reversed(range(len(step.before)))))
    return replace(span, axis=order.index(span.axis))


def _reshape(step: Step, span: Span) -> Span | None:
    """An axis survives where it keeps its length and the number of blocks before it."""
    length, blocks = step.before[span.axis], math.prod(step.before[: span.axis])
    same = [
        axis
        for axis, size in enumerate(step.after)
        if size == length and math.prod(step.after[:axis]) == blocks
    ]
    if len(same) != 1 and (span.axis not in same or len(step.before) != len(step.after)):
        return None
    return replace(span, axis=same[0] if len(same) == 1 else span.axis)


def _reduce(step: Step, span: Span) -> Span | None:
    axes = step.option("axes") or [step.option("axis", span.axis)]
    reduced = [axis % len(step.before) for axis in axes]
    if span.axis in reduced:
        return None
    dropped = 0 if step.option("keepdims", 1) else sum(axis < span.axis for axis in reduced)
    return replace(span, axis=span.axis - dropped)


def _product(step: Step, span: Span) -> Span | None:
    return None if span.axis == len(step.before) - 1 else _in_place(step, span)


RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2", "ArgMax", "ArgMin")
OPTION_INPUTS: dict[str, dict[str, int]] = {
    "Pad": {"pads": 1, "axes": 3},
    "Slice": {"starts": 1, "axes": 3, "steps": 4},
    **{name: {"axes": 1} for name in _REDUCTIONS},
}
_RULES: dict[str, Callable[[Step, Span], Span | None]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv", "FusedConv"), _convolution),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool", "QLinearAveragePool"), _pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "Gemm"), lambda step, span: None),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("SpaceToDepth", "DepthToSpace"), _shuffle_space),
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "ConvTranspose": _transposed_convolution,
    "MatMul": _product,
    "Pad": _pad,
    "Slice": _slice,
    "Transpose": _transpose,
}
