"""Families for measurements with a bound: waiting times, sizes, and values within a range."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pellucid.errors import InvalidInputError
from pellucid.pgm.emissions.family import Family, Sample, distribution, estimate
from pellucid.pgm.parameters import Floats, Integers

_GREATEST_SHAPE = 1e6  # A deviation of a thousandth of the mean. Equal values would have no bound.


class Exponential(Family):
    name = "exponential"
    positive = ("mean",)

    def to_pomegranate(self, state: int) -> Any:
        return distribution("Exponential", [self["mean"][state]])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        mean = estimate("Exponential", ["scales"], sample.values, weights)["scales"]
        return cls(sample.features[0].name, mean=np.maximum(mean, np.sqrt(sample.least_variance)))

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        return random.exponential(self["mean"][states])

    def moments(self) -> tuple[Floats, Floats]:
        return self["mean"], self["mean"] ** 2

    def cumulative(self, column: int, values: Floats) -> Floats:
        return -np.expm1(-np.maximum(values, 0) / self["mean"])


class Gamma(Family):
    name = "gamma"
    positive = ("shape", "rate")

    def to_pomegranate(self, state: int) -> Any:
        return distribution("Gamma", [self["shape"][state]], [self["rate"][state]])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        mean = estimate("Exponential", ["scales"], sample.values, weights)["scales"]
        shape = estimate("Gamma", ["shapes", "rates"], sample.values, weights, tol=1e-10)["shapes"]
        shape = np.where((shape > 0) & (shape < _GREATEST_SHAPE), shape, _GREATEST_SHAPE)
        return cls(sample.features[0].name, shape=shape, rate=shape / mean)

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        drawn = random.gamma(self["shape"][states], 1 / self["rate"][states])
        return np.maximum(drawn, np.finfo(np.float64).tiny)

    def moments(self) -> tuple[Floats, Floats]:
        return self["shape"] / self["rate"], self["shape"] / self["rate"] ** 2

    def cumulative(self, column: int, values: Floats) -> Floats:
        from scipy.special import gammainc

        return gammainc(self["shape"], np.maximum(values, 0) * self["rate"])


class Uniform(Family):
    name = "uniform"
    real = ("low", "high")

    def __init__(self, column: str, **parameters: ArrayLike) -> None:
        super().__init__(column, **parameters)
        if (self["low"] >= self["high"]).any():
            raise InvalidInputError(f"Give each low of {column!r} below its high.")

    def to_pomegranate(self, state: int) -> Any:
        return distribution("Uniform", [self["low"][state]], [self["high"][state]])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        """The range of the rows that have weight. pomegranate's fit ignores the weights."""
        counted = (weights > 0) | ~weights.any(axis=0)
        low = np.where(counted, sample.values, np.inf).min(axis=0)
        high = np.where(counted, sample.values, -np.inf).max(axis=0)
        margin = np.maximum(np.sqrt(12 * sample.least_variance) - (high - low), 0) / 2
        return cls(sample.features[0].name, low=low - margin, high=high + margin)

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        return random.uniform(self["low"][states], self["high"][states])

    def moments(self) -> tuple[Floats, Floats]:
        return (self["low"] + self["high"]) / 2, (self["high"] - self["low"]) ** 2 / 12

    def cumulative(self, column: int, values: Floats) -> Floats:
        return np.clip((values - self["low"]) / (self["high"] - self["low"]), 0, 1)
