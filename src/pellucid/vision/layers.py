"""Each layer of a graph: its output's size, its cost, and what its units see of the image."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray

from pellucid.errors import NotFoundError, suggest
from pellucid.vision.receptive import (
    OPTION_INPUTS,
    Grid,
    Span,
    Step,
    follow,
    merge,
    mixes_everywhere,
)
from pellucid.vision.surgery import Shape, measure, reads, tensor_outputs

# Inputs that are learned, where they are constant. Running statistics and scales are not.
_WEIGHT_INPUTS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "FusedConv", "Gemm"), (1, 2)),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), (1, 2)),
    **dict.fromkeys(("LayerNormalization", "GroupNormalization"), (1, 2)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger", "PRelu"), (1,)),
    **dict.fromkeys(("MatMul", "Add", "Mul", "Concat"), (0, 1)),
    "QLinearConv": (3, 8),
    "QLinearMatMul": (3,),
    "QGemm": (3, 6),
}
_PRODUCTS = ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul", "QGemm")
# These take only a size or a type from their other inputs.
_FIRST_INPUT_ONLY = ("CastLike", "Expand", "Reshape", "Resize")


@dataclass(frozen=True)
class Layer:
    """A node's output. `grid` is None where that is not laid out as a map of the image."""

    name: str
    node_name: str
    op: str
    shape: Shape
    parameters: int
    multiply_adds: int
    grid: Grid | None
    global_context: bool  # Something computed from the whole image reaches every unit too.

    @property
    def stride(self) -> tuple[float, float] | None:
        """Input pixels between neighbouring units, down and across."""
        return self.grid and (self.grid[0].stride, self.grid[1].stride)

    @property
    def receptive_field(self) -> tuple[int, int] | None:
        """Height and width, in input pixels, of what one unit sees."""
        return self.grid and (math.ceil(self.grid[0].size), math.ceil(self.grid[1].size))

    def box(self, row: int, column: int) -> tuple[float, float, float, float] | None:
        """What one unit sees, as (x1, y1, x2, y2) in input pixels. It may reach past the edges."""
        if self.grid is None:
            return None
        down, across = self.grid
        x, y = across.start + column * across.stride, down.start + row * down.stride
        return x, y, x + across.size, y + down.size


def describe_layers(
    model: onnx.ModelProto, feeds: Mapping[str, NDArray[Any]], image: str, layout: str = "NCHW"
) -> list[Layer]:
    """The layers that depend on the input `image`, in order, sized as they are on `feeds`."""
    options = [
        name
        for node in model.graph.node
        for position in OPTION_INPUTS.get(node.op_type, {}).values()
        for name in node.input[position : position + 1]
        if name
    ]
    shapes, values = measure(model, feeds, options)
    height = layout.index("H")
    pixels = Layer(image, "", "", shapes[image], 0, 0, (Span(height), Span(height + 1)), False)
    layers = {image: pixels}
    learned = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        used = node.input[:1] if node.op_type in _FIRST_INPUT_ONLY else list(reads(node))
        sources = [layers[name] for name in used if name in layers]
        if node.op_type in ("Shape", "Size", "ConstantOfShape"):
            continue
        if not sources and learned.issuperset(used):
            learned.update(node.output)
        for name in tensor_outputs(node) if sources else ():
            steps = [Step(node, each.shape, shapes[name], shapes, values) for each in sources]
            grid, global_context = _view(steps, sources)
            cost = _parameters(steps[0], learned), _multiply_adds(steps[0])
            layers[name] = Layer(
                name, node.name, node.op_type, shapes[name], *cost, grid, global_context
            )
    return list(layers.values())[1:]


def find_layer(layers: Iterable[Layer], name: str) -> Layer:
    """A layer by the name of its output or of its node."""
    layers = list(layers)
    by_output = {layer.name: layer for layer in layers}
    if found := by_output.get(name) or next((x for x in layers if x.node_name == name != ""), None):
        return found
    raise NotFoundError(f"The model has no layer {name!r}. {suggest(name, by_output)}")


def _view(steps: list[Step], sources: list[Layer]) -> tuple[Grid | None, bool]:
    """The union of what the node's inputs see."""
    if steps[0].node.op_type == "MatMul" and len(sources) > 1:  # Attention.
        return None, True
    grid, global_context = None, False
    for step, source in zip(steps, sources, strict=True):
        followed = source.grid and follow(step, source.grid)
        if source.grid is None or followed is None:
            global_context = True
            continue
        global_context |= source.global_context or mixes_everywhere(step, source.grid)
        grid = merge(grid, followed) if grid else followed
    return grid, global_context


def _parameters(step: Step, learned: set[str]) -> int:
    node = step.node
    positions = _WEIGHT_INPUTS.get(node.op_type, ())
    names = [name for at, name in enumerate(node.input) if at in positions and name in learned]
    sizes = [math.prod(step.shapes[name]) for name in names]
    # A lone number in an addition or a product is part of a formula, such as hard-swish's 3.
    return sum(size for size in sizes if size > 1 or node.op_type not in ("Add", "Mul"))


def _multiply_adds(step: Step) -> int:
    op = step.node.op_type
    if op in ("Conv", "ConvInteger", "QLinearConv", "FusedConv"):
        return math.prod(step.after) * math.prod(step.weights[1:])
    if op == "ConvTranspose":
        return math.prod(step.before) * math.prod(step.weights[1:])
    if op in _PRODUCTS:
        left = step.shapes.get(step.node.input[0], step.before)
        return math.prod(step.after) * left[0 if step.option("transA") else -1]
    if op == "Attention" and not step.node.domain:
        keys = step.shapes[step.node.input[1]][-2]
        return (math.prod(step.before) + math.prod(step.after)) * keys
    return 0
