"""Marginals, joint posteriors and most probable states of a discrete network."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, suggest
from pellucid.pgm.approximate import Estimate, loopy_marginals, weigh_likelihoods
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.budget import memory_bytes
from pellucid.pgm.exact.engine import engine_of, log_evidence
from pellucid.pgm.network import Network, Variable
from pellucid.pgm.parameters import Floats
from pellucid.pgm.posterior import (
    DEFAULT_SAMPLES,
    EXACT,
    LIKELIHOOD_WEIGHTING,
    LOOPY,
    METHODS,
    Cost,
    Joint,
    MostProbable,
    Posterior,
)
from pellucid.pgm.sampling import check_sampling, draw_batches
from pellucid.progress import Progress, part_of, silent

MAX_JOINT_ENTRIES = 100_000


class Marginals(Mapping[str, dict[str, float]]):
    """Names the cells of an array that has one for each state of each variable."""

    __slots__ = ("cells", "network", "targets")

    def __init__(self, network: Network, targets: Sequence[int] | None, cells: Floats) -> None:
        self.network, self.cells = network, cells
        self.targets = range(len(network)) if targets is None else dict.fromkeys(targets)

    def __getitem__(self, name: str) -> dict[str, float]:
        position = self.network.variable_names.find(name)
        if position is None or position not in self.targets:
            raise KeyError(f"There is no answer for {name!r}. {suggest(str(name), self)}")
        numbers = self.cells[engine_of(self.network).cells(position)].tolist()
        return dict(zip(self.network.variables[position].states, numbers, strict=True))

    def __iter__(self) -> Iterator[str]:
        return (self.network.names[position] for position in self.targets)

    def __len__(self) -> int:
        return len(self.targets)


@dataclass(slots=True)
class Method:
    """How to find marginals. `samples` and `seed` are for likelihood weighting."""

    name: str = EXACT
    samples: int = DEFAULT_SAMPLES
    seed: int = 0
    memory_mb: int | None = None

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise InvalidInputError(
                f"There is no method {self.name[:200]!r}. Choose from: {', '.join(METHODS)}."
            )
        if self.name == LIKELIHOOD_WEIGHTING:
            check_sampling(self.samples, self.seed)


def estimate_marginals(
    network: Network,
    evidence: Evidence,
    targets: Sequence[int] | None,
    method: Method,
    progress: Progress = silent,
) -> Estimate:
    if method.name == LIKELIHOOD_WEIGHTING:
        return weigh_likelihoods(network, evidence, targets, method.samples, method.seed, progress)
    if method.name == LOOPY:
        return loopy_marginals(network, evidence, targets, progress)
    return Estimate(*engine_of(network).marginals(evidence, targets, method.memory_mb, progress))


def posterior(
    network: Network,
    evidence: Evidence,
    targets: Sequence[int] | None,
    method: Method,
    progress: Progress = silent,
) -> Posterior:
    found = estimate_marginals(network, evidence, targets, method, progress)
    errors = found.standard_errors
    return Posterior(
        Marginals(network, targets, found.marginals),
        found.log_evidence,
        method.name,
        None if errors is None else Marginals(network, targets, errors),
        found.effective_samples,
        (found.warning,) if found.warning else (),
    )


def joint(
    network: Network,
    evidence: Evidence,
    targets: Sequence[int] | None,
    memory_mb: int | None,
    progress: Progress = silent,
) -> Joint:
    if not targets:
        raise InvalidInputError("A joint posterior is over chosen variables. Name a few.")
    variables = [network.variables[target] for target in targets]
    shape = [len(variable.states) for variable in variables]
    if math.prod(shape) > MAX_JOINT_ENTRIES or len(shape) > 32:
        raise LimitExceededError(
            f"These variables have over {MAX_JOINT_ENTRIES:,} combinations of states, which is "
            "the limit. Name fewer, or ask for their most probable combination (--mpe)."
        )
    engine = engine_of(network)
    wanted = engine.flags(targets)
    solution = engine.conditionals(evidence, wanted, memory_mb, wanted, tick=partial(progress, 0.0))
    solution.spread(np.zeros(len(engine.owners)), partial(progress, 0.5))

    # The first free target to go has a table over all of them; the rest have one state left.
    steps = [step for step, variable in enumerate(solution.ordering.variables) if wanted[variable]]
    live = [solution.live_states(step) for step in steps]
    free = [step for step, states in zip(steps, live, strict=True) if len(states) > 1]
    axes = solution.ordering.variables[steps].tolist()
    table = np.zeros(engine.sizes[axes])
    found = solution.table(free[0]).swapaxes(0, 1) if free else np.ones(1)
    table[np.ix_(*live)] = found.reshape([len(states) for states in live])
    probabilities = table.transpose([axes.index(target) for target in targets]).ravel().tolist()
    combinations = itertools.product(*(variable.states for variable in variables))
    return Joint(
        tuple(variable.name for variable in variables),
        dict(zip(combinations, probabilities, strict=True)),
        log_evidence(evidence, solution.log_total),
    )


def most_probable(
    network: Network,
    evidence: Evidence,
    targets: Sequence[int] | None,
    memory_mb: int | None = None,
    progress: Progress = silent,
) -> MostProbable:
    """Of the targets, the rest being summed out (MAP), or of every unobserved variable (MPE)."""
    if targets is None:
        known = evidence.observed | evidence.forced
        targets = [position for position in range(len(network)) if position not in known]
    engine = engine_of(network)
    _, log_total = engine.marginals(evidence, [], memory_mb, part_of(progress, 0.0, 0.5))
    wanted = engine.flags(targets)
    solution = engine.conditionals(
        evidence, wanted, memory_mb, wanted, maximise=True, tick=partial(progress, 0.5)
    )
    best = solution.best_states().tolist()
    return MostProbable(
        {
            network.names[target]: network.variables[target].states[best[target]]
            for target in targets
        },
        min(solution.log_total + evidence.log_scale - log_total, 0.0),
        log_total,
    )


def cost(network: Network, evidence: Evidence, targets: Sequence[int] | None) -> Cost:
    """Of exact marginals. No table is built."""
    _, passes = engine_of(network).plan(evidence, targets)
    orderings = [ordering for ordering, _ in passes]
    return Cost(sum(ordering.entries for ordering in orderings), max(map(memory_bytes, orderings)))


def warm_up() -> None:
    """Compile every kernel that discrete networks use, or load it from the cache on disk."""
    coin = Network([Variable("coin", ("heads", "tails"), (), (0.5, 0.5))])
    most_probable(coin, Evidence(), None)
    next(draw_batches(coin, Evidence(), 1))
