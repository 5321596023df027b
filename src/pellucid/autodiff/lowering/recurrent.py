"""Recurrent layers, as text recognisers have them, unrolled over their fixed length."""

from collections.abc import Callable, Sequence

import numpy as np

from pellucid.autodiff.arrays import concat, known, swap
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.tensor import Tensor, constant, op

State = list[Tensor]
Cell = Callable[[Call, Tensor, State, Callable[[Tensor], Tensor]], State]
"""From the input's projection, the state, and the recurrent projection, to the next state."""


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[-1] // count
    return [x.slice(-1, i * width, (i + 1) * width) for i in range(count)]


def _rnn(call: Call, x: Tensor, state: State, recur: Callable[[Tensor], Tensor]) -> State:
    return [op(call.get("activations", ["Tanh"])[0], x + recur(state[0]))]


def _gru(call: Call, x: Tensor, state: State, recur: Callable[[Tensor], Tensor]) -> State:
    given, fed = _gates(x, 3), _gates(recur(state[0]), 3)
    keep, reset = (op("Sigmoid", given[i] + fed[i]) for i in range(2))
    past = (
        reset * fed[2] if call.get("linear_before_reset") else _gates(recur(reset * state[0]), 3)[2]
    )
    return [(1 - keep) * op("Tanh", given[2] + past) + keep * state[0]]


def _lstm(call: Call, x: Tensor, state: State, recur: Callable[[Tensor], Tensor]) -> State:
    admit, emit, keep, fresh = _gates(x + recur(state[0]), 4)
    memory = op("Sigmoid", keep) * state[1] + op("Sigmoid", admit) * op("Tanh", fresh)
    return [op("Sigmoid", emit) * op("Tanh", memory), memory]


def _is_plain(call: Call, usual: Sequence[str]) -> bool:
    activations, lengths = call.get("activations", usual), call.optional(4)
    if call.operator == "RNN":
        usual = activations[:1]
    return not (
        any(call.get(name) for name in ("clip", "input_forget", "layout", "activation_alpha"))
        or call.optional(7)
        or list(activations) not in ([*usual], [*usual] * 2)
        or not call[0].is_static
        or (lengths and (known(lengths, "lengths") != call[0].shape[0]).any())
    )


def _unrolled(cell: Cell, usual: Sequence[str], states: int = 1) -> Lowering:
    def one_way(call: Call, way: int, backwards: bool) -> list[Tensor]:
        def own(index: int, *shape: int) -> Tensor:
            given = call.optional(index)
            return op("Gather", given, way) if given else constant(np.zeros(shape))

        steps, batch, _ = call[0].shape
        _, rows, hidden = call[2].shape
        (bias, recurrent_bias), recurrent = _gates(own(3, 2 * rows), 2), swap(own(2))
        projected = call[0] @ swap(own(1)) + bias
        state = [own(5 + i, batch, hidden).reshape(1, batch, hidden) for i in range(states)]
        outputs = {}
        for t in reversed(range(steps)) if backwards else range(steps):
            x = projected.slice(0, t, t + 1)
            state = cell(call, x, state, lambda h: h @ recurrent + recurrent_bias)
            outputs[t] = state[0]
        return [concat([outputs[t] for t in range(steps)], 0).reshape(steps, 1, batch, -1), *state]

    def lower(call: Call) -> Sequence[Tensor]:
        if not _is_plain(call, usual):
            return call.unchanged()
        reverse = call.get("direction") == "reverse"
        ways = [one_way(call, way, reverse or way == 1) for way in range(call[1].shape[0])]
        return [concat(parts, -3) for parts in zip(*ways, strict=True)]

    return lower


LOWERINGS: dict[str, Lowering] = {
    "RNN": _unrolled(_rnn, ["Tanh"]),
    "GRU": _unrolled(_gru, ["Sigmoid", "Tanh"]),
    "LSTM": _unrolled(_lstm, ["Sigmoid", "Tanh", "Tanh"], states=2),
}
