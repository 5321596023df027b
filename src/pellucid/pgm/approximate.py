"""Approximate marginals, for queries that cost too much to answer exactly."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.pgm import backend
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.engine import engine_of, log_evidence
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats, log
from pellucid.pgm.sampling import batch_sizes, own_conditional
from pellucid.progress import Progress

LOOPY_ROUNDS = 100
FEW_EFFECTIVE_SAMPLES = 100
_FEW_SAMPLES = (
    "Few samples agreed with the evidence, so these estimates and their standard errors are "
    "unreliable. Use more samples."
)
_UNSETTLED = (
    f"Loopy belief propagation did not converge in {LOOPY_ROUNDS} rounds, so its beliefs are "
    "unreliable. Use the exact method or likelihood weighting."
)


class Estimate(NamedTuple):
    marginals: Floats
    log_evidence: float | None = None
    standard_errors: Floats | None = None
    effective_samples: float | None = None
    warning: str = ""  # Why the estimate cannot be trusted.


def weigh_likelihoods(
    network: Network,
    evidence: Evidence,
    targets: Sequence[int] | None,
    samples: int,
    seed: int,
    progress: Progress,
) -> Estimate:
    """Draw each variable from its table times its evidence, and weigh by what that left out."""
    engine, random = engine_of(network), np.random.default_rng(seed)
    wanted = engine.flags(targets)
    problem = engine.shrink(evidence, wanted)
    steps = []
    for position in (position for position in network.order if problem.needed[position]):
        cells = engine.cells(position)
        live = problem.domains.live[cells][: problem.domains.counts[position]]
        factor = np.zeros(engine.sizes[position])
        factor[live] = problem.weights[cells][live]
        conditional = own_conditional(network, evidence, position)
        table = conditional.table * factor
        kept = table.sum(axis=1)
        table /= np.where(kept > 0, kept, 1)[:, None]
        steps.append((conditional._replace(table=table), None if factor.min() == 1 else log(kept)))

    # Sums of weights and of their squares, in units of the largest weight so far.
    totals, by_state = np.zeros(2), np.zeros((2, len(engine.owners)))
    log_unit, done = -math.inf, 0
    for size in batch_sizes(network, samples):
        progress(done / samples)
        done += size
        draws, log_weights = np.empty((len(network), size), np.int32), np.zeros(size)
        for conditional, log_kept in steps:
            rows = conditional.draw(draws, random)
            if log_kept is not None:
                log_weights += log_kept[rows]
        peak = max(log_unit, log_weights.max())
        if peak == -math.inf:
            continue
        for power in (1, 2):
            rescale = math.exp(power * (log_unit - peak))
            weights = np.exp(power * (log_weights - peak))
            totals[power - 1] = totals[power - 1] * rescale + weights.sum()
            by_state[power - 1] *= rescale
            for position in np.flatnonzero(wanted).tolist():
                counts = np.bincount(draws[position], weights, engine.sizes[position])
                by_state[power - 1, engine.cells(position)] += counts
        log_unit = peak
    if not totals[0]:
        raise InvalidInputError(
            f"None of {samples:,} samples agreed with the evidence, so it is impossible or very "
            "rare. Use more samples, or the exact method."
        )

    marginals, effective = np.minimum(by_state[0] / totals[0], 1), totals[0] ** 2 / totals[1]
    variances = (by_state[1] * (1 - 2 * marginals) + marginals**2 * totals[1]) / totals[0] ** 2
    # The delta method says 0 for a state never drawn; nothing is resolved finer than one sample.
    errors = np.sqrt(np.maximum(variances, (effective + 1) ** -2))
    errors[problem.domains.counts[engine.owners] == 1] = 0
    log_total = log_unit + math.log(totals[0] / samples)
    warning = _FEW_SAMPLES if effective < FEW_EFFECTIVE_SAMPLES else ""
    return Estimate(marginals, log_evidence(evidence, log_total), errors, float(effective), warning)


class _Rounds:
    """Stands in for `max_iter`: pomegranate has no callback, but compares with it each round."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self.ran_out = progress, False

    def __gt__(self, done: int) -> bool:
        self._progress(done / LOOPY_ROUNDS)
        self.ran_out = done >= LOOPY_ROUNDS
        return not self.ran_out


def loopy_marginals(
    network: Network, evidence: Evidence, targets: Sequence[int] | None, progress: Progress
) -> Estimate:
    """By pomegranate's belief propagation on the factor graph: exact only without loops."""
    backend.require_pomegranate()
    engine = engine_of(network)
    problem = engine.shrink(evidence, engine.flags(targets))
    torch, distributions = backend.torch(), backend.pomegranate("distributions")
    # Its measure of a round's change falls just below zero once the beliefs stand still.
    graph = backend.pomegranate("factor_graph").FactorGraph(tol=0.0)
    graph.max_iter = rounds = _Rounds(progress)

    # Evidence of every kind is the message that a variable starts from.
    positions = np.flatnonzero(problem.needed).tolist()
    nodes = {}
    for position in positions:
        weights = problem.weights[engine.cells(position)]
        nodes[position] = distributions.Categorical(torch.tensor(weights[None] / weights.sum()))
        graph.add_marginal(nodes[position])
    for position in positions:
        own = own_conditional(network, evidence, position)
        table = torch.tensor(own.table.reshape(*own.shape, -1) / len(own.table))
        if len(own.given):
            factor = distributions.JointCategorical(table)
        else:
            factor = distributions.Categorical(table[None])
        graph.add_factor(factor)
        for member in (*own.given, position):
            graph.add_edge(nodes[member], factor)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*MaskedTensors")
        states = torch.zeros((1, len(positions)), dtype=torch.int64)
        beliefs = graph.predict_proba(torch.masked.MaskedTensor(states, mask=states.bool()))
    marginals = np.zeros(len(engine.owners))
    for position, belief in zip(positions, beliefs, strict=True):
        marginals[engine.cells(position)] = belief[0].numpy()
    if not np.isfinite(marginals).all():
        raise InvalidInputError(
            "Loopy belief propagation broke down, as it does when evidence is impossible or "
            "extremely unlikely. Use the exact method or likelihood weighting."
        )
    return Estimate(marginals, warning=_UNSETTLED if rounds.ran_out else "")
