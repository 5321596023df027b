"""Gradients of targets with respect to the model's input."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pellucid.explain.graphs import crowded, model_graph
from pellucid.explain.passes import OnePass, one_pass, two_passes
from pellucid.explain.requests import Request
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import Target, resolve
from pellucid.progress import Progress
from pellucid.threads import budget


class InputGradients:
    """Ask for `side_by_side` where many gradients will be taken at once."""

    def __init__(self, subject: Subject, side_by_side: bool = False) -> None:
        self._subject = subject
        self._side_by_side = side_by_side or crowded()
        self._source = model_graph(subject.model, subject.tensor.shape)
        self.description = self._source.description

    def of_photo(self, requests: Sequence[Request]) -> tuple[list[Target], list[Floats]]:
        """The targets that the requests name, and their gradients on the photo as it is."""
        subject = self._subject
        if list(requests) == [None] and subject.card.task == "classify" and self._source.exact:
            run = self._one_pass(subject.card.output)
            scores, found = run(subject.tensor, run.blank, top=True)
            subject.remember(subject.card.output, scores)
            target = resolve(subject, None)
            return [target], [found * target.weights[0]]
        targets = [resolve(subject, request) for request in requests]
        return targets, self._at(subject.tensor, targets)

    def of_class(self, tensor: Floats, target: Target, against_rest: bool) -> Floats:
        """The gradient of a class's logit or, `against_rest`, of its log-odds.

        That points where the cross-entropy's does, but does not vanish when the model is sure.
        """
        run = self._one_pass(target.output)
        return run(tensor, target.seed(run.blank), rivals=against_rest)[1]

    def sum(
        self,
        targets: Sequence[Target],
        point: Callable[[int], Floats],
        weights: NDArray[np.float64],
        progress: Progress,
    ) -> Floats:
        """Each target's gradients at `point(0)`, `point(1)` and so on, weighted and added up."""

        def weighted(step: int) -> Floats:
            return np.stack(self._at(point(step), targets)) * np.float32(weights[step])

        totals = np.zeros((len(targets), *self._subject.tensor.shape), np.float32)
        for done, gradients in enumerate(budget().map(weighted, range(len(weights))), 1):
            totals += gradients
            progress(done / len(weights), f"gradient {done} of {len(weights)}")
        return totals

    def _at(self, tensor: Floats, targets: Sequence[Target]) -> list[Floats]:
        source, found = self._source, {}
        for output in {target.output for target in targets}:
            group = {at: target for at, target in enumerate(targets) if target.output == output}
            (first, target), *others = group.items()
            if others or target.gate is not None:
                passes = two_passes(source, output, [source.image.name], self._side_by_side)
                done = passes.forward(tensor)
                scores = done.scores
                for at, target in group.items():
                    found[at] = passes.backward(done, target.seed(scores))[0][:1]
            else:
                run = self._one_pass(output)
                scores, found[first] = run(tensor, target.seed(run.blank))
            if tensor is self._subject.tensor and source.exact:
                self._subject.remember(output, scores)
        return [found[at] for at in range(len(targets))]

    def _one_pass(self, output: str) -> OnePass:
        classifies = self._subject.card.task == "classify"
        return one_pass(self._source, output, classifies, self._side_by_side)
