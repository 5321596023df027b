"""Rewrites a CNN classifier so that one pass over a large image classifies every window of it.

The trunk already slides. What ends it (a global pool, or a dense layer on the flattened map)
becomes a pool or a convolution as large as that map. The rest of the head runs unchanged, on a
batch that holds one row for each window.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from pellucid.errors import UnsupportedError
from pellucid.vision.layers import Layer
from pellucid.vision.receptive import RESHAPES, Grid
from pellucid.vision.surgery import Builder, attributes, cut

_POOLS = {
    **dict.fromkeys(("GlobalAveragePool", "AveragePool", "ReduceMean"), "AveragePool"),
    **dict.fromkeys(("GlobalMaxPool", "MaxPool", "ReduceMax"), "MaxPool"),
}
_PASS_THROUGH = (*RESHAPES, "Identity", "Dropout", "QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class FullyConvolutional:
    """`model` takes an image of `window` plus any whole number of `stride`s, and gives the
    classifier's output as [rows, columns, classes]."""

    model: onnx.ModelProto
    window: tuple[int, int]
    stride: tuple[int, int]
    exact: bool  # Equal to classifying each window. Padded layers see real pixels instead of zeros.


def fully_convolutional(
    model: onnx.ModelProto,
    layers: Sequence[Layer],
    image: str,
    layout: str,
    shape: Sequence[int],
    output: str,
) -> FullyConvolutional:
    """Rewrite a classifier whose `layers` were described on one image of this `shape`."""
    model = cut(model, [output])
    rewriter = _Rewriter(model, {layer.name: layer for layer in layers})
    last = rewriter.rewrite(output)
    assert last.grid is not None
    scanning = rewriter.finish(model, ["window_scores"])

    height = layout.index("H")
    window = shape[height], shape[height + 1]
    declared = next(each for each in scanning.graph.input if each.name == image)
    sizes: list[int | str] = [*shape[:height], "height", "width", *shape[height + 2 :]]
    declared.CopyFrom(
        helper.make_tensor_value_info(image, declared.type.tensor_type.elem_type, sizes)
    )
    inside = all(
        span.start >= 0
        and span.start + (last.shape[span.axis] - 1) * span.stride + span.size <= side
        for span, side in zip(last.grid, window, strict=True)
    )
    down, across = (span.stride for span in last.grid)
    if down % 1 or across % 1 or min(down, across) < 1:
        raise refusal("its last feature map is not a whole number of pixels apart")
    exact = inside and not last.global_context
    return FullyConvolutional(scanning, window, (int(down), int(across)), exact)


