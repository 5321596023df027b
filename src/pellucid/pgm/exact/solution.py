"""What is left after elimination: a chain of conditionals to read answers from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm.compiled import kernel
from pellucid.pgm.exact.flat import Floats, Ints
from pellucid.pgm.exact.layout import Plan
from pellucid.pgm.exact.ordering import Ordering


class Solution(NamedTuple):
    """The kept table of each step holds P(its variable | its neighbours, evidence)."""

    ordering: Ordering
    plan: Plan
    memory: Floats
    log_total: float

    def live_states(self, step: int) -> Ints:
        bucket = self.plan.buckets[step]
        return self.plan.live[bucket["first_state"] :][: bucket["states"]]

    def neighbours(self, step: int) -> Ints:
        return self.ordering.neighbours[self.ordering.starts[step] : self.ordering.starts[step + 1]]

    def table(self, step: int) -> Floats:
        """A row for each live state, and a column for each combination of its neighbours'."""
        start, states, columns = self.plan.buckets[["table", "states", "columns"]][step].item()
        return self.memory[start : start + states * columns].reshape(states, columns)

    def best_states(self) -> Ints:
        """By variable, the states that together reach `log_total`."""
        plan = self.plan
        return _trace_back(*self.ordering[:3], plan.buckets, plan.live, self.memory)


@kernel
def _trace_back(
    variables: Ints,
    starts: Ints,
    neighbours: Ints,
    buckets: NDArray[np.void],
    live: Ints,
    memory: Floats,
) -> Ints:
    size = len(live)  # At least one for each variable.
    positions, counts = np.zeros(size, np.int64), np.zeros(size, np.int64)
    states = np.zeros(size, np.int64)
    for step in range(len(variables) - 1, -1, -1):
        bucket, column, best = buckets[step], 0, 0
        if not bucket.maximised:
            continue
        for place in range(starts[step], starts[step + 1]):
            column = column * counts[neighbours[place]] + positions[neighbours[place]]
        first = bucket.table + column
        for position in range(bucket.states):
            if memory[first + position * bucket.columns] > memory[first + best * bucket.columns]:
                best = position
        positions[variables[step]], counts[variables[step]] = best, bucket.states
        states[variables[step]] = live[bucket.first_state + best]
    return states
