"""The normal distribution and its relatives.

Plain normals are scored here, not by pomegranate: it is several times as fast, and a model of
normal and categorical columns then answers without loading PyTorch.
"""

import math
from typing import Any, Self

import numpy as np

from pellucid.pgm.backend import pomegranate, torch
from pellucid.pgm.compiled import kernel
from pellucid.pgm.emissions.family import Family, Sample, distribution, estimate, tensor
from pellucid.pgm.parameters import Floats, Integers

_FITTED_DEGREES = 4.0  # Of freedom, for Student's t: the usual choice for resisting outliers.


@kernel
def _add_normal(values: Floats, mean: Floats, variance: Floats, scores: Floats) -> None:
    height, narrowness = -0.5 * np.log(2 * np.pi * variance), 0.5 / variance
    for row in range(len(values)):
        value = values[row]
        if not np.isnan(value):
            for k in range(len(mean)):
                scores[row, k] += height[k] - (value - mean[k]) ** 2 * narrowness[k]


def _fit_normal(sample: Sample, weights: Floats) -> tuple[Floats, Floats]:
    found = estimate("Normal", ["means", "covs"], sample.centred, weights, covariance_type="diag")
    return found["means"] + sample.centre, found["covs"]


def normal_below(values: Floats, mean: Floats, variance: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr((values - mean) / np.sqrt(variance))


class Normal(Family):
    name = "normal"
    real, positive = ("mean",), ("variance",)

    def add_scores(self, values: Floats, scores: Floats) -> None:
        _add_normal(np.ascontiguousarray(values[:, 0]), self["mean"], self["variance"], scores)

    def to_pomegranate(self, state: int) -> Any:
        # With covariance_type "diag", pomegranate samples as if the variance were a deviation.
        return distribution("Normal", [self["mean"][state]], [[self["variance"][state]]])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        mean, variance = _fit_normal(sample, weights)
        variance = np.maximum(variance, sample.least_variance)
        return cls(sample.features[0].name, mean=mean, variance=variance)

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        return random.normal(self["mean"][states], np.sqrt(self["variance"])[states])

    def moments(self) -> tuple[Floats, Floats]:
        return self["mean"], self["variance"]

    def cumulative(self, column: int, values: Floats) -> Floats:
        return normal_below(values, self["mean"], self["variance"])


class LogNormal(Normal):
    """`mean` and `variance` are those of the logarithm."""

    name = "lognormal"

    def add_scores(self, values: Floats, scores: Floats) -> None:
        logged = np.log(values)
        super().add_scores(logged, scores)
        scores -= np.nan_to_num(logged)  # The change of variable, which pomegranate leaves out.

    def to_pomegranate(self, state: int) -> Any:
        return distribution("LogNormal", [self["mean"][state]], [[self["variance"][state]]])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        return super().fit(sample.logged, weights, previous, pseudocount)

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        return np.exp(super().draw(states, random))

    def moments(self) -> tuple[Floats, Floats]:
        mean = np.exp(self["mean"] + self["variance"] / 2)
        return mean, np.expm1(self["variance"]) * mean**2

    def cumulative(self, column: int, values: Floats) -> Floats:
        return super().cumulative(column, np.log(np.maximum(values, 1e-300)))


class HalfNormal(Family):
    """The size of a normal value of mean zero. pomegranate's own cannot be given parameters."""

    name = "half-normal"
    positive = ("scale",)

    def log_density(self, values: Floats) -> Floats:
        scores = np.full((len(values), len(self)), math.log(2))
        _add_normal(values, np.zeros(len(self)), self["scale"] ** 2, scores)
        return scores

    def to_pomegranate(self, state: int) -> Any:
        half = distribution("HalfNormal", covariance_type="diag")
        half._initialize(1)
        half.covs[:] = self["scale"][state] ** 2
        half._reset_cache()
        return half

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        mean, variance = _fit_normal(sample, weights)
        square = np.maximum(variance + mean**2, sample.least_variance)
        return cls(sample.features[0].name, scale=np.sqrt(square))

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        return np.abs(random.normal(0, self["scale"][states]))

    def moments(self) -> tuple[Floats, Floats]:
        return self["scale"] * math.sqrt(2 / math.pi), self["scale"] ** 2 * (1 - 2 / math.pi)

    def cumulative(self, column: int, values: Floats) -> Floats:
        return np.maximum(2 * normal_below(values, np.zeros(1), self["scale"] ** 2) - 1, 0)


class StudentT(Family):
    name = "student-t"
    real, positive = ("location",), ("scale", "degrees")

    @property
    def free_parameters(self) -> int:
        return 2 * len(self)

    def to_pomegranate(self, state: int) -> Any:
        location, scale, degrees = (self[key][state] for key in ("location", "scale", "degrees"))
        made = pomegranate("distributions").StudentT(1, tensor([location]), tensor([scale**2]))
        # Its constructor takes only whole degrees, and works out these constants in float32.
        made.dofs = tensor(degrees)
        made._lgamma_dofs = torch().lgamma(made.dofs / 2)
        made._lgamma_dofsp1 = torch().lgamma((made.dofs + 1) / 2)
        made._reset_cache()
        return made

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        """Reweighted normal fits. pomegranate's is a single one, which outliers carry away."""
        weights = np.where(weights.sum(axis=0) > 0, weights, 1.0)
        if previous is None:
            location, square = _fit_normal(sample, weights)
        else:
            location, square = previous["location"], previous["scale"] ** 2
        degrees = (
            np.full(len(location), _FITTED_DEGREES) if previous is None else previous["degrees"]
        )
        for _ in range(50 if previous is None else 1):
            distance = (sample.values - location) ** 2 / np.maximum(square, sample.least_variance)
            trusted = weights * (degrees + 1) / (degrees + distance)
            location, square = _fit_normal(sample, trusted)
            square = square * trusted.sum(axis=0) / weights.sum(axis=0)
        scale = np.sqrt(np.maximum(square, sample.least_variance))
        return cls(sample.features[0].name, location=location, scale=scale, degrees=degrees)

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        spread = random.standard_t(self["degrees"][states])
        return self["location"][states] + self["scale"][states] * spread

    def moments(self) -> tuple[Floats, Floats]:
        """With two degrees of freedom or fewer there is no variance; a huge one stands in."""
        stretch = self["degrees"] / np.maximum(self["degrees"] - 2, 1e-12)
        return self["location"], self["scale"] ** 2 * stretch

    def cumulative(self, column: int, values: Floats) -> Floats:
        from scipy.special import stdtr

        return stdtr(self["degrees"], (values - self["location"]) / self["scale"])