class _Rewriter(Builder):
    def __init__(self, model: onnx.ModelProto, layers: dict[str, Layer]) -> None:
        super().__init__("scan")
        self._original = list(model.graph.node)
        self._layers = layers
        self._scores = ""  # [1, features, rows, columns], where the trunk ends.

    def rewrite(self, output: str) -> Layer:
        """Emit the new graph, and return the last feature map of the trunk."""
        last, trunk = self._find_trunk(output)
        flattened = {last.name}
        for node in self._original:
            layer, source = self._layers.get(node.output[0]), node.input[0] if node.input else ""
            if layer is None:
                self.nodes.append(node)
            elif layer.name in trunk:
                self._slide(node, layer, last)
            elif source in flattened and node.op_type in _PASS_THROUGH:
                flattened.add(layer.name)
            elif source == last.name and node.op_type in _POOLS and not self._scores:
                pooled = self._pool(node, last, last)
                self._one_row_a_window(pooled, layer, layer.name)
            elif source in flattened and node.op_type in ("Gemm", "MatMul") and not self._scores:
                self._dense(node, last, layer)
            elif source in flattened and not self._scores and _map_size(last) == [1, 1]:
                rows = self._one_row_a_window(self._channels_first(last), self._layers[source])
                self._in_head(_reading(node, {source: rows}), layer)
            elif flattened.intersection(node.input):
                raise refusal(f"a {node.op_type} node reads its last feature map")
            else:
                self._in_head(node, layer)
        if not self._scores:  # The trunk itself ends in one score a class.
            self._scores = self._channels_first(last)
            output = self.add("Transpose", self._scores, perm=[0, 2, 3, 1])
        grid = self.add("Gather", self.add("Shape", self._scores), [2, 3])
        shape = self.add("Concat", grid, [-1], axis=0)
        self.add("Reshape", output, shape, to="window_scores")
        return last

    def _find_trunk(self, output: str) -> tuple[Layer, set[str]]:
        made = [self._layers.get(name) for node in self._original for name in node.output]
        maps = [layer for layer in made if layer and layer.grid]
        if not maps or len(maps[-1].shape) != 4:
            raise refusal("it has no feature maps")
        trunk = {maps[-1].name}
        for node in reversed(self._original):
            if trunk.intersection(node.output):
                trunk.update(node.input, node.output)
        return maps[-1], trunk

    def _slide(self, node: onnx.NodeProto, layer: Layer, last: Layer) -> None:
        """A node of the trunk, freed of the sizes it was exported with."""
        source = self._layers.get(node.input[0])
        if node.op_type == "Reshape" and source and source.grid and layer.grid:
            picks = list(range(len(source.shape), len(source.shape) + len(layer.shape)))
            for before, after in zip(source.grid, layer.grid, strict=True):
                picks[after.axis] = before.axis
            known = self.add("Concat", self.add("Shape", source.name), layer.shape, axis=0)
            self.add(
                "Reshape",
                source.name,
                self.add("Gather", known, picks),
                to=layer.name,
            )
        elif node.op_type in _POOLS and source and source.grid and not layer.grid:
            # Squeeze and excitation: each window gets a gate of its own.
            if len(layer.shape) != 4 or source.grid[0].axis != 2:
                raise refusal("a pool in the middle of it drops the map's axes")
            self.add("Identity", self._pool(node, source, last), to=layer.name)
        elif node.op_type in (*RESHAPES, "MatMul", "Gemm") and not layer.grid:
            raise refusal(f"its {node.op_type} node mixes positions in the middle of the network")
        else:
            sources = [self._layers[name] for name in node.input if name in self._layers]
            over = next((each for each in sources if each.grid), None)
            gates = {x.name: self._spread(x.name, over) for x in sources if over and not x.grid}
            self.nodes.append(_reading(node, gates))

    def _in_head(self, node: onnx.NodeProto, layer: Layer) -> None:
        if node.op_type in RESHAPES:
            self.add("Reshape", node.input[0], _rows_of(layer), to=layer.name)
        else:
            self.nodes.append(node)

    def _pool(self, node: onnx.NodeProto, source: Layer, last: Layer) -> str:
        """One value a window. Pooling down and then across costs only the sum of the sides."""
        height, width = _map_size(source)
        strides = zip(last.stride or (), source.stride or (), strict=True)
        down, across = (max(round(far / near), 1) for far, near in strides)
        pool, maps = _POOLS[node.op_type], self._channels_first(source)
        columns = self.add(pool, maps, kernel_shape=[height, 1], strides=[down, 1])
        return self.add(pool, columns, kernel_shape=[1, width], strides=[1, across])

    def _spread(self, gate: str, over: Layer) -> str:
        """Give each position of a map the gate of a window that holds it."""
        shapes = self.add("Concat", self.add("Shape", gate), self.add("Shape", over.name), axis=0)
        sizes = self.add("Gather", shapes, [0, 1, 6, 7])
        unused = np.zeros(0, np.float32)
        return self.add("Resize", gate, unused, unused, sizes, mode="nearest")

    def _dense(self, node: onnx.NodeProto, last: Layer, layer: Layer) -> None:
        options, weights = attributes(node), node.input[1]
        if not options.get("transB"):
            weights = self.add("Transpose", weights, perm=[1, 0])
        kernels = self.add("Reshape", weights, [-1, *last.shape[1:]])
        kernels = self.add("Transpose", kernels, perm=_nchw_order(last.grid))
        scores = self.add("Conv", self._channels_first(last), kernels)
        if bias := "".join(node.input[2:]):
            self.add("Add", self._one_row_a_window(scores, layer), bias, to=layer.name)
        else:
            self._one_row_a_window(scores, layer, layer.name)

    def _one_row_a_window(self, scores: str, like: Layer, to: str = "") -> str:
        self._scores = scores
        by_window = self.add("Transpose", scores, perm=[0, 2, 3, 1])
        return self.add("Reshape", by_window, _rows_of(like), to=to)

    def _channels_first(self, layer: Layer) -> str:
        return self.add("Transpose", layer.name, perm=_nchw_order(layer.grid))


def _rows_of(layer: Layer) -> list[int]:
    """The layer's shape, with a row for each window in place of its batch of one."""
    return [-1, *(layer.shape[1:] if layer.shape[0] == 1 else layer.shape)]


def _reading(node: onnx.NodeProto, instead: Mapping[str, str]) -> onnx.NodeProto:
    changed = onnx.NodeProto()
    changed.CopyFrom(node)
    changed.input[:] = [instead.get(name, name) for name in node.input]
    return changed


def _map_size(layer: Layer) -> list[int]:
    return [layer.shape[span.axis] for span in layer.grid or ()]


def _nchw_order(grid: Grid | None) -> list[int]:
    spatial = [span.axis for span in grid or ()]
    return [axis for axis in range(4) if axis not in spatial] + spatial


def refusal(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"This model cannot be made fully convolutional: {cause}. Scanning needs a CNN that ends "
        "in a global pool or a dense layer; a detector finds boxes without it."
    )
