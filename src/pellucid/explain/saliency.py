"""The gradient at the pixels: once, or averaged over noisy copies of the photo."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from pellucid.explain.gradients import InputGradients
from pellucid.explain.method import Map, Method
from pellucid.explain.requests import Request
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import resolve
from pellucid.progress import Progress

MAX_SAMPLES = 10_000


class Saliency(Method, frozen=True):
    """Simonyan et al., 2014: the gradient's largest magnitude over a pixel's channels."""

    speckled: ClassVar[bool] = True

    def maps(self, subject: Subject, requests: Sequence[Request], progress: Progress) -> list[Map]:
        gradients = InputGradients(subject)
        targets, found = gradients.of_photo(requests)
        return [
            Map(target, _magnitude(subject, gradient), graph=gradients.description)
            for target, gradient in zip(targets, found, strict=True)
        ]


class SmoothGrad(Method, frozen=True):
    """Smilkov et al., 2017. `noise` is a standard deviation, as a share of the input's range."""

    speckled: ClassVar[bool] = True

    samples: Annotated[int, Meta(ge=1, le=MAX_SAMPLES)] = 32
    noise: Annotated[float, Meta(ge=0, le=1)] = 0.15
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def passes(self) -> int:
        return self.samples

    def maps(self, subject: Subject, requests: Sequence[Request], progress: Progress) -> list[Map]:
        gradients = InputGradients(subject, side_by_side=True)
        targets = [resolve(subject, request) for request in requests]
        sigma = np.float32(self.noise * np.ptp(subject.tensor))

        def noisy(sample: int) -> Floats:
            random = np.random.default_rng([self.seed, sample])
            return subject.tensor + sigma * random.standard_normal(subject.tensor.shape, np.float32)

        means = gradients.sum(targets, noisy, np.full(self.samples, 1 / self.samples), progress)
        return [
            Map(target, _magnitude(subject, mean), graph=gradients.description)
            for target, mean in zip(targets, means, strict=True)
        ]


def _magnitude(subject: Subject, gradient: Floats) -> Floats:
    return np.abs(subject.planes(gradient)).max(axis=0)
