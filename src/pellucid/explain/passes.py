"""A forward and a backward pass as two runs, so that many gradients share one forward pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pellucid.autodiff import Tensor, gradient, placeholder, substitute, walk
from pellucid.explain.graphs import Arrays, ModelGraph, Program, cached

SCORES, SEED = "pellucid/scores", "pellucid/seed"


@dataclass(frozen=True)
class ForwardPass:
    """`values` are those of the tensors that gradients are wanted for."""

    scores: NDArray[np.float32]
    values: list[NDArray[np.float32]]
    saved: Arrays


class TwoPasses:
    """The gradients of one output for the tensors `wrt`."""

    def __init__(self, source: ModelGraph, output: str, wrt: Sequence[str]) -> None:
        self._source, self._wrt = source, wrt
        self._forward = Program(lambda: _split(source, output, wrt)[0])
        self._backward = Program(lambda: _split(source, output, wrt)[1])
        self.nbytes = self._forward.nbytes + self._backward.nbytes

    def forward(self, tensor: NDArray[np.float32]) -> ForwardPass:
        found = self._forward(self._source.feeds(tensor))
        values = [found[f"pellucid/value{at}"] for at in range(len(self._wrt))]
        return ForwardPass(found[SCORES], values, found)

    def backward(self, done: ForwardPass, seed: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        return list(self._backward({**done.saved, SEED: seed}).values())


def two_passes(source: ModelGraph, output: str, wrt: Sequence[str]) -> TwoPasses:
    return cached((source.key, output, *wrt), lambda: TwoPasses(source, output, wrt))


def _split(
    source: ModelGraph, output: str, wrt: Sequence[str]
) -> tuple[Mapping[str, Tensor], Mapping[str, Tensor]]:
    """The outputs of each run. Whatever does not depend on the seed belongs to the first."""
    scores, wanted = source.graph[output], [source.graph[name] for name in wrt]
    seed = placeholder(SEED, scores.shape)
    gradients = gradient(scores, wanted, seed)
    forward = {SCORES: scores} | {f"pellucid/value{at}": each for at, each in enumerate(wanted)}
    names = {tensor: name for name, tensor in forward.items()}
    seeded, handed = {seed}, {}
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
