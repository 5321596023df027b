"""Expectation maximisation with seeded restarts, and what every fit gives back."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from pellucid.pgm.emissions.product import EmissionFitter, Emissions
from pellucid.pgm.features import CATEGORICAL, Feature
from pellucid.pgm.graph.dag import count_parameters
from pellucid.pgm.parameters import Floats, generator, require_between
from pellucid.progress import Progress, silent

MAX_RESTARTS = 1_000
MAX_ITERATIONS = 100_000
_SEEDING_ROWS = 5_000
_SEEDING_CATEGORIES = 64

Model = TypeVar("Model")


@dataclass(frozen=True)
class Fitted(Generic[Model]):
    """A fitted model and how it came about.

    `objective` is the log-likelihood plus the pseudocounts' log prior, before each iteration of
    the best restart and after its last. `columns` holds every column's kind, used or not.
    `peak_log_likelihood` is the structure's with no prior, where counting alone gives it.
    """

    model: Model
    log_likelihood: float
    rows: int
    columns: Sequence[Feature]
    objective: Sequence[float] = ()
    notes: Sequence[str] = ()
    peak_log_likelihood: float | None = None

    @property
    def score(self) -> float:
        """BIC on the scale of the log-likelihood, so that higher is better."""
        peak = self.log_likelihood if self.peak_log_likelihood is None else self.peak_log_likelihood
        return peak - count_parameters(self.model).free * math.log(self.rows) / 2


@dataclass(frozen=True)
class Search:
    """How hard to look. A climb ends when an iteration gains under `tolerance` a row."""

    restarts: int = 5
    max_iterations: int = 500
    tolerance: float = 1e-6
    seed: int = 0

    def __post_init__(self) -> None:
        require_between(self.restarts, 1, MAX_RESTARTS, "a number of restarts")
        require_between(self.max_iterations, 1, MAX_ITERATIONS, "a number of iterations")
        require_between(self.tolerance, 0, 1, "a tolerance")


@dataclass(frozen=True)
class Expectation(Generic[Model]):
    """An E step's result. `maximise` does the M step that follows from it."""

    log_likelihood: float
    log_prior: float
    maximise: Callable[[], Model]


def climb(
    begin: Callable[[np.random.Generator], Model],
    expect: Callable[[Model], Expectation[Model]],
    rows: int,
    search: Search,
    progress: Progress = silent,
) -> Fitted[Model]:
    """The best of the restarts. The caller adds the columns."""
    random = generator(search.seed)

    def climb_once(restart: int) -> Fitted[Model]:
        model, objective, notes = begin(random), list[float](), []
        for iteration in range(search.max_iterations + 1):
            step = expect(model)
            objective.append(step.log_likelihood + step.log_prior)
            # Most climbs end long before the limit, so early iterations count for more.
            done = restart + math.sqrt(iteration / search.max_iterations)
            progress(done / search.restarts, f"restart {restart + 1}, iteration {iteration}")
            gain = objective[-1] - objective[-2] if iteration else math.inf
            if search.tolerance and gain < search.tolerance * rows:
                break
            if iteration == search.max_iterations:
                notes.append(f"Still improving after {iteration} iterations. Allow more.")
            else:
                model = step.maximise()
                del step  # Its arrays are as large as the next step's.
        return Fitted(model, step.log_likelihood, rows, (), objective, notes)

    return max(map(climb_once, range(search.restarts)), key=lambda fitted: fitted.objective[-1])


def seed_emissions(fitter: EmissionFitter, states: int, random: np.random.Generator) -> Emissions:
    """A place to start: k-means on some of the rows, softened so that nothing is ruled out."""
    from scipy.cluster.vq import kmeans2

    total = len(fitter.values)
    rows = random.choice(total, min(total, max(_SEEDING_ROWS, 20 * states)), replace=False)
    points = np.hstack(list(map(_coordinates, fitter.features, fitter.values[rows].T)))
    points += random.normal(0, 0.05, points.shape)  # Equal rows can then go to different states.
    with warnings.catch_warnings(action="ignore"):  # Of an empty cluster, which is dealt with.
        clusters = kmeans2(points, states, iter=3, minit="++", seed=random)[1]
    weights = np.full((total, states), 1e-9 / total)
    weights[rows, clusters] = 1.0
    widest = max(len(feature.categories) for feature in fitter.features)
    return fitter.fit(weights, None, len(rows) / states / max(widest, 1))


def _coordinates(feature: Feature, column: Floats) -> Floats:
    if feature.kind == CATEGORICAL:
        slots = np.arange(min(len(feature.categories), _SEEDING_CATEGORIES))
        return (column[:, None] % _SEEDING_CATEGORIES == slots).astype(np.float64)
    if feature.kind in ("lognormal", "gamma"):
        column = np.log(column)
    seen = column[~np.isnan(column)]
    if not len(seen):
        return np.zeros((len(column), 1))
    # Clipped, so that an outlier does not get a state to itself in every restart.
    return np.nan_to_num((column - seen.mean()) / (seen.std() or 1.0)).clip(-4, 4)[:, None]


def ranked(emissions: Emissions) -> list[int]:
    """States in rising order of their first column's mean, so that names mean the same each fit."""
    mean = emissions.families[0].moments()[0]
    return np.argsort(mean.reshape(emissions.states, -1)[:, 0], kind="stable").tolist()
