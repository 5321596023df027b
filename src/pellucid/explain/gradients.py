"""Gradients of targets with respect to the model's input."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pellucid.autodiff import Tensor, gradient, op, placeholder
from pellucid.explain.graphs import ModelGraph, Program, cached, model_graph
from pellucid.explain.passes import SCORES, SEED, two_passes
from pellucid.explain.requests import Request
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import Target, resolve
from pellucid.progress import Progress
from pellucid.threads import budget

_GRADIENT, _TOP, _RIVALS = "pellucid/gradient", "pellucid/top", "pellucid/rivals"


class InputGradients:
    """One target takes one run, forward and back. Several share a forward run."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._source = model_graph(subject.model, subject.tensor.shape)
        self.description = self._source.description

    def of_photo(self, requests: Sequence[Request]) -> tuple[list[Target], list[Floats]]:
        """The targets that the requests name, and their gradients on the photo as it is."""
        subject = self._subject
        if list(requests) == [None] and subject.card.task == "classify":
            scores, found = self._one_run(subject.tensor, subject.card.output, top=1)
            subject.remember(subject.card.output, scores)
            target = resolve(subject, None)
            return [target], [found * target.weights[0]]
        targets = [resolve(subject, request) for request in requests]
        return targets, self._at(subject.tensor, targets)

    def of_class(self, tensor: Floats, target: Target, against_rest: bool) -> Floats:
        """The gradient of a class's logit or, `against_rest`, of its log-odds.

        That points where the cross-entropy's does, but does not vanish when the model is sure.
        """
        return self._one_run(tensor, target.output, target, rivals=against_rest)[1]

    def sum(
        self,
        targets: Sequence[Target],
        point: Callable[[int], Floats],
        weights: NDArray[np.float64],
        progress: Progress,
    ) -> NDArray[np.float32]:
        """Each target's gradients at `point(0)`, `point(1)` and so on, weighted and added up."""

        def weighted(step: int) -> Floats:
            return np.stack(self._at(point(step), targets)) * np.float32(weights[step])

        totals = np.zeros((len(targets), *self._subject.tensor.shape), np.float32)
        for done, gradients in enumerate(budget().map(weighted, range(len(weights))), 1):
            totals += gradients
            progress(done / len(weights), f"gradient {done} of {len(weights)}")
        return totals

    def _at(self, tensor: Floats, targets: Sequence[Target]) -> list[Floats]:
        subject, found = self._subject, {}
        for output in {target.output for target in targets}:
            group = {at: target for at, target in enumerate(targets) if target.output == output}
            (first, target), *others = group.items()
            if others or target.gate is not None:
                passes = two_passes(self._source, output, [self._source.image.name])
                done = passes.forward(tensor)
                scores = done.scores
                for at, target in group.items():
                    found[at] = passes.backward(done, target.seed(scores))[0][:1]
            else:
                scores, found[first] = self._one_run(tensor, output, target)
            if tensor is subject.tensor:
                subject.remember(output, scores)
        return [found[at] for at in range(len(targets))]

    def _one_run(
        self,
        tensor: Floats,
        output: str,
        target: Target | None = None,
        top: float = 0,
        rivals: float = 0,
    ) -> tuple[Floats, Floats]:
        source, classifies = self._source, self._subject.card.task == "classify"
        program = cached(
            (source.key, output, classifies),
            lambda: Program(lambda: _forward_and_back(source, output, classifies)),
        )
        blank = np.zeros(source.graph[output].shape, np.float32)
        found = program(
            {
                **source.feeds(tensor),
                SEED: target.seed(blank) if target else blank,
                _TOP: np.array(top, np.float32),
                _RIVALS: np.array(rivals, np.float32),
            }
        )
        return found[SCORES], found[_GRADIENT][:1]


def _forward_and_back(source: ModelGraph, output: str, classifies: bool) -> Mapping[str, Tensor]:
    scores = source.graph[output]
    seed = placeholder(SEED, scores.shape)
    if classifies:
        # The seeds that depend on the scores are worked out inside, which saves a forward pass.
        logits, given = (each.reshape(source.image.shape[0], -1) for each in (scores, seed))
        top = op("Hardmax", logits, axis=1) * placeholder(_TOP, ())
        rivals = op("Softmax", logits - given * 1e30, axis=1) * placeholder(_RIVALS, ())
        seed = (given + top - rivals).reshape(*scores.shape)
    return {SCORES: scores, _GRADIENT: gradient(scores, [source.image], seed)[0]}
