"""Drawing cases from a discrete network: ancestrally, and exactly given evidence."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.compiled import kernel
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.engine import engine_of
from pellucid.pgm.exact.pruning import with_ancestors
from pellucid.pgm.exact.solution import Solution
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats, Integers
from pellucid.progress import Progress, silent

MAX_SAMPLES = 1_000_000_000
MAX_HELD_CELLS = 200_000_000
BATCH_SAMPLES, BATCH_CELLS = 8192, 4_000_000

Draws = NDArray[np.int32]  # A row of states for each variable, and a column for each sample.


class Conditional(NamedTuple):
    """A variable's distribution given others that are drawn before it."""

    variable: int
    given: Integers
    shape: Integers  # How many states each of `given` has.
    table: Floats  # A row for each combination of them.

    def draw(self, draws: Draws, random: np.random.Generator) -> Integers:
        """Fill in the variable's states. Returns the row that each sample used."""
        rows = np.zeros(draws.shape[1], np.int64)
        _draw(draws, *self, random.random(len(rows)), rows)
        return rows


def own_conditional(network: Network, evidence: Evidence, position: int) -> Conditional:
    """A variable's table, or the state that an intervention sets."""
    table = network.variables[position].table
    given = np.array(network.parents[position], np.int64)
    if position in evidence.forced:
        table = (np.arange(table.shape[-1]) == evidence.forced[position]).astype(np.float64)
        given = given[:0]
    rows = table.reshape(-1, table.shape[-1]).copy()
    return Conditional(position, given, np.array(table.shape[:-1], np.int64), rows)


def check_sampling(count: int, seed: int | None) -> None:
    if not 0 < count <= MAX_SAMPLES:
        raise InvalidInputError(f"The number of samples must be from 1 to {MAX_SAMPLES:,}.")
    if seed is not None and seed < 0:
        raise InvalidInputError(f"The seed is {seed}. Give one that is 0 or more.")


def batch_sizes(network: Network, count: int) -> Iterator[int]:
    size = min(BATCH_SAMPLES, BATCH_CELLS // len(network))
    return (min(size, count - start) for start in range(0, count, size))


def draw_batches(
    network: Network,
    evidence: Evidence,
    count: int,
    seed: int | None = 0,
    memory_mb: int | None = None,
    progress: Progress = silent,
) -> Iterator[Draws]:
    """Independent samples from the posterior.

    The findings' ancestors come from the conditionals that exact elimination leaves, and the
    other variables from their own tables.
    """
    check_sampling(count, seed)
    engine, random = engine_of(network), np.random.default_rng(seed)
    informed = engine.nothing
    posterior: Sequence[tuple[Conditional, Integers]] = ()
    if evidence.findings:
        informed = with_ancestors(engine.structure(evidence), engine.flags(evidence.findings))
        solution = engine.conditionals(evidence, informed, memory_mb, tick=partial(progress, 0.0))
        posterior = _conditionals(solution)
    prior = [own_conditional(network, evidence, v) for v in network.order if not informed[v]]
    for size in batch_sizes(network, count):
        draws = np.empty((len(network), size), np.int32)
        for conditional, _ in posterior:
            conditional.draw(draws, random)
        for conditional, live in posterior:
            draws[conditional.variable] = live[draws[conditional.variable]]
        for conditional in prior:
            conditional.draw(draws, random)
        yield draws


def sample_states(
    network: Network,
    count: int,
    evidence: Evidence | None = None,
    seed: int | None = 0,
    memory_mb: int | None = None,
) -> NDArray[np.int32]:
    """State positions, with a row for each sample and a column for each variable."""
    if count * len(network) > MAX_HELD_CELLS:
        raise LimitExceededError(
            f"{count:,} samples of {len(network):,} variables are over {MAX_HELD_CELLS:,} cells, "
            "the limit in memory. Draw fewer, or write them to a file with `pellucid sample`."
        )
    return np.hstack([*draw_batches(network, evidence or Evidence(), count, seed, memory_mb)]).T


def _conditionals(solution: Solution) -> list[tuple[Conditional, Integers]]:
    """In drawing order, over positions among live states, each with those states."""
    counts: dict[int, int] = {}
    conditionals = []
    for step, variable in reversed(list(enumerate(solution.ordering.variables.tolist()))):
        given, live = solution.neighbours(step), solution.live_states(step)
        counts[variable] = len(live)
        shape = np.array([counts[other] for other in given], np.int64)
        panels = solution.table(step)
        table = panels.reshape(-1, len(live))  # The same memory, a row for each column.
        table[:] = panels.swapaxes(1, 2).reshape(table.shape)
        conditionals.append((Conditional(variable, given, shape, table), live))
    return conditionals


@kernel
def _draw(
    draws: Draws,
    variable: int,
    given: Integers,
    shape: Integers,
    table: Floats,
    uniforms: Floats,
    rows: Integers,
) -> None:
    for place in range(len(given)):
        known, length = draws[given[place]], shape[place]
        for sample in range(len(rows)):
            rows[sample] = rows[sample] * length + known[sample]
    for sample in range(len(rows)):
        below, chosen = 0.0, 0
        for state in range(table.shape[1]):
            probability = table[np.uint64(rows[sample]), state]
            # Rounding can leave a row's sum under the uniform; an impossible state never gains.
            chosen = state if (probability > 0) & (below <= uniforms[sample]) else chosen
            below += probability
        draws[variable, sample] = chosen
