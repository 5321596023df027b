"""Cutting an ONNX graph at any tensor, and learning the sizes of the tensors inside it."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from pellucid.vision.session import Session

Shape = tuple[int, ...]
_NOT_TENSORS = {
    "Optional",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceMap",
    "SplitToSequence",
    "ZipMap",
}


class Builder:
    """Collects the nodes and constants of a graph, and names their outputs."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"{prefix}::{number}" for number in itertools.count())

    def add(self, op: str, *inputs: str | ArrayLike, to: str = "", **options: Any) -> str:
        """An input is a tensor's name, or the values of a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = to or next(self._names)
        self.nodes.append(helper.make_node(op, names, [output], **options))
        return output

    def _constant(self, values: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), next(self._names)))
        return self.constants[-1].name

    def finish(self, original: onnx.ModelProto, outputs: Iterable[str]) -> onnx.ModelProto:
        """A model of these nodes, on the inputs and weights of `original`."""
        return _assembled(original, self.nodes, self.constants, outputs)


def opset_of(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def tensor_outputs(node: onnx.NodeProto) -> list[str]:
    """The outputs of a node that hold data. A dropout's mask and a pool's indices do not."""
    if node.op_type in _NOT_TENSORS:
        return []
    return list(node.output if node.op_type == "Split" else node.output[:1])


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Every tensor a node uses, those that its branches and loop bodies capture too."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def cut(model: onnx.ModelProto, outputs: Iterable[str]) -> onnx.ModelProto:
    """A copy that computes `outputs`, which may be any of its tensors, and nothing else."""
    return _assembled(model, list(model.graph.node), [], outputs)


def _assembled(
    model: onnx.ModelProto,
    nodes: Sequence[onnx.NodeProto],
    constants: Sequence[onnx.TensorProto],
    outputs: Iterable[str],
) -> onnx.ModelProto:
    graph, names = model.graph, list(dict.fromkeys(outputs))
    needed, kept = set(names), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(reads(node))
    # Old files list weights among the inputs, which stops onnxruntime from folding them.
    weights = {tensor.name for tensor in graph.initializer}
    piece = helper.make_model(
        helper.make_graph([], graph.name or "graph", [], []),
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, 4),
    )
    piece.graph.node.extend(reversed(kept))
    piece.graph.input.extend(each for each in graph.input if each.name not in weights)
    declared = {each.name: each for each in graph.output}
    piece.graph.output.extend(declared.get(name, onnx.ValueInfoProto(name=name)) for name in names)
    piece.graph.initializer.extend(
        each for each in (*graph.initializer, *constants) if each.name in needed
    )
    return piece


def measure(
    model: onnx.ModelProto, feeds: Mapping[str, NDArray[Any]], values_of: Iterable[str] = ()
) -> tuple[dict[str, Shape], dict[str, NDArray[Any]]]:
    """The shape of every tensor, and the values of a few, on these inputs.

    The graph is asked rather than analysed, so this holds for any operator onnxruntime can run.
    """
    names = [name for node in model.graph.node for name in tensor_outputs(node)]
    wanted = list(dict.fromkeys(values_of))
    probes = [helper.make_node("Shape", [name], [f"{name}::shape"]) for name in names]
    probes += [helper.make_node("Identity", [name], [f"{name}::value"]) for name in wanted]
    probed = _assembled(
        model, [*model.graph.node, *probes], [], [probe.output[0] for probe in probes]
    )
    for value in probed.graph.input:  # Known sizes let onnxruntime answer without computing much.
        kind = value.type.tensor_type.elem_type
        value.type.CopyFrom(helper.make_tensor_type_proto(kind, feeds[value.name].shape))
    results = Session(probed.SerializeToString(), lazy=True).run(feeds)
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    shapes |= {name: feed.shape for name, feed in feeds.items()}
    shapes |= {name: tuple(found.tolist()) for name, found in zip(names, results, strict=False)}
    return shapes, dict(zip(wanted, map(np.asarray, results[len(names) :]), strict=True))
