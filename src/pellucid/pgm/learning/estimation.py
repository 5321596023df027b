"""A discrete network's tables from rows that may have gaps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pellucid.errors import LimitExceededError
from pellucid.pgm.em import Expectation, Fitted, Search, climb
from pellucid.pgm.learning.counts import Codes, Counts, distinct_rows, peak_log_likelihood
from pellucid.pgm.learning.structure import Parents
from pellucid.pgm.network import MAX_TABLE_ENTRIES, Network, Variable
from pellucid.pgm.parameters import log_prior, normalised
from pellucid.progress import Progress


def uniform_network(states: dict[str, Sequence[str]], parents: Parents) -> Network:
    names, sizes = list(states), [len(labels) for labels in states.values()]
    shapes = [[sizes[v] for v in (*above, child)] for child, above in enumerate(parents)]
    if sum(map(math.prod, shapes)) > MAX_TABLE_ENTRIES:
        raise LimitExceededError(
            f"This structure needs over {MAX_TABLE_ENTRIES:,} table entries. Use fewer parents."
        )
    return Network(
        Variable(name, states[name], [names[p] for p in above], np.full(shape, 1 / shape[-1]))
        for name, above, shape in zip(names, parents, shapes, strict=True)
    )


def fit_tables(
    network: Network,
    rows: Codes,
    prior: float,
    search: Search,
    progress: Progress,
    start_from_network: bool = False,
) -> Fitted[Network]:
    """EM for the most probable tables. With no gaps, its first step is already the answer."""
    sizes = [len(variable.states) for variable in network.variables]
    has_gap = (rows < 0).any(1)
    complete = Counts(rows[~has_gap], sizes)
    known = [complete.family(child, parents) for child, parents in enumerate(network.parents)]
    cases, weights = distinct_rows(rows[has_gap])
    latent = rows.max(axis=0) < 0
    all_known = np.concatenate([counts.ravel() for counts in known])
    seen = all_known > 0

    def begin(random: np.random.Generator) -> Network:
        tables = []
        for child, variable in enumerate(network.variables):
            family = [*network.parents[child], child]
            present = rows[(rows[:, family] >= 0).all(1)][:, family] if len(cases) else None
            if present is None:
                tables.append(normalised(known[child] + prior))
            elif len(present) or not latent[family].any():
                cells = np.ravel_multi_index(tuple(present.T), variable.table.shape)
                counts = np.bincount(cells, minlength=variable.table.size).astype(np.float64)
                tables.append(normalised(counts.reshape(variable.table.shape) + 1))
            else:  # Only unequal tables can tell a latent variable's states apart.
                guess = normalised(random.exponential(size=variable.table.shape) + 0.1)
                tables.append(0.95 * variable.table + 0.05 * guess if start_from_network else guess)
        return network.with_tables(tables)

    def expect(model: Network) -> Expectation[Network]:
        entries = np.concatenate([variable.table.ravel() for variable in model.variables])
        log_likelihood, counts = float(all_known[seen] @ np.log(entries[seen])), known
        if len(cases):
            from pellucid.pgm.exact.bulk import expected_counts

            expected, log_likelihoods = expected_counts(model, cases, weights)
            counts = [a + b.reshape(a.shape) for a, b in zip(known, expected, strict=True)]
            log_likelihood += float(weights @ log_likelihoods)
        return Expectation(
            log_likelihood,
            log_prior(entries, prior),
            lambda: model.with_tables(normalised(family + prior) for family in counts),
        )

    if not len(cases):
        step = expect(model := begin(np.random.default_rng(0)))
        objective = [step.log_likelihood + step.log_prior]
        peak = sum(map(peak_log_likelihood, known))
        return Fitted(model, step.log_likelihood, len(rows), (), objective, (), peak)
    if start_from_network or not latent.any():
        search = replace(search, restarts=1)
    return climb(begin, expect, len(rows), search, progress)


def fill_gaps(network: Network, rows: Codes, random: np.random.Generator, sweeps: int = 8) -> Codes:
    """The rows, with each gap drawn from its posterior by Gibbs sampling."""
    gaps = {v: np.flatnonzero(rows[:, v] < 0) for v in network.order if (rows[:, v] < 0).any()}
    families = [[*parents, child] for child, parents in enumerate(network.parents)]
    logs = [np.log(variable.table.clip(1e-12)) for variable in network.variables]
    filled = rows.copy()
    for sweep in range(sweeps + 1):
        for node, missing in gaps.items():
            cells = filled[missing].T
            log_odds = random.gumbel(size=(len(missing), logs[node].shape[-1]))
            for child, family in enumerate(families):
                # On the first sweep, a variable's children may still have gaps themselves.
                if node in family and (sweep or child == node):
                    others = tuple(cells[other] for other in family if other != node)
                    log_odds += np.moveaxis(logs[child], family.index(node), -1)[others]
            filled[missing, node] = log_odds.argmax(1)
    return filled
