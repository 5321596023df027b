"""What is left after elimination: a chain of conditionals to read answers from."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm.compiled import kernel
from pellucid.pgm.exact.budget import STORED_ENTRIES
from pellucid.pgm.exact.layout import Plan
from pellucid.pgm.exact.ordering import Ordering
from pellucid.pgm.exact.propagation import Work, distribute
from pellucid.pgm.parameters import Floats, Integers

STRETCH_ENTRIES = 20_000_000  # About how much is done between chances to cancel.
NO_COUNTS = np.empty(0)
_ONE_LANE = np.ones(1)

Tick = Callable[[], None]


def carry_on() -> None:
    """The tick of work that nobody can cancel."""


def stretches(plan: Plan) -> list[tuple[int, int]]:
    """The first and end step of each call to a kernel."""
    if plan.stored and plan.cells <= STORED_ENTRIES:
        return [(0, len(plan.buckets))]
    done = np.cumsum(plan.buckets["columns"] * plan.buckets["states"]) // STRETCH_ENTRIES
    cuts = np.flatnonzero(np.diff(done)) + 1
    return list(itertools.pairwise([0, *cuts.tolist(), len(done)]))


class Solution(NamedTuple):
    """The stored table of each step holds P(its variable | its neighbours, evidence)."""

    ordering: Ordering
    plan: Plan
    work: Work
    log_total: float

    def spread(
        self,
        marginals: Floats,
        tick: Tick = carry_on,
        seeds: Floats = _ONE_LANE,
        counts: Floats = NO_COUNTS,
    ) -> float:
        """Turn the tables into posteriors, and fill in `marginals`. Returns the log total."""
        for first, end in reversed(stretches(self.plan)):
            tick()
            distribute(self.plan, self.work, first, end, seeds, marginals, counts)
        return self.log_total

    def live_states(self, step: int) -> Integers:
        bucket = self.plan.buckets[step]
        return self.plan.live[bucket["first_state"] :][: bucket["states"]]

    def neighbours(self, step: int) -> Integers:
        return self.ordering.neighbours[self.ordering.starts[step] : self.ordering.starts[step + 1]]

    def table(self, step: int) -> Floats:
        """Indexed by panel, live state and column of the panel."""
        start, *shape = self.plan.buckets[["table", "panels", "states", "width"]][step].item()
        return self.work.memory[start : start + math.prod(shape)].reshape(shape)

    def best_states(self) -> Integers:
        """By variable, the states that together reach `log_total`."""
        plan = self.plan
        return _trace_back(*self.ordering[:3], plan.buckets, plan.live, self.work.memory)


@kernel
def _trace_back(
    variables: Integers,
    starts: Integers,
    neighbours: Integers,
    buckets: NDArray[np.void],
    live: Integers,
    memory: Floats,
) -> Integers:
    size = len(live)  # At least one for each variable.
    positions, counts = np.zeros(size, np.int64), np.zeros(size, np.int64)
    states = np.zeros(size, np.int64)
    for step in range(len(variables) - 1, -1, -1):
        bucket, column, best = buckets[step], 0, 0
        if not bucket.maximised:
            continue
        for place in range(starts[step], starts[step + 1]):
            column = column * counts[neighbours[place]] + positions[neighbours[place]]
        panel, column = column // bucket.width, column % bucket.width
        first = bucket.table + panel * bucket.states * bucket.width + column
        for position in range(bucket.states):
            if memory[first + position * bucket.width] > memory[first + best * bucket.width]:
                best = position
        positions[variables[step]], counts[variables[step]] = best, bucket.states
        states[variables[step]] = live[bucket.first_state + best]
    return states
