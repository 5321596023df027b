"""What a model expects of the steps after the last one seen."""

from dataclasses import dataclass

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.pgm.emissions.discrete import Categorical, Poisson
from pellucid.pgm.emissions.family import Family
from pellucid.pgm.emissions.product import Emissions
from pellucid.pgm.parameters import Floats, require_between, require_room

MAX_FORECAST_STEPS = 100_000
COVERAGE = 0.95  # The probability within an interval, unless another is asked for.


@dataclass(frozen=True)
class Band:
    """A number at each step: its mean, and a central interval."""

    mean: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Chances:
    """A choice at each step: `probabilities[step, k]` is that of `labels[k]`."""

    labels: tuple[str, ...]
    probabilities: Floats


@dataclass(frozen=True)
class Forecast:
    """Each column's outlook. Rows are the steps of the first sequence, then of the next."""

    columns: dict[str, Band | Chances]
    states: Chances | None = None

    def __getitem__(self, column: str) -> Band | Chances:
        return self.columns[column]


def require_horizon(steps: int, sequences: int, width: int) -> None:
    require_between(steps, 1, MAX_FORECAST_STEPS, "a number of steps")
    require_room(steps * sequences, width)


def tail(coverage: float) -> float:
    """The probability on each side of a central interval."""
    if not 0 < coverage < 1:
        raise InvalidInputError(f"Give a coverage between 0 and 1, such as 0.95, not {coverage}.")
    return (1 - coverage) / 2


def mix(emissions: Emissions, beliefs: Floats, coverage: float) -> dict[str, Band | Chances]:
    """Each column's outlook under beliefs about the state. Intervals are the mixture's own."""
    outside, columns = tail(coverage), dict[str, Band | Chances]()
    for family in emissions.families:
        for position, feature in enumerate(family.features):
            if isinstance(family, Categorical):
                require_room(len(beliefs), len(feature.categories))
                chances = beliefs @ family["probabilities"]
                columns[feature.name] = Chances(feature.categories, chances)
            else:
                mean = beliefs @ family.moments()[0].reshape(len(family), -1)[:, position]
                ends = (_quantile(family, position, beliefs, p) for p in (outside, 1 - outside))
                columns[feature.name] = Band(mean, *ends)
    return columns


def _quantile(family: Family, position: int, beliefs: Floats, level: float) -> Floats:
    """By bisection, from bounds that Chebyshev's inequality guarantees."""
    mean, variance = (m.reshape(len(family), -1)[:, position] for m in family.moments())
    reach = np.sqrt(variance / min(level, 1 - level))
    low = np.full(len(beliefs), (mean - reach).min())
    high = np.full(len(beliefs), (mean + reach).max())
    for _ in range(80):
        middle = (low + high) / 2
        short = (family.cumulative(position, middle[:, None]) * beliefs).sum(axis=1) < level
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.rint(high) if isinstance(family, Poisson) else high
