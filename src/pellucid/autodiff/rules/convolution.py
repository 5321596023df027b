"""Convolutions, differentiated by plain convolutions, which are onnxruntime's fast kernel.

With stride s, the inputs at positions p, p + s, p + 2s... (a phase) meet only some of the taps, so
their gradient is a stride-1 convolution of the output's gradient with those taps.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pellucid.autodiff.arrays import BLOCK, channel_sums, pad, plus, swap
from pellucid.autodiff.rules.pieces import Part, Pieces, merged
from pellucid.autodiff.rules.rule import Rule, rule
from pellucid.autodiff.runtime import Array, Shape
from pellucid.autodiff.tensor import Node, Tensor, op

_MOST_SEPARATE_PHASES = 8


class Axis(NamedTuple):
    """Along one axis, output o reads input `o * stride + tap * dilation - before`."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int

    def after(self, count: int) -> int:
        """The padding at the end that `count` outputs reach into."""
        reach = (count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return reach - self.before - self.size

    def taps(self, phases: Sequence[int]) -> tuple[range, Array]:
        """The offsets into the output that `phases` read, and the tap (or -1) for each pair."""
        shifts = np.add.outer(phases, self.before - np.arange(self.kernel) * self.dilation)
        rows, taps = np.nonzero(shifts % self.stride == 0)
        read = shifts[rows, taps] // self.stride
        if not read.size:
            return range(0), read
        first, step = int(read.min()), int(np.gcd.reduce(read - read[0])) or 1
        if first == step == 1:
            first = 0  # A tap of zeros is cheaper than cutting the input.
        offsets = range(first, int(read.max()) + 1, step)
        table = np.full((len(phases), len(offsets)), -1)
        table[rows, (read - first) // offsets.step] = taps
        return offsets, table


def axes_of(attributes: Mapping[str, Any], size: Shape, kernel: Sequence[int]) -> list[Axis]:
    get, ones = attributes.get, [1] * len(size)
    if get("auto_pad", "NOTSET") != "NOTSET":
        raise NotImplementedError("it needs explicit pads")
    before = get("pads", [0] * len(size))[: len(size)]
    fields = zip(size, kernel, get("strides", ones), get("dilations", ones), before, strict=True)
    return [Axis(*values) for values in fields]


def _convolve(
    x: Tensor, weights: Tensor, before: list[int], after: list[int], **rest: Any
) -> Tensor:
    """A convolution whose pads may be negative."""
    x = pad(x, [min(n, 0) for n in before], [min(n, 0) for n in after])
    copies = (
        weights.size == rest["group"] and weights.value is not None and np.all(weights.value == 1)
    )
    if copies and max(before + after) <= 0 and "strides" not in rest:
        return x
    return op("Conv", x, weights, pads=[max(n, 0) for n in before + after], **rest)


def _phases(
    g: Tensor, weights: Tensor, group: int, axes: Sequence[Axis], phases: Sequence[Sequence[int]]
) -> Tensor | None:
    """The gradient at some phases of each axis, with channels ordered (channel, *phases)."""
    found = [axis.taps(some) for axis, some in zip(axes, phases, strict=True)]
    if not all(offsets for offsets, _ in found):
        return None
    rank = len(axes)
    if any((table < 0).any() for _, table in found):
        weights = pad(weights, [0] * rank, [1] * rank)
    flat = np.arange(math.prod(weights.shape[2:])).reshape(weights.shape[2:])
    taps = flat[np.ix_(*(table.ravel() for _, table in found))]
    taps = taps.reshape([n for _, table in found for n in table.shape])
    taps = taps.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
    kernel = taps.shape[rank:]
    grouped = weights.reshape(group, weights.shape[0] // group, weights.shape[1], -1)
    picked = op("Gather", grouped, taps.reshape(-1, math.prod(kernel)), axis=3)
    if picked.value is not None and not picked.value.any():
        return None
    flipped = picked.transpose(0, 2, 3, 1, 4).reshape(-1, grouped.shape[1], *kernel)
    before = [-offsets[0] for offsets, _ in found]
    after = [
        -(-axis.size // axis.stride) + offsets[-1] - length
        for axis, (offsets, _), length in zip(axes, found, g.shape[2:], strict=True)
    ]
    dilations = [offsets.step for offsets, _ in found]
    return _convolve(g, flipped, before, after, group=group, dilations=dilations)


def transposed_convolution(g: Tensor, weights: Tensor, group: int, axes: Sequence[Axis]) -> Part:
    """The gradient for the input of a convolution."""
    channels = weights.shape[1] * group
    strides = [axis.stride for axis in axes]
    every = [range(stride) for stride in strides]
    count = math.prod(strides)
    if count > 1 and channels >= BLOCK and count <= _MOST_SEPARATE_PHASES:
        pieces: Pieces = {}
        for phase in itertools.product(*every):
            if piece := _phases(g, weights, group, axes, [[p] for p in phase]):
                spans = zip(phase, piece.shape[2:], strides, strict=True)
                window = [range(p, p + n * stride, stride) for p, n, stride in spans]
                pieces[range(g.shape[0]), range(channels), *window] = piece
        return pieces
    stacked = _phases(g, weights, group, axes, every)
    if count == 1 or stacked is None:
        return stacked or {}
    return _interleaved(stacked, axes)


def _interleaved(stacked: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Move the phases from the channels to their places."""
    strides, rank = [axis.stride for axis in axes], len(axes)
    batch, _, *coarse = stacked.shape
    fine = [n * stride for n, stride in zip(coarse, strides, strict=True)]
    for i in reversed(range(rank)):  # onnxruntime transposes quickly only one axis at a time.
        rows = stacked.reshape(-1, strides[i], math.prod(coarse[: i + 1]), math.prod(fine[i + 1 :]))
        stacked = swap(rows, 1, 2)
    excess = [axis.size - n for axis, n in zip(axes, fine, strict=True)]
    return pad(stacked.reshape(batch, -1, *fine), [0] * rank, excess)


def stem_from_pieces(node: Node, parts: Sequence[Part]) -> Tensor | None:
    """A first convolution's gradient, straight from the phases that the pool after it gives.

    With so few channels there is nothing to lose by a longer stride, and it spares interleaving
    the largest tensor of the network.
    """
    if node.op != "Conv" or any(x.value is None for x in node.operands[1:]):
        return None
    x, weights = node.operands[:2]
    if x.shape[1] >= BLOCK or min(node.output.shape[2:]) < 4 or not (pieces := merged(parts)):
        return None
    size = node.output.shape
    phases = itertools.product(*([range(0, n, 2), range(1, n, 2)] for n in size[2:]))
    if not set(pieces) <= {(*map(range, size[:2]), *phase) for phase in phases}:
        return None
    terms, axes = [], axes_of(node.attributes, x.shape[2:], weights.shape[2:])
    wide = [axis._replace(stride=axis.stride * 2) for axis in axes]
    every = [range(axis.stride) for axis in wide]
    for window, piece in pieces.items():
        shifted = [
            axis._replace(stride=axis.stride * 2, before=axis.before - axis.stride * r.start)
            for axis, r in zip(axes, window[2:], strict=True)
        ]
        if term := _phases(piece, weights, node.attributes.get("group", 1), shifted, every):
            terms.append(term)
    return _interleaved(plus(*terms), wide) if terms else None


def _without_scaling(g: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Move a constant factor for each channel, as batch norm leaves, into the weights."""
    while g.node.op in ("Mul", "Div") and g.node.operands[0].shape == g.shape:
        plain, factor = g.node.operands
        shape = (1,) * (g.ndim - factor.ndim) + factor.shape
        if factor.value is None or factor.size != shape[1]:
            break
        g, weights = plain, op(g.node.op, weights, factor.reshape(-1, *[1] * (g.ndim - 1)))
    return g, weights


def _conv_input(node: Node, g: Tensor) -> Part:
    x, weights = node.operands[:2]
    axes = axes_of(node.attributes, x.shape[2:], weights.shape[2:])
    g, weights = _without_scaling(g, weights)
    return transposed_convolution(g, weights, node.attributes.get("group", 1), axes)


def slide(fine: Tensor, kernel: Tensor, axes: Sequence[Axis], counts: Shape, group: int) -> Tensor:
    """Convolve, with whatever padding at the end gives `counts` outputs."""
    exact = [axis.after(count) for axis, count in zip(axes, counts, strict=True)]
    # Less than a stride too many gives no further output, so it need not be cut off.
    after = [0 if -axis.stride < n < 0 else n for axis, n in zip(axes, exact, strict=True)]
    return _convolve(
        fine,
        kernel,
        [axis.before for axis in axes],
        after,
        group=group,
        strides=[axis.stride for axis in axes],
        dilations=[axis.dilation for axis in axes],
    )


def _conv_transpose_input(node: Node, g: Tensor) -> Tensor:
    x, weights = node.operands[:2]
    axes = axes_of(node.attributes, g.shape[2:], weights.shape[2:])
    return slide(g, weights, axes, x.shape[2:], node.attributes.get("group", 1))


def _weights(node: Node, fine: Tensor, coarse: Tensor) -> Tensor:
    """For kernels that are computed from the image. Batch and channels swap roles."""
    kernel, group = node.operands[1].shape[2:], node.attributes.get("group", 1)
    axes = [
        axis._replace(kernel=length, stride=axis.dilation, dilation=axis.stride)
        for axis, length in zip(
            axes_of(node.attributes, fine.shape[2:], kernel), coarse.shape[2:], strict=True
        )
    ]
    grouped = swap(fine.reshape(fine.shape[0], group, -1, *fine.shape[2:]), 0, 2)
    images = grouped.reshape(grouped.shape[0], -1, *fine.shape[2:])
    return swap(slide(images, swap(coarse, 0, 1), axes, kernel, group), 0, 1)


def _bias(node: Node, g: Tensor) -> Tensor:
    return channel_sums(g)


RULES: dict[str, Rule] = {
    "Conv": rule(_conv_input, lambda node, g: _weights(node, node.operands[0], g), _bias),
    "ConvTranspose": rule(
        _conv_transpose_input, lambda node, g: _weights(node, g, node.operands[0]), _bias
    ),
}
