"""Any ONNX model as a graph of few operators, in one opset, with fixed shapes, in float32."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from pellucid.autodiff import runtime
from pellucid.autodiff.lowering import widened
from pellucid.autodiff.reading import read
from pellucid.autodiff.tensor import Node, Tensor, placeholder, walk
from pellucid.errors import InvalidInputError, suggest

Source = onnx.ModelProto | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Graph:
    """`nodes` come each after its inputs, without the leaves. Index it by a tensor's name."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    nodes: list[Node]
    tensors: Mapping[str, Tensor]

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise _no_such("tensor", name, list(self.tensors))
        return self.tensors[name]


def canonical(
    model: Source,
    shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> Graph:
    """Read a model at the given input shapes, as far as `outputs` (any tensors) need it."""
    model = model if isinstance(model, onnx.ModelProto) else _load(model)
    graph = model.graph
    wanted = list(outputs or (output.name for output in graph.output))
    inputs = _inputs(graph, shapes or {})
    scope = {tensor.name: tensor for tensor in inputs}
    names = [*scope, *(name for node in graph.node for name in node.output)]
    if unknown := set(wanted).difference(names, (weight.name for weight in graph.initializer)):
        raise _no_such("tensor", min(unknown), names)
    results = read(model, scope, wanted)
    nodes = [node for node in walk(results) if node.op not in ("Input", "Constant")]
    for serial, node in enumerate(nodes):
        for tensor in node.outputs:
            name = node.names.setdefault(
                tensor.index, f"{node.name}/{node.op}:{serial}.{tensor.index}"
            )
            scope.setdefault(name, tensor)
    return Graph(inputs, results, nodes, scope)


def _no_such(kind: str, name: str, names: Sequence[str]) -> InvalidInputError:
    return InvalidInputError(f"The model has no {kind} named {name!r}. {suggest(name, names)}")


def _load(path: str | os.PathLike[str]) -> onnx.ModelProto:
    try:
        return onnx.load(os.fspath(path), format="protobuf")
    except (OSError, DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise InvalidInputError(f"{path} cannot be read as an ONNX model: {error}") from None


def _inputs(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int]]) -> list[Tensor]:
    weights = {weight.name for weight in graph.initializer}
    declared = {i.name: runtime.spec_of(i.type) for i in graph.input if i.name not in weights}
    if not declared:
        raise InvalidInputError("The model has no inputs. Is the file an ONNX model, and whole?")
    if unknown := shapes.keys() - declared.keys():
        raise _no_such("input", min(unknown), list(declared))
    inputs = []
    for name, (dtype, shape, _) in declared.items():
        if name in shapes:
            given = tuple(shapes[name])
            if min(given, default=1) < 1 or (shape is not None and len(shape) != len(given)):
                raise InvalidInputError(f"Input {name!r} is {shape}, so it cannot be {given}.")
        elif shape is None or min(shape[1:], default=1) < 1:
            raise InvalidInputError(f"Input {name!r} has no fixed size. Give one in `shapes`.")
        else:
            given = tuple(max(n, 1) for n in shape)
        pixels = dtype in (np.uint8, np.int8)
        inputs.append(placeholder(name, given, np.float32 if pixels else widened(dtype)))
    return inputs
