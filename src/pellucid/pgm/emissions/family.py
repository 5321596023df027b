"""What every distribution family offers, and the way to pomegranate's fitting."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pellucid.errors import InvalidInputError
from pellucid.pgm.backend import pomegranate, torch
from pellucid.pgm.features import Feature
from pellucid.pgm.parameters import Floats, Integers, finite

_BLOCK = 131_072  # Numbers handed to pomegranate at once, so that its temporaries stay in cache.
_SUBSAMPLE = 10_000


class Sample:
    """The training values of one family, a column each, and what is worked out from them once."""

    def __init__(self, features: Sequence[Feature], values: Floats) -> None:
        self.features = tuple(features)
        present = ~np.isnan(values).all(axis=1)
        self.rows = slice(None) if present.all() else np.flatnonzero(present)
        self.values = np.ascontiguousarray(values[self.rows])

    @cached_property
    def centre(self) -> Floats:
        return np.nanmean(self.values, axis=0)

    @cached_property
    def centred(self) -> Floats:
        """pomegranate finds a variance as E[x^2] - E[x]^2, which cancels away far from zero."""
        return self.values - self.centre

    @cached_property
    def least_variance(self) -> Floats:
        """The variance of rounding to the usual gap between values. No state is narrower."""
        floors = []
        for column in self.values.T:
            seen = column[~np.isnan(column)]
            gaps = np.diff(np.unique(seen[:: 1 + len(seen) // _SUBSAMPLE]))
            rounding = np.quantile(gaps, 0.5, method="lower") ** 2 / 12 if len(gaps) else 0.0
            floors.append(max(rounding, 1e-12 * seen.var()) or 1e-12 * (1 + seen[0] ** 2))
        return np.array(floors)

    @cached_property
    def logged(self) -> "Sample":
        return Sample(self.features, np.log(self.values))


class Family(ABC):
    """One column's distribution in every state. Each parameter has one entry a state."""

    name: ClassVar[str]
    positive: ClassVar[tuple[str, ...]] = ()
    real: ClassVar[tuple[str, ...]] = ()

    features: tuple[Feature, ...]
    parameters: dict[str, Floats]
    notes: Sequence[str] = ()

    def __init__(self, column: str, **parameters: ArrayLike) -> None:
        expected = (*self.real, *self.positive)
        if set(parameters) != set(expected):
            raise InvalidInputError(
                f"The {self.name} column {column!r} takes {' and '.join(expected)}, "
                f"not {' and '.join(parameters) or 'nothing'}."
            )
        self.features = (Feature(column, self.name),)
        self.parameters = {}
        size = -1
        for key in expected:
            self.parameters[key] = finite(parameters[key], (size,), f"the {key} of {column!r}")
            size = len(self[key])
            if key in self.positive and self[key].min() <= 0:
                raise InvalidInputError(f"Give the {key} of {column!r} as numbers above zero.")

    def __getitem__(self, parameter: str) -> Floats:
        return self.parameters[parameter]

    def __len__(self) -> int:
        return len(next(iter(self.parameters.values())))

    @property
    def free_parameters(self) -> int:
        return sum(values.size for values in self.parameters.values())

    def to_data(self) -> dict[str, Any]:
        return {"family": self.name, "column": self.features[0].name, **self._listed()}

    def _listed(self) -> dict[str, Any]:
        return {key: values.tolist() for key, values in self.parameters.items()}

    def log_prior(self, pseudocount: float) -> float:
        return 0.0

    def add_scores(self, values: Floats, scores: Floats) -> None:
        """Add each row's log density in each state to `scores`. A missing value adds nothing."""
        present = ~np.isnan(values[:, 0])
        # Counts and rounded readings repeat, and pomegranate scores one state at a time.
        distinct, position = np.unique(values[present, 0], return_inverse=True)
        if len(distinct):
            scores[present] += self.log_density(distinct)[position]

    def log_density(self, values: Floats) -> Floats:
        column = tensor(values[:, None])
        return np.stack([each.log_probability(column).numpy() for each in self._scorers], axis=1)

    @cached_property
    def _scorers(self) -> list[Any]:
        return [self.to_pomegranate(state) for state in range(len(self))]

    @abstractmethod
    def to_pomegranate(self, state: int) -> Any:
        """One state's distribution, in float64."""

    @classmethod
    @abstractmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        """An M step from P(state | row), one row a value. It never does worse than `previous`."""

    @abstractmethod
    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        """A value for each entry of `states`. pomegranate's samplers misread their parameters."""

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance in each state."""

    def cumulative(self, column: int, values: Floats) -> Floats:
        """P(one column is at most `values[row, 0]`), for each row and state."""
        raise NotImplementedError


def tensor(values: ArrayLike) -> Any:
    return torch().from_numpy(np.require(values, np.float64, "W"))


def distribution(name: str, *parameters: ArrayLike, **options: Any) -> Any:
    """A pomegranate distribution whose accumulators, not only its parameters, are float64."""
    make = getattr(pomegranate("distributions"), name)
    return make(*map(tensor, parameters), check_data=False, **options).double()


def estimate(
    name: str, fields: Sequence[str], values: Floats, weights: Floats, **options: Any
) -> Mapping[str, Floats]:
    """pomegranate's weighted fit of one column in every state, as the columns of one model.

    A state with no weight comes back from it as NaN, and gets the fit of all rows instead.
    """
    states = weights.shape[1]
    fitted = distribution(name, *(np.ones(states) for _ in fields), **options)
    column, shares, step = tensor(values), tensor(weights), max(1, _BLOCK // states)
    for first in range(0, len(values), step):
        rows = slice(first, first + step)
        fitted.summarize(column[rows].expand(-1, states), shares[rows])
    # Raised for a variance that rounds below zero, after the parameters have been updated.
    with contextlib.suppress(ValueError):
        fitted.from_summaries()
    found = {field: getattr(fitted, field).numpy() for field in fields}
    if np.isnan(found[fields[0]]).any() and (unused := weights.sum(axis=0) == 0).any():
        return estimate(name, fields, values, np.where(unused, 1.0, weights), **options)
    return found
