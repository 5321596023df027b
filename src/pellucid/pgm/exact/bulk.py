"""Many cases of one network. Where its tables are small, they go through one plan side by side."""

import contextlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import ImpossibleEvidenceError
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.engine import Engine, engine_of
from pellucid.pgm.exact.layout import Plan, lay_out
from pellucid.pgm.exact.ordering import choose_ordering
from pellucid.pgm.exact.propagation import distribute
from pellucid.pgm.exact.pruning import with_ancestors
from pellucid.pgm.exact.solution import NO_COUNTS
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats, Integers
from pellucid.progress import Progress, silent

MAX_LANES = 64
LANE_MEMORY_CELLS = 2_000_000
# Up to this size, one plan for every case is quicker than shrinking the problem to each.
SHARED_ENTRIES = 100_000

Cases = NDArray[np.integer]  # A row a case, of state positions; negative where unobserved.


class Lanes:
    """A plan for any cases that observe `columns`, on top of evidence that they all share."""

    def __init__(
        self, engine: Engine, plan: Plan, evidence: Evidence, columns: Sequence[int]
    ) -> None:
        self._engine, self._plan, self._columns = engine, plan, columns
        self._shared = engine.weights(evidence)[:, None]
        self.width = int(np.clip(LANE_MEMORY_CELLS // plan.cells, 1, MAX_LANES))
        self._memory = np.empty(plan.cells * self.width)
        self._states = engine.all_states.live.astype(np.int32)[:, None]

    @classmethod
    def plan(
        cls,
        engine: Engine,
        evidence: Evidence,
        columns: Sequence[int],
        targets: Sequence[int] | None,
    ) -> "Lanes | None":
        """None where each case is better planned alone."""
        flat, wanted = engine.structure(evidence), engine.flags(targets)
        weighted = engine.flags([*columns, *evidence.findings, *evidence.forced])
        needed = with_ancestors(flat, weighted | wanted)
        ordering = choose_ordering(flat, needed, engine.sizes, engine.nothing, effort=0)
        if ordering.entries > 3 * SHARED_ENTRIES:
            return None
        ordering = choose_ordering(flat, needed, engine.sizes, engine.nothing, effort=10)
        if ordering.entries > SHARED_ENTRIES:
            return None
        plan = lay_out(flat, ordering, engine.all_states, weighted, wanted, engine.nothing)
        return cls(engine, plan, evidence, columns)

    def run(
        self, cases: Cases, seeds: Floats | float = 1.0, counts: Floats = NO_COUNTS
    ) -> tuple[Floats, Floats]:
        """For up to `width` cases: marginals (a column a case) and log totals."""
        observed = np.full((len(self._engine.sizes), len(cases)), -1, np.int32)
        observed[self._columns] = cases.T
        observed = observed[self._engine.owners]
        weights = ((observed == self._states) | (observed < 0)) * self._shared
        plan, marginals = self._plan, np.zeros(weights.shape)
        work, log_totals = self._engine.collect(plan, weights.ravel(), self._memory, len(cases))
        seeds = np.where(log_totals > -np.inf, seeds, 0.0)
        distribute(plan, work, 0, len(plan.buckets), seeds, marginals.ravel(), counts)
        return marginals, log_totals


def case_evidence(shared: Evidence, columns: Sequence[int], case: Cases) -> Evidence:
    """One case on top of shared evidence, which is about other variables."""
    own = {
        column: state for column, state in zip(columns, case.tolist(), strict=True) if state >= 0
    }
    return Evidence(shared.observed | own, shared.weighted, shared.forced, shared.log_scale)


def expected_counts(
    network: Network, cases: Cases, weights: Floats | None = None, progress: Progress = silent
) -> tuple[list[Floats], Floats]:
    """The E step of EM, over cases with a column for each variable.

    Returns, shaped like each table, the weighted sum of P(family | case), and each case's log
    probability. An impossible case has -inf and adds no counts.
    """
    engine, columns = engine_of(network), list(range(len(network)))
    weights = np.ones(len(cases)) if weights is None else np.asarray(weights, np.float64)
    counts, log_likelihoods = np.zeros(len(engine.flat.entries)), np.full(len(cases), -np.inf)
    lanes = Lanes.plan(engine, Evidence(), columns, None)
    width = lanes.width if lanes else 1
    for start in range(0, len(cases), width):
        progress(start / len(cases))
        rows = slice(start, start + width)
        if lanes:
            _, log_likelihoods[rows] = lanes.run(cases[rows], weights[rows], counts)
            continue
        with contextlib.suppress(ImpossibleEvidenceError):
            evidence = case_evidence(Evidence(), columns, cases[start])
            log_likelihoods[start] = engine.add_counts(evidence, counts, weights[start])
    return as_tables(network, counts), log_likelihoods


def as_tables(network: Network, entries: Floats) -> list[Floats]:
    """Views of an array laid out like the flat network's entries."""
    starts: Integers = engine_of(network).flat.nodes["first_entry"]
    return [
        entries[start : start + variable.table.size].reshape(variable.table.shape)
        for start, variable in zip(starts, network.variables, strict=True)
    ]
