"""Hidden Markov models."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.emissions.family import Family
from pellucid.pgm.emissions.product import Emissions, read_family
from pellucid.pgm.features import Data
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.graph.dag import Diagram
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import (
    Floats,
    Integers,
    distributions,
    finite,
    generator,
    log,
    normalised,
    require_room,
)
from pellucid.pgm.sequences import recursions
from pellucid.pgm.sequences.forecasts import COVERAGE, Chances, Forecast, mix, require_horizon
from pellucid.pgm.sequences.hidden import Estimates, unrolled
from pellucid.pgm.sequences.inference import Goal, Pass, refuse_step, sweep
from pellucid.pgm.sequences.series import Layout, Series, read_series


@dataclass(frozen=True)
class Beliefs(Estimates):
    """`probabilities[step, k]` is that of `states[k]`. `log_likelihoods` has one a sequence."""

    states: tuple[str, ...]
    probabilities: Floats
    log_likelihoods: Floats

    def __getitem__(self, state: str) -> Floats:
        return self.probabilities[:, self.position(state)]


@dataclass(frozen=True)
class Path:
    """The likeliest states. `log_probabilities` holds log P(path, observations) a sequence."""

    states: tuple[str, ...]
    positions: Integers
    log_probabilities: Floats

    @property
    def labels(self) -> NDArray[np.object_]:
        return np.array(self.states, object)[self.positions]


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    states: list[str]
    start: list[float]
    transitions: list[list[float]]
    emissions: list[dict[str, Any]] = []
    ends: list[float] | None = None


class HiddenMarkovModel:
    """`transitions[i, j]` is P(state j next | state i).

    With `ends`, a sequence stops after state i with probability `ends[i]`, which completes that
    row of `transitions`. Likelihoods, smoothing and paths then take each sequence as complete.
    A model without emissions can still smooth a classifier's predictions.
    """

    def __init__(
        self,
        states: Iterable[str],
        start: ArrayLike,
        transitions: ArrayLike,
        emissions: Iterable[Family] = (),
        ends: ArrayLike | None = None,
    ) -> None:
        self.states = tuple(states)
        self.state_names = Names(self.states, "state")
        size = len(self.states)
        self.emissions = Emissions(emissions, size)
        self.features = self.emissions.features
        self.notes = list(self.emissions.notes)
        self.start = distributions(start, (size,), "start probabilities", self.notes)
        rows = finite(transitions, (size, size), "the transitions")
        if ends is not None:
            rows = np.column_stack([rows, finite(ends, (size,), "the ends")])
        rows = distributions(rows, rows.shape, "the transitions", self.notes)
        self.transitions = rows[:, :size].copy()
        self.ends = None if ends is None else rows[:, size]

    @property
    def free_parameters(self) -> int:
        ends = 0 if self.ends is None else len(self.ends)
        return self.transitions.size - 1 + ends + self.emissions.free_parameters

    def read(
        self, data: Data, lengths: ArrayLike | None = None, by: str = "", time: str = ""
    ) -> Series:
        """Observations as sequences. Each method takes this, or plain data and `lengths`."""
        if not self.features:
            raise InvalidInputError(
                "This model has no emissions, so it reads no table. Add some, or use it to "
                "smooth predictions with `pellucid diagnose`."
            )
        return read_series(data, self.features, lengths, by, time)

    def log_likelihood(self, data: Data, lengths: ArrayLike | None = None) -> Floats:
        """log P(observations), one a sequence."""
        return self._sweep(self.read(data, lengths), "filter", ended=True).log_likelihoods

    def filter(self, data: Data, lengths: ArrayLike | None = None) -> Beliefs:
        """P(state | that step and those before it)."""
        found = self._sweep(self.read(data, lengths), "filter", ended=False)
        return Beliefs(self.states, found.beliefs, found.log_likelihoods)

    def smooth(self, data: Data, lengths: ArrayLike | None = None) -> Beliefs:
        """P(state | the whole sequence)."""
        found = self._sweep(self.read(data, lengths), "smooth", ended=True)
        return Beliefs(self.states, found.beliefs, found.log_likelihoods)

    def viterbi(self, data: Data, lengths: ArrayLike | None = None) -> Path:
        """The single likeliest run of states."""
        series = self.read(data, lengths)
        return self.best_path(lambda: self.emissions.scores(series.values), series.layout)

    def forecast(
        self, data: Data, steps: int, lengths: ArrayLike | None = None, coverage: float = COVERAGE
    ) -> Forecast:
        """States and observations for `steps` after each sequence, given that it goes on."""
        series = self.read(data, lengths)
        require_horizon(steps, len(series.layout.lengths), len(self.states))
        belief = self.filter(series).probabilities[series.layout.bounds[1:] - 1]
        ahead = np.empty((len(belief), steps, len(self.states)))
        for step in range(steps):
            belief = belief @ self.transitions
            if not belief.any(axis=1).all():
                refuse_step(f"going on for {step + 1} more steps")
            belief = ahead[:, step] = normalised(belief)
        flat = ahead.reshape(-1, len(self.states))
        return Forecast(mix(self.emissions, flat, coverage), Chances(self.states, flat))

    def stream(self) -> "OnlineFilter":
        return OnlineFilter(self)

    def _sweep(self, series: Series, goal: Goal, ended: bool) -> Pass:
        return self.infer(lambda: self.emissions.scores(series.values), series.layout, goal, ended)

    def infer(self, score: Callable[[], Floats], layout: Layout, goal: Goal, ended: bool) -> Pass:
        """Forward-backward on any evidence: `score` makes log-likelihoods by step and state."""
        scored = (lambda: self._closed(score(), layout)) if ended else score
        return sweep(self.start, self.transitions, scored, layout, goal)

    def best_path(self, score: Callable[[], Floats], layout: Layout) -> Path:
        """Viterbi on any evidence, given as to `infer`."""
        scores = self._closed(score(), layout)
        path, totals = recursions.viterbi(log(self.start), self.log_into, scores, layout.bounds)
        if totals.min() == -np.inf:
            refuse_step(layout.place(int(scores.max(axis=1).argmin())))
        return Path(self.states, path, totals)

    def _closed(self, scores: Floats, layout: Layout) -> Floats:
        if self.ends is not None:
            scores[layout.bounds[1:] - 1] += log(self.ends)
        return scores

    @cached_property
    def log_into(self) -> Floats:
        return log(self.transitions).T.copy()

    @cached_property
    def hidden_name(self) -> str:
        """What to call the state beside the columns, one of which may be named `state`."""
        return self.emissions.unused_name("state")

    def sample_columns(self, count: int, seed: int | None = None) -> dict[str, NDArray[Any]]:
        """One sequence of `count` steps, with its states. With `ends`, it may stop sooner."""
        require_room(count, len(self.features) + 1)
        random, size = generator(seed), len(self.states)
        # Stopping is one more state, and so is not having started.
        table = np.zeros((size + 2, size + 2))
        table[:size, :size], table[-1, :size], table[size, size] = self.transitions, self.start, 1
        table[:size, size] = 0 if self.ends is None else self.ends
        path = recursions.walk(table.cumsum(axis=1), size + 1, random.random(count))
        path = path[path < size]
        return self.emissions.draw(path, random) | {
            self.hidden_name: np.array(self.states, object)[path]
        }

    def diagram(self) -> Diagram:
        return unrolled(self.hidden_name, self.emissions.groups)

    def to_data(self) -> dict[str, Any]:
        return {
            "states": list(self.states),
            "start": self.start.tolist(),
            "transitions": self.transitions.tolist(),
            **({} if self.ends is None else {"ends": self.ends.tolist()}),
            "emissions": self.emissions.to_data(),
        }

    @classmethod
    def from_data(cls, data: object) -> Self:
        stored = structured(data, _Stored)
        emissions = map(read_family, stored.emissions)
        return cls(stored.states, stored.start, stored.transitions, emissions, stored.ends)


class OnlineFilter:
    """Filters observations as they arrive, in constant memory."""

    def __init__(self, model: HiddenMarkovModel) -> None:
        self.model = model
        self.steps = 0
        self.log_likelihood = 0.0
        self._predicted = log(model.start)

    def update(self, data: Data) -> Beliefs:
        """Take one or more further steps. A refused one leaves the filter as it was."""
        model, series = self.model, self.model.read(data)
        series.layout.require_one()
        scores = model.emissions.scores(series.values)
        beliefs, bounds = np.empty_like(scores), series.layout.bounds
        steps = recursions.log_forward(self._predicted, model.log_into, scores, bounds, beliefs)
        if steps.min() == -np.inf:
            refuse_step(f"step {self.steps + steps.argmin() + 1}")
        self._predicted = np.logaddexp.reduce(model.log_into + beliefs[-1], axis=1)
        self.steps += len(scores)
        self.log_likelihood += float(steps.sum())
        return Beliefs(model.states, np.exp(beliefs), np.array([self.log_likelihood]))
