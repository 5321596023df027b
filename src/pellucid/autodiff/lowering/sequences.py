"""Lists of tensors, as exporters write `unbind` and `chunk`. They are resolved while reading."""

import itertools
from collections.abc import Sequence

from pellucid.autodiff.arrays import concat, known
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.runtime import UNTYPED
from pellucid.autodiff.tensor import Node, Tensor, constant, op


def _sequence(items: Sequence[Tensor]) -> Tensor:
    return Node("SequenceConstruct", tuple(items), {}, [UNTYPED]).output


def _items(call: Call) -> list[Tensor]:
    node = call[0].node
    while node.op == "Identity":
        node = node.operands[0].node
    if node.op != "SequenceConstruct":
        raise NotImplementedError("its list depends on the data")
    return node.operands


def _split(call: Call) -> Tensor:
    x, axis, given = call[0], call.get("axis", 0), call.optional(1)
    sizes = known(given, "sizes").tolist() if given else 1
    if isinstance(sizes, int):
        edges = [*range(0, x.shape[axis], sizes), x.shape[axis]]
    else:
        edges = [0, *itertools.accumulate(sizes)]
    parts = [x.slice(axis, start, stop) for start, stop in itertools.pairwise(edges)]
    kept = given or call.get("keepdims", 1)
    return _sequence(parts if kept else [op("Squeeze", part, [axis]) for part in parts])


def _insert(call: Call) -> Tensor:
    items, position = _items(call), call.optional(2)
    items.insert(known(position, "position").item() if position else len(items), call[1])
    return _sequence(items)


def _join(call: Call) -> Tensor:
    items, axis = _items(call), call.get("axis")
    return concat(
        [op("Unsqueeze", x, [axis]) for x in items] if call.get("new_axis") else items, axis
    )


LOWERINGS: dict[str, Lowering] = {
    "SequenceEmpty": lambda call: _sequence([]),
    "SequenceConstruct": lambda call: _sequence(call.operands),
    "SequenceInsert": _insert,
    "SequenceAt": lambda call: _items(call)[known(call[1], "position").item()],
    "SequenceLength": lambda call: constant(len(_items(call))),
    "SplitToSequence": _split,
    "ConcatFromSequence": _join,
}
