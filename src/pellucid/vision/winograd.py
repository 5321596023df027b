"""Rewriting an ONNX graph's 3x3 convolutions in Winograd's form."""

from collections.abc import Mapping

import onnx
from onnx import numpy_helper

from pellucid import winograd
from pellucid.vision.surgery import Builder, Shape, attributes, opset_of

_MIN_OPSET = 11


def with_winograd(model: onnx.ModelProto, shapes: Mapping[str, Shape]) -> onnx.ModelProto | None:
    """The graph for inputs of exactly the measured `shapes`, or None if no layer would gain."""
    if opset_of(model) < _MIN_OPSET:
        return None
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    graph = Builder("winograd")
    for node in model.graph.node:
        kernels = weights.get(node.input[1]) if _is_plain_convolution(node) else None
        is_float = kernels is not None and kernels.data_type == onnx.TensorProto.FLOAT
        if kernels and is_float and winograd.gains(shape := shapes[node.input[0]], kernels.dims):
            bias = "".join(node.input[2:]) or None
            result = winograd.convolve(
                graph.add, node.input[0], shape, numpy_helper.to_array(kernels), bias
            )
            graph.add("Identity", result, to=node.output[0])
        else:
            graph.nodes.append(node)
    return (
        graph.finish(model, [each.name for each in model.graph.output]) if graph.constants else None
    )


def _is_plain_convolution(node: onnx.NodeProto) -> bool:
    if node.op_type != "Conv":
        return False
    options = attributes(node)
    steps = [*options.get("strides", ()), *options.get("dilations", ()), options.get("group", 1)]
    padded = options.get("pads") == [1] * 4 or options.get("auto_pad", b"").startswith(b"SAME")
    return set(steps) == {1} and padded
