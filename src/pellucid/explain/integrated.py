"""Integrated gradients (Sundararajan, Taly and Yan, 2017)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from pellucid.explain.gradients import InputGradients
from pellucid.explain.method import Completeness, Map, Method
from pellucid.explain.requests import Request
from pellucid.explain.subject import Baseline, Floats, Subject
from pellucid.explain.targets import resolve
from pellucid.progress import Progress, split_progress

MAX_STEPS = 10_000
_STEPS = 50
_STEPS_WITH_TOLERANCE = 512
_FEWEST_STEPS = 16  # With fewer, a small completeness error is mostly luck.


class IntegratedGradients(Method, frozen=True):
    """Shares out the target's change from a baseline among the pixels, by Gauss-Legendre's rule.

    With a `tolerance`, the points are doubled until the completeness error is within it or there
    are `steps` of them.
    """

    speckled: ClassVar[bool] = True

    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] | None = None
    tolerance: Annotated[float, Meta(gt=0, le=1)] | None = None
    baseline: Baseline = "zero"

    @property
    def passes(self) -> int:
        return sum(self._rounds())

    def maps(self, subject: Subject, requests: Sequence[Request], progress: Progress) -> list[Map]:
        from scipy.special import roots_legendre

        gradients = InputGradients(subject, side_by_side=True)
        targets = [resolve(subject, request) for request in requests]
        start = subject.baseline(self.baseline)
        path, at_start = subject.tensor - start, subject.run(start)
        changes = [
            target.value(subject.scores(target.output)) - target.value(at_start[target.output])
            for target in targets
        ]

        def integrate(steps: int, progress: Progress) -> list[Map]:
            nodes, weights = roots_legendre(steps)

            def point(step: int) -> Floats:
                return start + np.float32((nodes[step] + 1) / 2) * path

            maps = []
            means = gradients.sum(targets, point, weights / 2, progress)
            for target, change, mean in zip(targets, changes, means, strict=True):
                values = subject.planes(mean * path).sum(axis=0)
                check = Completeness(change, float(values.sum(dtype=np.float64)), steps)
                maps.append(Map(target, values, True, gradients.description, completeness=check))
            return maps

        rounds = self._rounds()
        for steps, stage in zip(rounds, split_progress(progress, rounds), strict=True):
            maps = integrate(steps, stage)
            worst = max(each.completeness.error for each in maps if each.completeness)
            if worst <= (self.tolerance or 0):
                break
        return maps

    def _rounds(self) -> list[int]:
        if self.tolerance is None:
            return [self.steps or _STEPS]
        rounds = [self.steps or _STEPS_WITH_TOLERANCE]
        while rounds[0] >= 2 * _FEWEST_STEPS:
            rounds.insert(0, rounds[0] // 2)
        return rounds
