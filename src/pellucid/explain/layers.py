"""Finding the tensors of a graph that are maps of the image, in CNNs and in token models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pellucid.autodiff import Node, Tensor, walk
from pellucid.autodiff.rules import STEPWISE
from pellucid.errors import InvalidInputError
from pellucid.vision.geometry import Size

MAX_PREFIX_TOKENS = 8
_CHANNELS_FIRST = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"}
_GLOBAL_POOLS = {"GlobalAveragePool", "GlobalMaxPool"}
_REDUCTIONS = {"ReduceMean", "ReduceMax", "ReduceSum"}
_PRODUCTS = {"MatMul", "Gemm"}


@dataclass(frozen=True)
class FeatureMap:
    """A tensor with `channels` values at each cell of a grid, after any prefix tokens."""

    name: str
    operator: str
    channels: int
    height: int
    width: int
    prefix_tokens: int
    channel_axis: int

    def planes(self, array: NDArray[np.float32], batch: int = 1) -> NDArray[np.float32]:
        """The first image's part of the tensor or its gradient, as (channels, height, width)."""
        cells = np.moveaxis(array, self.channel_axis, 0).reshape(self.channels, batch, -1)
        return cells[:, 0, self.prefix_tokens :].reshape(self.channels, self.height, self.width)


class FeatureMaps:
    """`found` lists the maps that a learned or pooling layer reads on the way to `output`.

    Those are the ones past their activation or normalisation.
    """

    def __init__(self, output: Tensor, image: Tensor, size: Size) -> None:
        self._batch, self._size = image.shape[0], size
        nodes = walk([output])
        self._grids = self._token_grids(nodes)
        usable = _laid_out_as(image, nodes) & _feeding(output, nodes)
        found: dict[Tensor, FeatureMap] = {}
        for node in nodes:
            for tensor in usable.intersection(node.inputs[:1]):
                if layer := self._describe(tensor, _channel_axes(node, tensor)):
                    found.setdefault(tensor, layer)
        found.pop(image, None)
        self.found = [found[each] for node in nodes for each in node.outputs if each in found]

    def of(self, tensor: Tensor, name: str) -> FeatureMap:
        """Any tensor as a map, if its shape allows."""
        known = (layer for layer in self.found if layer.name == tensor.name)
        if layer := next(known, None) or self._describe(tensor, _likely_axes(tensor)):
            return layer
        raise InvalidInputError(
            f"The layer {name!r} has shape {list(tensor.shape)}, which is no map of the image. "
            "List the layers that are (--list-layers), or leave the choice to Pellucid."
        )

    def _describe(self, tensor: Tensor, channel_axes: Sequence[int]) -> FeatureMap | None:
        for axis in channel_axes if tensor.is_static else ():
            shape = tensor.shape
            rest = [size for at, size in enumerate(shape) if at != axis]
            if self._batch > 1 or len(shape) == 4:
                if rest[:1] != [self._batch]:
                    continue
                rest = rest[1:]
            if len(shape) == 4 and self._in_proportion(*rest):
                height, width = rest
                return FeatureMap(tensor.name, tensor.node.op, shape[axis], height, width, 0, axis)
            tokens = [size for size in rest if size > 1]
            for height, width in self._grids if len(tokens) == 1 and len(shape) < 4 else ():
                if 0 <= (prefix := tokens[0] - height * width) <= MAX_PREFIX_TOKENS:
                    return FeatureMap(
                        tensor.name, tensor.node.op, shape[axis], height, width, prefix, axis
                    )
        return None

    def _in_proportion(self, height: int, width: int) -> bool:
        expected = width * self._size[0] / self._size[1]
        return height * width > 1 and abs(height - expected) <= max(1, height / 4)

    def _token_grids(self, nodes: Sequence[Node]) -> list[Size]:
        """The grids that tokens may lie on, largest first: a convolution's, or it halved."""
        made = (node.output.shape for node in nodes if node.op == "Conv")
        grids = {shape[2:] for shape in made if len(shape) == 4 and self._in_proportion(*shape[2:])}
        height, width = self._size
        patches = (side for side in range(2, 65) if height % side == width % side == 0)
        grids = grids or {(height // side, width // side) for side in patches}
        halved = {(-(-h >> n), -(-w >> n)) for h, w in grids for n in range(5)}
        return sorted((grid for grid in halved if min(grid) > 1), key=lambda g: -g[0] * g[1])


def _channel_axes(reader: Node, tensor: Tensor) -> Sequence[int]:
    """Where the channels are, as the node that reads the tensor has it. Empty for other nodes."""
    if not tensor.is_static or not reader.output.is_static:
        return ()
    if reader.op in _CHANNELS_FIRST | _GLOBAL_POOLS:
        return (1,)
    if reader.op in _PRODUCTS and reader.operands[1].value is not None:
        return (tensor.ndim - 1,)
    if reader.op in _REDUCTIONS | {"Reshape", "Flatten"} and _is_vector(reader.output):
        axes = _likely_axes(tensor)
        if reader.op in _REDUCTIONS:
            return [axis for axis in axes if tensor.shape[axis] == max(reader.output.shape)]
        return axes
    return ()


def _is_vector(tensor: Tensor) -> bool:
    return sum(size > 1 for size in tensor.shape[1:]) == 1


def _likely_axes(tensor: Tensor) -> Sequence[int]:
    return {4: (1, 3), 3: (2, 1), 2: (1,)}.get(tensor.ndim, ())


def _laid_out_as(image: Tensor, nodes: Sequence[Node]) -> set[Tensor]:
    """The tensors whose positions are the image's. Those of DETR's queries, say, are not."""
    aligned = {image}
    for node in nodes:
        # Attention's result has a row for each query, wherever the keys came from.
        sources = node.inputs[:1] if node.op == "MatMul" else node.inputs
        if node.op not in _GLOBAL_POOLS and not aligned.isdisjoint(sources):
            aligned.update(node.outputs)
    return aligned


def _feeding(output: Tensor, nodes: Sequence[Node]) -> set[Tensor]:
    """The tensors that a gradient from the output reaches."""
    reached = {output}
    for node in reversed(nodes):
        if node.op not in STEPWISE and not reached.isdisjoint(node.outputs):
            reached.update(tensor for tensor in node.operands if tensor.dtype.kind == "f")
    return reached
