"""Operators that move elements without changing them."""

import numpy as np

from pellucid.autodiff.arrays import indicator, known, reshape_like, shape_of, to_depth, zeros
from pellucid.autodiff.rules.arithmetic import unchanged
from pellucid.autodiff.rules.pieces import Part
from pellucid.autodiff.rules.rule import Rule, broadcasting, rule
from pellucid.autodiff.runtime import RESHAPES, slices
from pellucid.autodiff.tensor import Node, Tensor, apply, constant, op


def _count(x: Tensor) -> Tensor:
    return constant(x.size) if x.is_static else op("Size", x)


def scatter_add(g: Tensor, places: Tensor, like: Tensor) -> Tensor:
    """Add each element of `g` to the flat position in `like` that `places` gives for it."""
    blank = zeros(_count(like).reshape(1))
    flat = op("ScatterElements", blank, places.reshape(-1), g.reshape(-1), reduction="add")
    return reshape_like(flat, like)


def _positions(x: Tensor) -> Tensor:
    return reshape_like(apply("Range", [0, _count(x), 1], {}, fold=False)[0], x)


def _traced(node: Node, g: Tensor) -> Tensor:
    """For any operator that copies from its first input: run it on positions to see whence."""
    x = node.operands[0]
    return scatter_add(g, op(node.op, _positions(x), *node.inputs[1:], **node.attributes), x)


def _reshape(node: Node, g: Tensor) -> Tensor:
    return reshape_like(g, node.operands[0])


def _transpose(node: Node, g: Tensor) -> Tensor:
    return g.transpose(*np.argsort(node.attributes.get("perm", range(g.ndim)[::-1])).tolist())


def _concat(node: Node, g: Tensor, index: int) -> Tensor:
    axis = node.attributes["axis"] % g.ndim
    lengths = [
        constant([x.shape[axis]]) if x.is_static else op("Shape", x, start=axis, end=axis + 1)
        for x in node.operands[: index + 1]
    ]
    start = sum(lengths[:-1], constant([0]))
    return op("Slice", g, start, start + lengths[-1], [axis])


def _slice(node: Node, g: Tensor) -> Part:
    x = node.operands[0]
    if not x.is_static or any(bound.value is None for bound in node.operands[1:]):
        return _traced(node, g)
    index = slices(x.ndim, *(bound and bound.value for bound in node.inputs[1:]))  # type: ignore[arg-type]
    window = []
    for axis, (n, cut) in enumerate(zip(x.shape, index, strict=True)):
        if not (taken := range(n)[cut]):
            return {}
        if taken.step < 0:
            g, taken = g.slice(axis, -1, -n - 1, -1), taken[::-1]
        window.append(range(taken[0], taken[-1] + 1, taken.step if len(taken) > 1 else 1))
    return {tuple(window): g}


def _gather(node: Node, g: Tensor) -> Part:
    x, indices = node.operands
    if indices.value is None or indices.size != 1 or not x.is_static:
        return _traced(node, g)
    axis = node.attributes.get("axis", 0)
    window = [range(n) for n in x.shape]
    place = indices.value.item() % x.shape[axis]
    window[axis] = range(place, place + 1)
    return {tuple(window): g.reshape(*map(len, window))}


def _top_k(node: Node, g: Tensor) -> Tensor:
    blank, axis = zeros(shape_of(node.operands[0])), node.attributes.get("axis", -1)
    return op("ScatterElements", blank, node.outputs[1], g, axis=axis)


def _scatter(node: Node, g: Tensor, index: int) -> Tensor:
    data, places, updates = node.operands
    reduction = node.attributes.get("reduction", "none")
    axis = {key: value for key, value in node.attributes.items() if key == "axis"}

    def gathered(x: Tensor) -> Tensor:
        return op(node.op.replace("Scatter", "Gather"), x, places, **axis)

    if reduction == "add":
        return gathered(g) if index else g
    if reduction == "none":
        blank = zeros(shape_of(updates))
        return gathered(g) if index else op(node.op, g, places, blank, **axis)
    if reduction not in ("max", "min"):
        raise NotImplementedError(f"its reduction is {reduction!r}")
    if index:
        return gathered(g) * indicator("Equal", gathered(node.output), updates)
    return g * indicator("Equal", node.output, data)


def _tile(node: Node, g: Tensor) -> Tensor:
    x, repeats = node.operands
    pairs = zip(known(repeats, "repeats").tolist(), x.shape, strict=True)
    return g.reshape(*(n for pair in pairs for n in pair)).sum(range(0, 2 * x.ndim, 2))


def _depth_to_space(node: Node, g: Tensor) -> Tensor:
    return to_depth(g, node.attributes["blocksize"], node.attributes.get("mode", "DCR"))


def _col_to_image(node: Node, g: Tensor) -> Tensor:
    x, image, block = node.operands
    size, kernel = known(image, "image shape"), known(block, "block shape")
    taps = int(kernel.prod())
    each_tap = np.eye(taps).reshape(taps, 1, *kernel)
    columns = op("Conv", g.reshape(-1, 1, *size.tolist()), each_tap, **node.attributes)
    return columns.reshape(*x.shape)


def _again(node: Node, g: Tensor) -> Tensor:
    return op(node.op, g, *node.inputs[1:], **node.attributes)


RULES: dict[str, Rule] = {
    **{name: rule(_reshape) for name in RESHAPES if name != "Identity"},
    "Transpose": rule(_transpose),
    "Expand": broadcasting(unchanged),
    "Tile": rule(_tile),
    "Concat": _concat,
    "Slice": rule(_slice),
    "Gather": rule(_gather),
    "GatherElements": rule(_traced),
    "GatherND": rule(_traced),
    "Compress": rule(_traced),
    "TopK": rule(_top_k),
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
    "DepthToSpace": rule(_depth_to_space),
    "Col2Im": rule(_col_to_image),
    "Trilu": rule(_again),
    "ReverseSequence": rule(_again),
}
