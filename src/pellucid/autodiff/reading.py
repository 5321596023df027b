"""Replays a model's nodes as tensors, entering its functions, branches and loops."""

import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from pellucid.autodiff import runtime
from pellucid.autodiff.lowering import Call, blocked, lower, needs_expanding, upgrade, widened
from pellucid.autodiff.lowering.control import CONTROL
from pellucid.autodiff.runtime import OPSET
from pellucid.autodiff.tensor import Tensor, constant, op
from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError

OLDEST_OPSET = 7
MAX_NESTING = 50
"""How deep functions and branches may lie within each other."""
MAX_NODES = 200_000
"""How many nodes a model may have once its functions are inlined and its loops unrolled."""

Scope = MutableMapping[str, Tensor]
Functions = Mapping[tuple[str, str, str], onnx.FunctionProto]


def read(model: onnx.ModelProto, scope: Scope, wanted: Sequence[str]) -> list[Tensor]:
    """The tensors named in `wanted`. `scope` holds the inputs, and gains every name on the way."""
    return _Reader(model).graph(model.graph, scope, _opset(model, OPSET), wanted, depth=0)


def _check_size(functions: Functions, graph: onnx.GraphProto) -> None:
    """Count what the functions expand to without expanding them: it can be exponential."""

    @functools.cache
    def size(function: tuple[str, str, str] | None, depth: int) -> int:
        _within_limits(0, depth)
        nodes = functions[function].node if function else graph.node
        called = ((node.domain, node.op_type, node.overload) for node in nodes)
        return sum(size(key, depth + 1) if key in functions else 1 for key in called)

    _within_limits(size(None, 0), 0)


def _within_limits(nodes: int, depth: int) -> None:
    if nodes > MAX_NODES or depth > MAX_NESTING:
        raise LimitExceededError(
            f"The model unrolls to over {MAX_NODES:,} nodes, or has functions nested over "
            f"{MAX_NESTING} deep. Export a simpler one."
        )


def _opset(owner: onnx.ModelProto | onnx.FunctionProto, default: int) -> int:
    found = (entry.version for entry in owner.opset_import if entry.domain in ("", "ai.onnx"))
    if (version := next(found, default)) < OLDEST_OPSET:
        raise UnsupportedError(
            f"The model uses opset {version}. Export it with opset {OLDEST_OPSET} or later."
        )
    return version


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """The names a node reads, in its subgraphs too."""
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from (output.name for output in attribute.g.output)
            for inner in attribute.g.node:
                yield from _reads(inner)


def _array(tensor: onnx.TensorProto) -> runtime.Array:
    if onnx.external_data_helper.uses_external_data(tensor):
        raise InvalidInputError(
            f"The weights {tensor.name!r} are in an external file that was not loaded. "
            "Pass the model's path, or load it with its external data."
        )
    try:
        array = numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidInputError(f"The weights {tensor.name!r} are damaged: {error}") from None
    return array.astype(widened(array.dtype), copy=False)


