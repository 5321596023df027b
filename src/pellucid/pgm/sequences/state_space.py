"""Linear-Gaussian state-space models."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.compiled import kernel
from pellucid.pgm.features import Data, Feature
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.graph.dag import Diagram
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import (
    Floats,
    covariances,
    finite,
    generator,
    require_between,
    require_room,
)
from pellucid.pgm.sequences.forecasts import (
    COVERAGE,
    Band,
    Chances,
    Forecast,
    require_horizon,
    tail,
)
from pellucid.pgm.sequences.hidden import Estimates, unrolled
from pellucid.pgm.sequences.kalman import kalman_filter, smooth_back
from pellucid.pgm.sequences.series import Series, read_series

MAX_DIMENSIONS = 400  # Of the state, and of an observation.


class Matrices(NamedTuple):
    """What `kalman_filter` takes of a model, in its order."""

    transition: Floats
    transition_noise: Floats
    observation: Floats
    observation_noise: Floats
    start_mean: Floats
    start_covariance: Floats


@dataclass(frozen=True)
class Track(Estimates):
    """The state's mean and covariance at each step. `log_likelihoods` has one a sequence."""

    states: tuple[str, ...]
    means: Floats
    covariances: Floats
    log_likelihoods: Floats

    def band(self, state: str, coverage: float = COVERAGE) -> Band:
        k = self.position(state)
        return _band(self.means[:, k], self.covariances[:, k, k], coverage)


def _band(mean: Floats, variance: Floats, coverage: float) -> Band:
    reach = -NormalDist().inv_cdf(tail(coverage)) * np.sqrt(np.maximum(variance, 0))
    return Band(mean, mean - reach, mean + reach)


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    states: list[str]
    columns: list[str]
    transition: list[list[float]]
    transition_noise: list[list[float]]
    observation: list[list[float]]
    observation_noise: list[list[float]]
    start_mean: list[float]
    start_covariance: list[list[float]]
    offset: list[float] | None = None
    free_parameters: int | None = None


