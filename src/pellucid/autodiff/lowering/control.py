"""Branches and loops, resolved while reading. Each gives None where the data decides its shape."""

from collections.abc import Callable, Sequence

import onnx

from pellucid.autodiff.arrays import concat, known
from pellucid.autodiff.lowering.call import Call
from pellucid.autodiff.tensor import Tensor, constant, op

MAX_TURNS = 1000

Enter = Callable[[onnx.GraphProto, Sequence[Tensor]], list[Tensor]]
"""Reads a subgraph with the given arguments."""


def _branch(call: Call, enter: Enter) -> list[Tensor] | None:
    bodies = call.get("else_branch"), call.get("then_branch")
    if (condition := call[0].value) is not None:
        return enter(bodies[condition.item()], [])
    if not all(x.is_static for x in call[0].node.operands):
        return None
    pairs = list(zip(*(enter(body, []) for body in bodies), strict=True))
    if not all(no.is_static and no.shape == yes.spec.shape for no, yes in pairs):
        return None
    return [op("Where", call[0].reshape(), yes, no) for no, yes in pairs]


def _loop(call: Call, enter: Enter) -> list[Tensor] | None:
    limit, going = call.optional(0), call.optional(1) or constant(True)
    carried = [call[i] for i in range(2, len(call.inputs))]
    if limit and limit.value is None:
        return None
    turns = known(limit, "length").item() if limit else MAX_TURNS + 1
    scanned = []
    for turn in range(turns):
        if going.value is None or turn == MAX_TURNS:
            return None
        if not going.value.item():
            break
        going, *results = enter(call.get("body"), [constant(turn), going, *carried])
        carried = results[: len(carried)]
        scanned.append([op("Unsqueeze", x, [0]) for x in results[len(carried) :]])
    return carried + [concat(parts, 0) for parts in zip(*scanned, strict=True)]


CONTROL = {"If": _branch, "Loop": _loop}
