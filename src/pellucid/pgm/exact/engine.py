"""One network, ready for exact questions."""

import math
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pellucid.errors import ImpossibleEvidenceError
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.budget import STORED_ENTRIES, within_budget
from pellucid.pgm.exact.flat import Flags, FlatNetwork, cut_arrows_into, flatten
from pellucid.pgm.exact.layout import Plan, lay_out
from pellucid.pgm.exact.ordering import Ordering, choose_ordering
from pellucid.pgm.exact.propagation import Work, collect
from pellucid.pgm.exact.pruning import Domains, drop_dead_states, with_ancestors
from pellucid.pgm.exact.solution import Solution, Tick, carry_on, stretches
from pellucid.pgm.exact.splitting import Pass, plan_passes
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats, log
from pellucid.progress import Progress, silent

# Running one plan for all evidence beats planning each query up to about this size.
FIXED_ENTRIES, FIXED_ENTRIES_A_VARIABLE = 8_000, 150


class Problem(NamedTuple):
    """A network shrunk to one query."""

    flat: FlatNetwork
    weights: Floats
    observed: Flags
    weighted: Flags
    needed: Flags
    domains: Domains


class Engine:
    """Safe to share between threads: each query works in its own memory."""

    def __init__(self, network: Network) -> None:
        self.flat = flatten(network)
        self.sizes = np.ascontiguousarray(self.flat.nodes["states"])
        self.first_states: list[int] = [0, *np.cumsum(self.sizes).tolist()]
        self.owners = np.repeat(np.arange(len(network)), self.sizes)  # Of each state.
        self.everything = np.ones(len(network), np.bool_)
        self.nothing = np.zeros(len(network), np.bool_)
        self.all_states = Domains(
            self.sizes, np.arange(len(self.owners)) - self.flat.nodes["first_state"][self.owners]
        )
        self._ones = np.ones(len(self.owners))

    def cells(self, variable: int) -> slice:
        """Where a variable's states lie in an array of weights or marginals."""
        return slice(self.first_states[variable], self.first_states[variable + 1])

    def flags(self, variables: Iterable[int] | None) -> Flags:
        if variables is None:
            return self.everything
        flags = self.nothing.copy()
        flags[list(variables)] = True
        return flags

    def weights(self, evidence: Evidence) -> Floats:
        weights, first = self._ones.copy(), self.first_states
        for variable, state in (evidence.observed | evidence.forced).items():
            weights[first[variable] : first[variable + 1]] = 0.0
            weights[first[variable] + state] = 1.0
        for variable, factor in evidence.weighted.items():
            weights[self.cells(variable)] = factor
        return weights

    def structure(self, evidence: Evidence) -> FlatNetwork:
        return cut_arrows_into(self.flat, evidence.forced) if evidence.forced else self.flat

    def marginals(
        self,
        evidence: Evidence,
        targets: Sequence[int] | None,
        memory_mb: int | None = None,
        progress: Progress = silent,
    ) -> tuple[Floats, float]:
        """The targets' posteriors, at their `cells`, and log P(evidence)."""
        marginals = np.zeros(len(self.owners))
        if self._fixed and not evidence.forced:
            log_total = self._solve(*self._fixed, self.weights(evidence)).spread(marginals)
            return marginals, log_evidence(evidence, log_total)
        problem, passes = self.plan(evidence, targets)
        with within_budget([ordering for ordering, _ in passes], memory_mb):
            for done, (ordering, answered) in enumerate(passes):
                tick = partial(progress, done / len(passes))
                log_total = self._eliminate(problem, ordering, answered, tick).spread(
                    marginals, tick
                )
        return marginals, log_evidence(evidence, log_total)

    def add_counts(
        self,
        evidence: Evidence,
        counts: Floats,
        weight: float,
        wanted: Flags | None = None,
        memory_mb: int | None = None,
    ) -> float:
        """Add `weight` times P(family | evidence) to each entry. Returns log P(evidence)."""
        wanted = self.everything if wanted is None else wanted
        problem = self.shrink(evidence, wanted)
        ordering = choose_ordering(
            problem.flat, problem.needed, problem.domains.counts, self.nothing
        )
        with within_budget([ordering], memory_mb):
            solution = self._eliminate(problem, ordering, wanted, carry_on)
            seeds = np.full(1, weight, np.float64)
            log_total = solution.spread(np.zeros(len(self.owners)), carry_on, seeds, counts)
        return log_evidence(evidence, log_total)

    def conditionals(
        self,
        evidence: Evidence,
        wanted: Flags,
        memory_mb: int | None,
        last: Flags | None = None,
        maximise: bool = False,
        tick: Tick = carry_on,
    ) -> Solution:
        """Stored tables to read. `last` go last: maximised, or else together in one table."""
        problem = self.shrink(evidence, wanted)
        flat, last = problem.flat, self.nothing if last is None else last
        ordering = choose_ordering(flat, problem.needed, problem.domains.counts, last, not maximise)
        with within_budget([ordering], memory_mb, stored=True):
            maximised = last if maximise else self.nothing
            plan = lay_out(flat, ordering, problem.domains, problem.weighted, wanted, maximised)
            return self._solve(ordering, plan, problem.weights, tick)

    def plan(self, evidence: Evidence, targets: Sequence[int] | None) -> tuple[Problem, list[Pass]]:
        wanted = self.flags(targets)
        problem = self.shrink(evidence, wanted)
        counts = problem.domains.counts
        return problem, plan_passes(problem.flat, counts, problem.observed, wanted, problem.needed)

    def shrink(self, evidence: Evidence, wanted: Flags) -> Problem:
        flat, weights = self.structure(evidence), self.weights(evidence)
        observed = self.flags(evidence.findings)
        needed = with_ancestors(flat, observed | wanted)
        domains = Domains(np.empty_like(self.sizes), np.empty_like(self.owners))
        if not drop_dead_states(flat, needed, weights, *domains):
            raise impossible_evidence()
        weighted = self.flags(evidence.weighted) if evidence.weighted else self.nothing
        return Problem(flat, weights, observed, weighted, needed, domains)

    def collect(
        self, plan: Plan, weights: Floats, memory: Floats, lanes: int, tick: Tick = carry_on
    ) -> tuple[Work, Floats]:
        """Eliminate every variable. Returns what that leaves, and each lane's log total."""
        work = Work(self.flat.entries, weights, False, memory, lanes)
        while True:
            log_totals = np.zeros(lanes)
            for first, end in stretches(plan):
                tick()
                if not collect(plan, work, first, end, log_totals):
                    break
            else:
                return work, log_totals
            work = Work(self._log_entries, log(weights), True, memory, lanes)

    def _eliminate(
        self, problem: Problem, ordering: Ordering, wanted: Flags, tick: Tick
    ) -> Solution:
        flat, domains, stored = problem.flat, problem.domains, ordering.entries <= STORED_ENTRIES
        plan = lay_out(flat, ordering, domains, problem.weighted, wanted, self.nothing, stored)
        return self._solve(ordering, plan, problem.weights, tick)

    def _solve(
        self, ordering: Ordering, plan: Plan, weights: Floats, tick: Tick = carry_on
    ) -> Solution:
        work, log_totals = self.collect(plan, weights, np.empty(plan.cells), 1, tick)
        if (log_total := log_totals.item()) == -math.inf:
            raise impossible_evidence()
        return Solution(ordering, plan, work, log_total)

    @cached_property
    def _log_entries(self) -> Floats:
        return log(self.flat.entries)

    @cached_property
    def _fixed(self) -> tuple[Ordering, Plan] | None:
        every = self.everything
        limit = min(FIXED_ENTRIES + FIXED_ENTRIES_A_VARIABLE * len(self.sizes), 5e4)
        ordering = choose_ordering(
            self.flat, every, self.sizes, self.nothing, effort=0, give_up_at=limit
        )
        if ordering.entries >= limit:
            return None
        return ordering, lay_out(self.flat, ordering, self.all_states, every, every, self.nothing)


_ENGINES: "weakref.WeakKeyDictionary[Network, Engine]" = weakref.WeakKeyDictionary()


def engine_of(network: Network) -> Engine:
    if (engine := _ENGINES.get(network)) is None:
        engine = _ENGINES[network] = Engine(network)
    return engine


def log_evidence(evidence: Evidence, log_total: float) -> float:
    """Without rounding's drift where the answer is known to be 0."""
    found = evidence.observed or evidence.weighted
    return (min(log_total, 0.0) if found else 0.0) + evidence.log_scale


def impossible_evidence() -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(
        "The evidence is impossible: the network gives it probability 0. "
        "Remove or correct a finding."
    )