def _attributes(node: onnx.NodeProto, outer: Mapping[str, Any]) -> dict[str, Any]:
    referring = [a for a in node.attribute if a.ref_attr_name]
    return {a.name: outer[a.ref_attr_name] for a in referring if a.ref_attr_name in outer} | {
        a.name: _attribute(a) for a in node.attribute if not a.ref_attr_name
    }


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _array(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class _Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        _check_size(self._functions, model.graph)
        self._blocked = any(node.domain == blocked.DOMAIN for node in model.graph.node)
        self._count = 0

    def graph(
        self,
        body: onnx.GraphProto | onnx.FunctionProto,
        scope: Scope,
        opset: int,
        wanted: Sequence[str],
        depth: int,
        outer: Mapping[str, Any] | None = None,
    ) -> list[Tensor]:
        self._count += len(body.node) + 1
        _within_limits(self._count, depth)
        nodes, needed = _needed(body.node, wanted)
        for weight in getattr(body, "initializer", ()):
            if weight.name in needed:
                array = _array(weight)
                scope[weight.name] = tensor = constant(array, array.dtype)
                tensor.node.names[0] = weight.name
        for node in nodes:
            label = node.name or next(iter(node.output), "")
            try:
                results = self._node(node, scope, opset, depth, _attributes(node, outer or {}))
            except NotImplementedError as error:
                raise UnsupportedError(
                    f"{node.op_type} (node {label!r}) is not supported here: {error}."
                ) from None
            except (ValueError, LookupError, TypeError, ArithmeticError) as error:
                given = [scope[name].spec.shape for name in node.input if name in scope]
                raise InvalidInputError(
                    f"{node.op_type} (node {label!r}) cannot take inputs shaped {given}: {error}. "
                    "If the model was exported at one size, use that size."
                ) from None
            for name, tensor in zip(node.output, results, strict=False):
                scope[name] = _named(tensor, name, label) if depth == 0 else tensor
        if missing := [name for name in wanted if name not in scope]:
            raise InvalidInputError(f"Nothing in the model computes {missing[0]!r} for inference.")
        return [scope[name] for name in wanted]

    def _node(
        self, node: onnx.NodeProto, scope: Scope, opset: int, depth: int, attributes: dict[str, Any]
    ) -> Sequence[Tensor]:
        inputs = [scope.get(name) for name in node.input]
        # Inside a function, a name that is not in scope is an optional input that was left out.
        if depth == 0 and (missing := [name for name in node.input if name and name not in scope]):
            raise InvalidInputError(
                f"The model is damaged: {node.op_type} reads a tensor, "
                f"but nothing before it computes {missing[0]!r}. Export it again."
            )
        standard = node.domain in ("", "ai.onnx")
        operator = node.op_type if standard else f"{node.domain}.{node.op_type}"
        count = max((i + 1 for i, name in enumerate(node.output) if name), default=1)
        call = Call(operator, inputs, attributes, count)
        function = self._functions.get((node.domain, node.op_type, node.overload))
        if function is None and standard:
            call = upgrade(blocked.unblocked(call) if self._blocked else call, opset)
            if needs_expanding(call):
                function = _standard_function(node, call, max(opset, OPSET))
        if function is not None:
            inner = {n: t for n, t in zip(function.input, call.inputs, strict=False) if t}
            given = {a.name: _attribute(a) for a in function.attribute_proto} | call.attributes
            wanted = [o for o, name in zip(function.output, node.output, strict=False) if name]
            found = self.graph(function, inner, _opset(function, opset), wanted, depth + 1, given)
            return [found.pop(0) if name else constant(0) for name in node.output[:count]]

        def enter(body: onnx.GraphProto, arguments: Sequence[Tensor]) -> list[Tensor]:
            bound = {formal.name: x for formal, x in zip(body.input, arguments, strict=True)}
            wanted = [output.name for output in body.output]
            return self.graph(body, ChainMap(bound, scope), opset, wanted, depth + 1)

        if operator in CONTROL and (results := CONTROL[operator](call, enter)):
            return results
        if any(isinstance(value, onnx.GraphProto) for value in attributes.values()):
            call.inputs = [scope[name] for name in dict.fromkeys(_reads(node)) if name in scope]
        return lower(call)


def _needed(
    nodes: Sequence[onnx.NodeProto], wanted: Sequence[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes and names that `wanted` depend on. Some converters list nodes out of order."""
    producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    order: list[onnx.NodeProto] = []
    names: set[str] = set()
    entered: set[int] = set()
    stack: list[str | int] = list(reversed(wanted))
    while stack:
        if isinstance(item := stack.pop(), int):
            order.append(nodes[item])
            continue
        names.add(item)
        if (index := producers.get(item)) is not None and index not in entered:
            entered.add(index)
            stack += [index, *reversed(list(_reads(nodes[index])))]
    return order, names


def _standard_function(node: onnx.NodeProto, call: Call, opset: int) -> onnx.FunctionProto | None:
    """The standard's own definition of an operator by simpler ones, where it has one."""
    found: Any = runtime.schema(call.operator, opset)
    if found is None or not (found.has_function or found.has_context_dependent_function):
        return None
    defaults = {n: a.default_value for n, a in found.attributes.items() if a.default_value.name}
    call.attributes = {n: _attribute(a) for n, a in defaults.items()} | call.attributes
    if found.has_function:
        return found.function_body
    types = [runtime.value_info("", t.spec).type if t else onnx.TypeProto() for t in call.inputs]
    names = [f"x{i}" if tensor else "" for i, tensor in enumerate(call.inputs)]
    proto = runtime.node_proto(call.operator, names, node.output, call.attributes)
    body = found.get_context_dependent_function(
        proto.SerializeToString(), [t.SerializeToString() for t in types]
    )
    return onnx.FunctionProto.FromString(body) if body else None


def _named(tensor: Tensor, name: str, label: str) -> Tensor:
    """Give a node's result the names it has in the file."""
    if tensor.name and tensor.value is None:
        tensor = op("Identity", tensor)  # Each name has its own gradient.
    tensor.node.names.setdefault(tensor.index, name)
    unnamed = [tensor.node]
    while unnamed:
        if not (node := unnamed.pop()).name:
            node.name = label
            unnamed += [operand.node for operand in node.operands]
    return tensor