class StateSpaceModel:
    """state[t] = transition state[t-1] + noise; columns[t] = observation state[t] + offset + noise.

    The noises are normal, with the covariances given. The start is that of the first step's
    state. `free_parameters` is for a model that fixes most of these numbers.
    """

    notes: Sequence[str] = ()  # Nothing in its numbers is ever corrected.

    def __init__(
        self,
        states: Iterable[str],
        columns: Iterable[str],
        transition: ArrayLike,
        transition_noise: ArrayLike,
        observation: ArrayLike,
        observation_noise: ArrayLike,
        start_mean: ArrayLike,
        start_covariance: ArrayLike,
        offset: ArrayLike | None = None,
        free_parameters: int | None = None,
    ) -> None:
        self.states, self.columns = tuple(states), tuple(columns)
        Names([*self.states, *self.columns], "state or column")
        self.features = tuple(Feature(column, "normal") for column in self.columns)
        n, m = len(self.states), len(self.columns)
        require_between(n, 1, MAX_DIMENSIONS, "a number of states")
        require_between(m, 1, MAX_DIMENSIONS, "a number of columns")
        self.transition = finite(transition, (n, n), "the transition")
        self.transition_noise = covariances(transition_noise, (n, n), "the transition noise")
        self.observation = finite(observation, (m, n), "the observation")
        self.observation_noise = covariances(observation_noise, (m, m), "the observation noise")
        self.start_mean = finite(start_mean, (n,), "the start mean")
        self.start_covariance = covariances(start_covariance, (n, n), "the start covariance")
        self.offset = np.zeros(m) if offset is None else finite(offset, (m,), "the offset")
        self.free_parameters = free_parameters or n * (2 * n + 2 + m) + m * (m + 3) // 2

    def read(
        self, data: Data, lengths: ArrayLike | None = None, by: str = "", time: str = ""
    ) -> Series:
        """Observations as sequences. Each method takes this, or plain data and `lengths`."""
        return read_series(data, self.features, lengths, by, time)

    def log_likelihood(self, data: Data, lengths: ArrayLike | None = None) -> Floats:
        """log P(observations), one a sequence."""
        return self._filter(self.read(data, lengths), keep=False).log_likelihoods

    def filter(self, data: Data, lengths: ArrayLike | None = None) -> Track:
        """The state given that step and those before it."""
        return self._filter(self.read(data, lengths), keep=True)

    def smooth(self, data: Data, lengths: ArrayLike | None = None) -> Track:
        """The state given the whole sequence."""
        return self.smooth_with_lags(self.read(data, lengths))[0]

    def stream(self) -> "OnlineKalman":
        return OnlineKalman(self)

    def smooth_with_lags(self, series: Series) -> tuple[Track, Floats]:
        """Also the sum over steps of cov(next state, state), which EM needs."""
        track, bounds = self._filter(series, keep=True), series.layout.bounds
        noise = self.transition_noise
        return track, smooth_back(self.transition, noise, bounds, track.means, track.covariances)

    def _filter(self, series: Series, keep: bool) -> Track:
        layout = series.layout
        require_room(len(series.values) if keep else len(layout.lengths), self.transition.size)
        values = np.ascontiguousarray(series.values - self.offset)
        matrices = Matrices._make(getattr(self, name) for name in Matrices._fields)
        steps, means, spreads = kalman_filter(*matrices, values, layout.bounds, keep)
        if not (usable := np.isfinite(steps)).all():
            raise InvalidInputError(
                f"At {layout.place(int(usable.argmin()))}, the observation's variance is zero or "
                "has grown without bound. Give the model some observation noise, and check its "
                "transition."
            )
        _require_bounded(spreads[layout.bounds[1:] - 1] if keep else spreads)
        return Track(self.states, means, spreads, np.add.reduceat(steps, layout.bounds[:-1]))

    def expected(
        self, track: Track, coverage: float = COVERAGE, noisy: bool = False
    ) -> dict[str, Band]:
        """Each column as a track implies it, which fills the gaps. `noisy` adds its own noise."""
        means = track.means @ self.observation.T + self.offset
        variances = np.einsum(
            "tij,mi,mj->tm", track.covariances, self.observation, self.observation, optimize=True
        )
        variances = variances + noisy * np.diag(self.observation_noise)
        return {
            c: _band(means[:, i], variances[:, i], coverage) for i, c in enumerate(self.columns)
        }

    def forecast(
        self, data: Data, steps: int, lengths: ArrayLike | None = None, coverage: float = COVERAGE
    ) -> Forecast:
        """Each column for `steps` after each sequence, with intervals that include its noise."""
        last = self._filter(self.read(data, lengths), keep=False)
        require_horizon(steps, len(last.means), self.transition.size)
        moves, means, spreads = self.transition, [last.means], [last.covariances]
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(steps):
                means.append(means[-1] @ moves.T)
                spreads.append(moves @ spreads[-1] @ moves.T + self.transition_noise)
        _require_bounded(means[-1], spreads[-1])
        joined = (np.concatenate(np.stack(each[1:], axis=1)) for each in (means, spreads))
        ahead = Track(self.states, next(joined), next(joined), last.log_likelihoods)
        return Forecast(dict[str, Band | Chances](self.expected(ahead, coverage, noisy=True)))

    def sample_columns(self, count: int, seed: int | None = None) -> dict[str, NDArray[Any]]:
        """One sequence of `count` steps, with its states. It sets out from `start_mean`."""
        require_room(count, len(self.states) + len(self.columns))
        random = generator(seed)

        def noise(covariance: Floats) -> Floats:
            centre = np.zeros(len(covariance))
            return random.multivariate_normal(centre, covariance, count, "ignore", method="eigh")

        # A fitted model's start covariance is vague on purpose, so a draw from it would be wild.
        states = np.ascontiguousarray(noise(self.transition_noise))
        states[:1] = self.start_mean
        propagate(self.transition, states)
        _require_bounded(states)
        seen = states @ self.observation.T + self.offset + noise(self.observation_noise)
        return dict(zip((*self.columns, *self.states), (*seen.T, *states.T), strict=True))

    def diagram(self) -> Diagram:
        return unrolled("hidden state" if "state" in self.columns else "state", self.columns)

    def to_data(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name).tolist() for name in (*Matrices._fields, "offset")}
        names = {"states": list(self.states), "columns": list(self.columns)}
        return {**names, **numbers, "free_parameters": self.free_parameters}

    @classmethod
    def from_data(cls, data: object) -> Self:
        return cls(**msgspec.structs.asdict(structured(data, _Stored)))


class OnlineKalman:
    """Filters observations as they arrive, in constant memory."""

    def __init__(self, model: StateSpaceModel) -> None:
        self.model = model
        self.steps = 0
        self.log_likelihood = 0.0
        self._resumed = copy.copy(model)  # Its start is the next step's prediction.

    def update(self, data: Data) -> Track:
        """Take one or more further steps. A refused one leaves the filter as it was."""
        series = self.model.read(data)
        series.layout.require_one()
        track, moves = self._resumed.filter(series), self.model.transition
        self._resumed.start_mean = moves @ track.means[-1]
        spread = moves @ track.covariances[-1] @ moves.T + self.model.transition_noise
        self._resumed.start_covariance = (spread + spread.T) / 2
        self.steps += len(track.means)
        self.log_likelihood += track.log_likelihood
        return replace(track, log_likelihoods=np.array([self.log_likelihood]))


@kernel
def propagate(transition: Floats, states: Floats) -> None:
    """Add to each row, which holds its noise, what the row before it leads to."""
    for t in range(1, len(states)):
        for i in range(len(transition)):
            for j in range(len(transition)):
                states[t, i] += transition[i, j] * states[t - 1, j]


def _require_bounded(*arrays: Floats) -> None:
    if not all((np.abs(array) < 1e250).all() for array in arrays):
        raise InvalidInputError(
            "The state grows without bound over this many steps. Use fewer, or check the "
            "model's transition."
        )
