"""One network, ready for exact questions."""

import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pellucid.errors import ImpossibleEvidenceError, LimitExceededError
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.flat import Flags, FlatNetwork, Floats, cut_arrows_into, flatten
from pellucid.pgm.exact.layout import MAX_MAPPED_ENTRIES, Plan, lay_out
from pellucid.pgm.exact.ordering import HOPELESS, Ordering, choose_ordering
from pellucid.pgm.exact.propagation import CHUNK, collect, distribute
from pellucid.pgm.exact.pruning import Domains, drop_dead_states, with_ancestors
from pellucid.pgm.exact.solution import Solution
from pellucid.pgm.exact.splitting import Pass, plan_passes
from pellucid.pgm.network import Network
from pellucid.progress import Progress, silent
from pellucid.settings import load_settings

# Running one plan for all evidence beats planning each query up to about this size.
FIXED_ENTRIES, FIXED_ENTRIES_A_VARIABLE = 8_000, 150
_MB = 2**20
NO_COUNTS = np.empty(0)
_ONE_LANE = np.ones(1)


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
            log_total = self.spread(self.solve(*self._fixed, self.weights(evidence)), marginals)
        else:
            problem, passes = self.plan(evidence, targets)
            check_budget([ordering for ordering, _ in passes], memory_mb)
            for done, (ordering, answered) in enumerate(passes):
                progress(done / len(passes))
                log_total = self.spread(self.eliminate(problem, ordering, answered), marginals)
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
        solution = self.eliminate_all(
            evidence, self.everything if wanted is None else wanted, memory_mb
        )
        unused = np.zeros(len(self.owners))
        distribute(solution.plan, np.full(1, weight, np.float64), solution.memory, unused, counts)
        return log_evidence(evidence, solution.log_total)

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

    def eliminate_all(
        self,
        evidence: Evidence,
        wanted: Flags,
        memory_mb: int | None,
        last: Flags | None = None,
        maximise: bool = False,
    ) -> Solution:
        """One pass. `last` go last: maximised with `maximise`, and otherwise in one table."""
        problem = self.shrink(evidence, wanted)
        last = self.nothing if last is None else last
        counts = problem.domains.counts
        ordering = choose_ordering(problem.flat, problem.needed, counts, last, not maximise)
        check_budget([ordering], memory_mb)
        return self.eliminate(problem, ordering, wanted, last if maximise else None)

    def eliminate(
        self, problem: Problem, ordering: Ordering, wanted: Flags, maximised: Flags | None = None
    ) -> Solution:
        maximised = self.nothing if maximised is None else maximised
        plan = lay_out(problem.flat, ordering, problem.domains, problem.weighted, wanted, maximised)
        return self.solve(ordering, plan, problem.weights)

    def solve(self, ordering: Ordering, plan: Plan, weights: Floats) -> Solution:
        memory, log_totals = allocate(plan, lanes=1), np.empty(1)
        self.collect(plan, weights, memory, log_totals)
        if log_totals[0] == -np.inf:
            raise impossible_evidence()
        return Solution(ordering, plan, memory, float(log_totals[0]))

    def collect(self, plan: Plan, weights: Floats, memory: Floats, log_totals: Floats) -> None:
        if not collect(plan, self.flat.entries, weights, False, memory, log_totals):
            collect(plan, self._log_entries, log_of(weights), True, memory, log_totals)

    def spread(self, solution: Solution, marginals: Floats) -> float:
        """Turn the kept tables into posteriors, and fill in `marginals`. Returns the log total."""
        distribute(solution.plan, _ONE_LANE, solution.memory, marginals, NO_COUNTS)
        return solution.log_total

    @cached_property
    def _log_entries(self) -> Floats:
        return log_of(self.flat.entries)

    @cached_property
    def _fixed(self) -> tuple[Ordering, Plan] | None:
        ordering = choose_ordering(self.flat, self.everything, self.sizes, self.nothing, effort=0)
        if ordering.entries > min(FIXED_ENTRIES + FIXED_ENTRIES_A_VARIABLE * len(self.sizes), 5e4):
            return None
        every = self.everything
        return ordering, lay_out(self.flat, ordering, self.all_states, every, every, self.nothing)


_ENGINES: "weakref.WeakKeyDictionary[Network, Engine]" = weakref.WeakKeyDictionary()


def engine_of(network: Network) -> Engine:
    if (engine := _ENGINES.get(network)) is None:
        engine = _ENGINES[network] = Engine(network)
    return engine


def allocate(plan: Plan, lanes: int) -> Floats:
    return np.empty(plan.cells * lanes + 2 * CHUNK)


def log_evidence(evidence: Evidence, log_total: float) -> float:
    """Without rounding's drift where the answer is known to be 0."""
    found = evidence.observed or evidence.weighted
    return (min(log_total, 0.0) if found else 0.0) + evidence.log_scale


def impossible_evidence() -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(
        "The evidence is impossible: the network gives it probability 0. "
        "Remove or correct a finding."
    )


def memory_bytes(orderings: Iterable[Ordering]) -> float:
    return 8 * max(ordering.entries + ordering.message_entries for ordering in orderings)


def check_budget(orderings: Sequence[Ordering], memory_mb: int | None) -> None:
    """Refuse before anything is allocated. Without `memory_mb`, the setting applies."""
    needed = memory_bytes(orderings)
    if needed <= _MB:
        return
    budget = memory_mb or load_settings().query_memory_mb
    if needed > min(budget * _MB, 8 * MAX_MAPPED_ENTRIES):
        entries = max(ordering.entries for ordering in orderings)
        raise LimitExceededError(
            f"An exact answer needs {'more than' if entries >= HOPELESS else 'about'} "
            f"{needed / _MB:,.0f} MB ({entries:.3g} table entries), and the budget is "
            f"{budget:,} MB (PELLUCID_QUERY_MEMORY_MB). Ask about fewer variables, raise the "
            "budget, or ask for approximate marginals: --method likelihood-weighting (with "
            "standard errors) or --method loopy (pomegranate's loopy belief propagation)."
        )


def log_of(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)
