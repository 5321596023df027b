"""From tensors to an ONNX model."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from pellucid.autodiff import runtime
from pellucid.autodiff.tensor import MARKERS, Node, Tensor, walk
from pellucid.autodiff.tuning import tuned
from pellucid.errors import InvalidInputError, UnsupportedError

_GRADIENT_KEY, _STRAIGHT_THROUGH = "pellucid.gradient", "straight-through"
_MOST_EMBEDDED_BYTES = 1024
_ALIGNMENT = 4096  # So that onnxruntime can map the weights.

Tuner = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def to_model(
    outputs: Mapping[str, Tensor], inputs: Sequence[Tensor] = (), tune: Tuner = tuned
) -> onnx.ModelProto:
    """A model that computes `outputs`. It takes `inputs`, and whichever others it needs.

    `tune` rewrites the graph for speed on a CPU. Give `list` to have it as it stands.
    """
    return _model(outputs, inputs, tune, _embed)


def save_model(
    outputs: Mapping[str, Tensor], path: Path, inputs: Sequence[Tensor] = (), tune: Tuner = tuned
) -> None:
    """As `to_model`, into `path` and a file of weights beside it: no copy, and no 2 GiB limit."""
    with path.with_name(f"{path.name}.data").open("wb") as weights:

        def store(tensor: onnx.TensorProto, value: runtime.Array) -> None:
            if value.nbytes <= _MOST_EMBEDDED_BYTES:
                _embed(tensor, value)
                return
            offset = weights.seek(-weights.tell() % _ALIGNMENT, os.SEEK_CUR)
            weights.write(np.ascontiguousarray(value).data)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": Path(weights.name).name, "offset": offset, "length": value.nbytes}
            for key, entry in place.items():
                tensor.external_data.add(key=key, value=str(entry))

        path.write_bytes(_model(outputs, inputs, tune, store).SerializeToString())


def _embed(tensor: onnx.TensorProto, value: runtime.Array) -> None:
    tensor.raw_data = value.tobytes()


def _model(
    outputs: Mapping[str, Tensor],
    inputs: Sequence[Tensor],
    tune: Tuner,
    store: Callable[[onnx.TensorProto, runtime.Array], None],
) -> onnx.ModelProto:
    outputs = dict(zip(outputs, tune(list(outputs.values())), strict=True))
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
            kind = helper.np_dtype_to_tensor_dtype(value.dtype)
            add = model.graph.initializer.add
            store(add(name=names[node.output], data_type=kind, dims=value.shape), value)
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
