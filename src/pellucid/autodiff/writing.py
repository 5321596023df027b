"""From tensors to an ONNX model."""

import itertools
from collections.abc import Mapping, Sequence

import onnx
from onnx import helper

from pellucid.autodiff import runtime
from pellucid.autodiff.tensor import MARKERS, Node, Tensor, walk
from pellucid.errors import InvalidInputError, UnsupportedError

_GRADIENT_KEY, _STRAIGHT_THROUGH = "pellucid.gradient", "straight-through"


def to_model(outputs: Mapping[str, Tensor], inputs: Sequence[Tensor] = ()) -> onnx.ModelProto:
    """A model that computes `outputs`. It takes `inputs`, and whichever others it needs."""
    nodes = walk([*inputs, *outputs.values()])
    names = _names(nodes, outputs)
    graph = onnx.GraphProto(name="pellucid")
    for node in nodes:
        if node.op == "Input":
            graph.input.append(runtime.value_info(names[node.output], node.output.spec))
        elif node.op != "Constant":
            graph.node.append(_node_proto(node, names))
    for name, tensor in outputs.items():
        if names[tensor] != name:
            graph.node.append(helper.make_node("Identity", [names[tensor]], [name]))
        graph.output.append(runtime.value_info(name, tensor.spec))
    model = runtime.model_proto(graph)
    for node in nodes:  # Weights go in last and in place, so that they are copied once.
        if (value := node.output.value) is not None:
            model.graph.initializer.add(
                name=names[node.output],
                data_type=helper.np_dtype_to_tensor_dtype(value.dtype),
                dims=value.shape,
                raw_data=value.tobytes(),
            )
    if _rounds(nodes):
        helper.set_model_props(model, {_GRADIENT_KEY: _STRAIGHT_THROUGH})
    return model


def is_straight_through(source: onnx.ModelProto | Tensor) -> bool:
    """Whether activations are quantised, so that gradients treat their rounding as absent."""
    if isinstance(source, Tensor):
        return _rounds(walk([source]))
    return any(
        (entry.key, entry.value) == (_GRADIENT_KEY, _STRAIGHT_THROUGH)
        for entry in source.metadata_props
    )


def _rounds(nodes: Sequence[Node]) -> bool:
    return any(node.op == "StraightThroughRound" for node in nodes)


def _names(nodes: Sequence[Node], outputs: Mapping[str, Tensor]) -> dict[Tensor, str]:
    """A distinct name for each tensor: its own, where that is free."""
    names = {node.output: node.output.name for node in nodes if node.op == "Input"}
    for tensor, name in names.items():
        if list(names.values()).count(name) > 1 or outputs.get(name, tensor) != tensor:
            raise InvalidInputError(f"Two tensors are named {name!r}. Rename the model's input.")
    for name, tensor in outputs.items():
        if tensor.value is None:
            names.setdefault(tensor, name)
    taken = {*names.values(), *outputs}
    serial = itertools.count()
    for tensor in (t for node in nodes for t in node.outputs if t not in names):
        name = tensor.name
        while not name or name in taken:
            name = f"{tensor.node.op}:{next(serial)}"
        taken.add(name)
        names[tensor] = name
    return names


def _node_proto(node: Node, names: Mapping[Tensor, str]) -> onnx.NodeProto:
    if any(isinstance(value, onnx.GraphProto) for value in node.attributes.values()):
        raise UnsupportedError(
            f"{node} branches or loops on the data, which is not supported. "
            "Export the model without it, or use a tensor that comes before it."
        )
    return runtime.node_proto(
        MARKERS.get(node.op, node.op),
        [names[tensor] if tensor else "" for tensor in node.inputs],
        [names[tensor] for tensor in node.outputs],
        node.attributes,
    )
