"""The backward pass. It knows no operator: rules/ has those."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import onnx

from pellucid.autodiff.arrays import expand_like
from pellucid.autodiff.canonical import Source, canonical
from pellucid.autodiff.rules import RULES, STEPWISE, Part, shortcut, stem_from_pieces, total
from pellucid.autodiff.tensor import Node, Tensor, constant, placeholder, walk
from pellucid.autodiff.writing import to_model
from pellucid.errors import InvalidInputError, UnsupportedError


def vjp(
    model: Source,
    of: str,
    wrt: Sequence[str],
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> onnx.ModelProto:
    """A model that gives `of`, then the gradient of `sum(of * seed)` for each tensor in `wrt`.

    It takes the inputs of `model`, and "seed", shaped like `of`. Both `of` and `wrt` may name
    inner tensors. The gradient for `name` is called `grad_name`.
    """
    names = [wrt] if isinstance(wrt, str) else list(wrt)
    if len(set(names)) != len(names):
        raise InvalidInputError(f"`wrt` names a tensor twice: {names}. Name each once.")
    graph = canonical(model, shapes, outputs=[of, *names])
    seed = placeholder("seed", graph[of].shape)
    gradients = gradient(graph[of], [graph[name] for name in names], seed)
    outputs = {f"grad_{name}": g for name, g in zip(names, gradients, strict=True)}
    return to_model({of: graph[of], **outputs}, [*graph.inputs, seed])


def gradient(of: Tensor, wrt: Sequence[Tensor], seed: Tensor | None = None) -> list[Tensor]:
    """The gradient of `sum(of * seed)` for each tensor in `wrt`. The seed defaults to ones."""
    nodes = walk([of])
    active = _active(nodes, wrt)
    parts: dict[Tensor, list[Part]] = defaultdict(list)
    if of in active:
        parts[of].append(expand_like(seed or constant(1.0), of))
    found: dict[Tensor, Tensor] = {}
    for node in reversed(nodes):
        for tensor in (t for t in node.outputs if t in parts):
            if tensor not in wrt and (direct := stem_from_pieces(node, parts[tensor])):
                parts[node.operands[0]].append(direct)
                continue
            found[tensor] = total(parts.pop(tensor), tensor)
            for source, part in _pull_back(tensor, found[tensor], active, wrt):
                parts[source].append(part)
    if unreached := [tensor for tensor in wrt if tensor not in found]:
        raise _no_path(of, unreached[0], nodes)
    return [found[tensor] for tensor in wrt]


def _active(nodes: Sequence[Node], wrt: Sequence[Tensor]) -> set[Tensor]:
    """The tensors that vary smoothly with `wrt`."""
    active = {tensor for tensor in wrt if tensor.dtype.kind == "f" and tensor.value is None}
    for node in nodes:
        if node.op not in STEPWISE and not active.isdisjoint(node.inputs):
            active.update(tensor for tensor in node.outputs if tensor.dtype.kind == "f")
    return active


def _pull_back(
    tensor: Tensor, g: Tensor, active: set[Tensor], wrt: Sequence[Tensor]
) -> Iterator[tuple[Tensor, Part]]:
    """What the gradient `g` of a tensor adds to the gradients of the tensors it is made from."""
    node = tensor.node
    sources = [(i, x) for i, x in enumerate(node.inputs) if x is not None and x in active]
    if not sources or node.op in STEPWISE:
        return
    try:
        if node.op not in RULES or tensor.index:
            raise NotImplementedError("there is no rule for that operator")
        if (short := shortcut(node)) and set(short.skipped).isdisjoint(wrt):
            yield short.source, short.pull_back(g)
            return
        for index, source in sources:
            yield source, RULES[node.op](node, g, index)
    except (NotImplementedError, ValueError) as error:
        raise UnsupportedError(
            f"Cannot differentiate through {node}: {error}. Export the model without it, "
            "or use a method that needs no gradient, such as occlusion."
        ) from None


def _no_path(of: Tensor, tensor: Tensor, nodes: Sequence[Node]) -> InvalidInputError:
    start = f"There is no gradient of {of.name or 'the target'!r} for {tensor.name!r}:"
    if tensor.value is not None or tensor.dtype.kind != "f":
        return InvalidInputError(f"{start} it is a constant or an integer. Choose an activation.")
    active = _active(nodes, [tensor])
    for node in reversed(nodes):
        if not active.isdisjoint(node.inputs) and active.isdisjoint(node.outputs):
            return InvalidInputError(
                f"{start} every path passes a step such as {node}, whose gradient is zero. "
                "Choose a target that comes before it."
            )
    return InvalidInputError(f"{start} it does not depend on it. Choose a tensor that feeds it.")
