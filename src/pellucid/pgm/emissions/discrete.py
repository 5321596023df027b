"""Categories and counts."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pellucid.pgm.compiled import kernel
from pellucid.pgm.emissions.family import Family, Sample, distribution, estimate
from pellucid.pgm.features import Feature
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import Floats, Integers, distributions, log, log_prior, normalised

_LEAST_RATE = 1e-6  # So that a count above zero is never impossible.


@kernel
def _add_rows(codes: Floats, table: Floats, scores: Floats) -> None:
    for row in range(len(codes)):
        if not np.isnan(codes[row]):
            code = np.uint64(codes[row])
            for k in range(table.shape[1]):
                scores[row, k] += table[code, k]


@kernel
def _tally(codes: Floats, weights: Floats, categories: int) -> Floats:
    counts = np.zeros((categories, weights.shape[1]))
    for row in range(len(codes)):
        code = np.uint64(codes[row])
        for k in range(weights.shape[1]):
            counts[code, k] += weights[row, k]
    return counts


class Categorical(Family):
    """Scoring is a look-up and fitting a tally. pomegranate's makes a pass for each category."""

    name = "categorical"

    def __init__(self, column: str, categories: Sequence[str], probabilities: ArrayLike) -> None:
        labels = tuple(map(str, categories))
        Names(labels, f"category of {column!r}")
        self.features = (Feature(column, self.name, labels),)
        self.notes: list[str] = []
        what = f"the probabilities of {column!r}"
        table = distributions(probabilities, (-1, len(labels)), what, self.notes)
        self.parameters = {"probabilities": table}
        self._log_table = log(table).T.copy()

    @property
    def free_parameters(self) -> int:
        return self["probabilities"].size - len(self)

    def _listed(self) -> dict[str, Any]:
        return {"categories": list(self.features[0].categories), **super()._listed()}

    def log_prior(self, pseudocount: float) -> float:
        return log_prior(self["probabilities"], pseudocount)

    def add_scores(self, values: Floats, scores: Floats) -> None:
        _add_rows(np.ascontiguousarray(values[:, 0]), self._log_table, scores)

    def to_pomegranate(self, state: int) -> Any:
        return distribution("Categorical", self["probabilities"][state : state + 1])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        (feature,) = sample.features
        counts = _tally(sample.values.reshape(-1), weights, len(feature.categories)).T
        return cls(feature.name, feature.categories, normalised(counts + pseudocount))

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        drawn = np.empty(len(states))
        for state, row in enumerate(self["probabilities"]):
            rows = np.flatnonzero(states == state)
            drawn[rows] = random.choice(len(row), len(rows), p=row)
        return drawn

    def moments(self) -> tuple[Floats, Floats]:
        """Those of a category's position in the list."""
        positions = np.arange(len(self._log_table))
        mean = self["probabilities"] @ positions
        return mean, self["probabilities"] @ positions**2 - mean**2


class Poisson(Family):
    name = "count"
    positive = ("rate",)

    def to_pomegranate(self, state: int) -> Any:
        return distribution("Poisson", [self["rate"][state]])

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        rate = estimate("Poisson", ["lambdas"], sample.values, weights)["lambdas"]
        return cls(sample.features[0].name, rate=np.maximum(rate, _LEAST_RATE))

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        return random.poisson(self["rate"][states]).astype(np.float64)

    def moments(self) -> tuple[Floats, Floats]:
        return self["rate"], self["rate"]

    def cumulative(self, column: int, values: Floats) -> Floats:
        from scipy.special import pdtr

        return np.where(values < 0, 0.0, pdtr(np.floor(np.maximum(values, 0)), self["rate"]))
