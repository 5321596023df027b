"""A model's forward and backward passes, as sessions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pellucid.autodiff import Tensor, gradient, op, placeholder, substitute, walk
from pellucid.explain.graphs import Arrays, ModelGraph, Program, cached
from pellucid.explain.subject import Floats

_SCORES, _SEED = "pellucid/scores", "pellucid/seed"
_TOP, _RIVALS = "pellucid/top", "pellucid/rivals"


@dataclass(frozen=True)
class ForwardPass:
    """`values` are those of the tensors that gradients are wanted for."""

    scores: Floats
    values: list[Floats]
    saved: Arrays


class OnePass:
    """An output, and its gradient for the image, in one run: the fastest way for one target."""

    def __init__(
        self, source: ModelGraph, output: str, classifies: bool, side_by_side: bool
    ) -> None:
        self._source = source
        scores = source.graph[output]
        self.blank = np.zeros(scores.shape, np.float32)
        seed = placeholder(_SEED, scores.shape)
        if classifies:
            # Seeds that depend on the scores are worked out inside, which saves a forward pass.
            logits, given = (each.reshape(source.image.shape[0], -1) for each in (scores, seed))
            top = op("Hardmax", logits, axis=1) * placeholder(_TOP, ())
            rivals = op("Softmax", logits - given * 1e30, axis=1) * placeholder(_RIVALS, ())
            seed = (given + top - rivals).reshape(*scores.shape)
        (found,) = gradient(scores, [source.image], seed)
        self._program = Program({_SCORES: scores, "pellucid/gradient": found}, side_by_side)
        self.nbytes = source.nbytes + self._program.nbytes

    def __call__(
        self, tensor: Floats, seed: Floats, top: bool = False, rivals: bool = False
    ) -> tuple[Floats, Floats]:
        """`top` adds the top class to the seed; `rivals` takes off the other classes' softmax."""
        switches = {_TOP: np.array(top, np.float32), _RIVALS: np.array(rivals, np.float32)}
        scores, found = self._program(
            {**self._source.feeds(tensor), _SEED: seed, **switches}
        ).values()
        return scores, found[:1]


class TwoPasses:
    """An output and then, in further runs that share that one, gradients for the tensors `wrt`."""

    def __init__(
        self, source: ModelGraph, output: str, wrt: Sequence[str], side_by_side: bool
    ) -> None:
        self._source, self._wrt = source, wrt
        halves = _split(source, output, wrt)
        self._forward, self._backward = (Program(half, side_by_side) for half in halves)
        self.nbytes = source.nbytes + self._forward.nbytes + self._backward.nbytes

    def forward(self, tensor: Floats) -> ForwardPass:
        found = self._forward(self._source.feeds(tensor))
        values = [found[f"pellucid/value{at}"] for at in range(len(self._wrt))]
        return ForwardPass(found[_SCORES], values, found)

    def backward(self, done: ForwardPass, seed: Floats) -> list[Floats]:
        return list(self._backward({**done.saved, _SEED: seed}).values())


def one_pass(source: ModelGraph, output: str, classifies: bool, side_by_side: bool) -> OnePass:
    arguments = (source, output, classifies, side_by_side)
    return cached((OnePass, *arguments), lambda: OnePass(*arguments))


def two_passes(
    source: ModelGraph, output: str, wrt: Sequence[str], side_by_side: bool
) -> TwoPasses:
    arguments = (source, output, tuple(wrt), side_by_side)
    return cached((TwoPasses, *arguments), lambda: TwoPasses(*arguments))


def _split(
    source: ModelGraph, output: str, wrt: Sequence[str]
) -> tuple[Mapping[str, Tensor], Mapping[str, Tensor]]:
    """The outputs of each run. Whatever does not depend on the seed belongs to the first."""
    scores, wanted = source.graph[output], [source.graph[name] for name in wrt]
    seed = placeholder(_SEED, scores.shape)
    gradients = gradient(scores, wanted, seed)
    forward = {_SCORES: scores} | {f"pellucid/value{at}": each for at, each in enumerate(wanted)}
    names = {tensor: name for name, tensor in forward.items()}
    seeded, handed = {seed}, dict[Tensor, Tensor]()
    for node in walk(gradients):
        if seeded.isdisjoint(node.operands):
            continue
        seeded.update(node.outputs)
        for tensor in node.operands:
            if tensor not in seeded and tensor not in handed and tensor.value is None:
                name = names.get(tensor, f"pellucid/saved{len(handed)}")
                forward[name] = tensor
                handed[tensor] = placeholder(name, tensor.shape, tensor.dtype)
    backward = substitute(gradients, handed)
    return forward, {f"pellucid/gradient{at}": each for at, each in enumerate(backward)}
