"""Counting a table's complete rows, and the scores and searches that rest on the counts."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm import backend
from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.learning.search import best_graph, require_few
from pellucid.pgm.learning.structure import Constraints, Parents, parents_of
from pellucid.pgm.parameters import Floats, Integers
from pellucid.progress import Progress

BIC, BDEU = SCORES = ("bic", "bdeu")
MAX_LEARNED_TABLE = 1_000_000  # Entries in one table of a structure that a search may propose.
_BDEU_ROWS = 10.0  # The weight of its prior, in rows.
_POMEGRANATE_CELLS = 2**24  # Its exact search allocates (most states) ** (variables) numbers.

Codes = NDArray[np.int32]


def distinct_rows(rows: Codes) -> tuple[Codes, Floats]:
    """Each distinct row once, with how often it occurs."""
    packed = np.ascontiguousarray(rows, np.int8 if rows.max(initial=0) < 128 else np.int32)
    whole_rows = packed.view(f"V{packed.shape[1] * packed.itemsize}").ravel()
    _, first, counts = np.unique(whole_rows, return_index=True, return_counts=True)
    return rows[first], counts.astype(np.float64)


class Counts:
    def __init__(self, rows: Codes, sizes: Sequence[int]) -> None:
        distinct, weights = distinct_rows(rows)
        self.columns, self.weights = np.ascontiguousarray(distinct.T), weights.astype(np.int32)
        self.sizes, self.total = np.array(sizes), len(rows)

    def family(self, child: int, parents: Sequence[int]) -> Floats:
        """A row for each combination of the parents' states, the last parent varying fastest."""
        family = np.array([*parents, child])
        return _count(self.columns, self.weights, self.sizes, family)[1].astype(np.float64)

    def chow_liu(self) -> Parents:
        """The likeliest tree, rooted at the first variable."""
        return self._by_pomegranate(algorithm="chow-liu")

    def exact(self, score: str, constraints: Constraints, progress: Progress) -> Parents:
        """By pomegranate where it can: it has only BIC, and fails on required arrows."""
        require_few(len(self.sizes))
        fits = int(max(self.sizes)) ** len(self.sizes) <= _POMEGRANATE_CELLS and min(self.sizes) > 1
        if score != BIC or constraints.required.any() or not fits or self.total < 4:
            return best_graph(Score(self, score), constraints, progress)
        # Under BIC, no larger family can pay for its parameters.
        worthwhile = int(math.log2(2 * self.total / math.log2(self.total))) + 1
        return self._by_pomegranate(
            algorithm="exact",
            exclude_parents=parents_of(~constraints.allowed),
            max_parents=min(constraints.max_parents, worthwhile),
        )

    def _by_pomegranate(self, **options: object) -> Parents:
        torch = backend.torch()
        found = backend.pomegranate("bayesian_network")._learn_structure(
            torch.from_numpy(self.columns.T.astype(np.int64)),
            torch.from_numpy(self.weights.astype(np.float64)),
            pseudocount=1e-30,  # At 0, an empty cell makes a score NaN.
            **options,
        )
        return [tuple(sorted(map(int, parents))) for parents in found]


class Score:
    """BIC or BDeu of families. One whose table would be too large gets minus infinity."""

    def __init__(self, counts: Counts, name: str) -> None:
        self._counts, self._sizes = counts, counts.sizes.tolist()
        self._prior = _BDEU_ROWS if name == BDEU else 0.0
        self._cost = math.log(counts.total) / 2 if name == BIC else 0.0
        # For each variable, the rows in order of their state, and where each state's begin.
        self._rows = np.empty(counts.columns.shape, np.uint32)
        self._starts = np.zeros((len(self._sizes), max(self._sizes) + 1), np.int64)
        for column, rows, starts in zip(counts.columns, self._rows, self._starts, strict=True):
            rows[:] = column.astype(np.int16).argsort(kind="stable")
            starts[1:] = np.bincount(column, minlength=len(starts) - 1).cumsum()

    def of(self, child: int, parents: tuple[int, ...]) -> float:
        if too_large(self._sizes, child, parents):
            return -math.inf
        counts = self._count(child, parents)[1]
        return _score(counts, self._prior, self._cost)

    def with_each(self, child: int, parents: tuple[int, ...], extras: Integers) -> Floats:
        cells, counts = self._count(child, parents)
        rows = self._counts.weights, self._counts.sizes, self._rows, self._starts
        return _split_scores(cells, counts, *rows, extras, self._prior, self._cost)

    def _count(self, child: int, parents: tuple[int, ...]) -> tuple[NDArray[np.uint32], Codes]:
        counts = self._counts
        return _count(counts.columns, counts.weights, counts.sizes, np.array([*parents, child]))


def too_large(sizes: Sequence[int], child: int, parents: Sequence[int]) -> bool:
    return math.prod(sizes[v] for v in (child, *parents)) > MAX_LEARNED_TABLE


def peak_log_likelihood(counts: Floats) -> float:
    """Of a family's counts, under the table that fits them best."""
    return _score(counts.astype(np.int32), 0.0, 0.0)


@kernel
def _count(
    columns: Codes, weights: Codes, sizes: Integers, family: Integers
) -> tuple[NDArray[np.uint32], Codes]:
    """Each row's cell of the family's table, and that table of counts. The child comes last."""
    cells, size = np.zeros(len(weights), np.uint32), 1
    for variable in family:
        states, column = np.uint32(sizes[variable]), columns[variable]
        size *= sizes[variable]
        for row in range(len(cells)):
            cells[row] = cells[row] * states + np.uint32(column[row])
    counts = np.zeros(size, np.int32)
    for row in range(len(cells)):
        counts[cells[row]] += weights[row]
    return cells, counts.reshape(-1, sizes[family[-1]])


@subroutine
def _term(count: int, prior: float) -> float:
    if not count:
        return 0.0
    return math.lgamma(count + prior) - math.lgamma(prior) if prior else count * math.log(count)


@kernel
def _score(counts: Codes, prior: float, cost: float) -> float:
    """BDeu with `prior` rows spread over the cells, or with 0 the peak log-likelihood.

    Each free parameter takes `cost` off.
    """
    score = -cost * (counts.size - len(counts))
    for row in range(len(counts)):
        total = 0
        for state in range(counts.shape[1]):
            total += counts[row, state]
            score += _term(counts[row, state], prior / counts.size)
        score -= _term(total, prior / len(counts))
    return score


@kernel
def _split_scores(
    cells: NDArray[np.uint32],
    counts: Codes,
    weights: Codes,
    sizes: Integers,
    rows: NDArray[np.uint32],
    starts: Integers,
    extras: Integers,
    prior: float,
    cost: float,
) -> Floats:
    """The score of `counts` once they are split by the states of each of `extras`.

    The commonest state's counts are what the others leave, so its rows are never visited.
    """
    scores, whole = np.full(len(extras), -np.inf), counts.reshape(-1)
    for position, extra in enumerate(extras):
        states, first = sizes[extra], starts[extra]
        if states * counts.size > MAX_LEARNED_TABLE:
            continue
        commonest = 0
        for state in range(states):
            if first[state + 1] - first[state] > first[commonest + 1] - first[commonest]:
                commonest = state
        split = np.zeros((states, counts.size), np.int32)
        for cell in range(counts.size):
            split[commonest, cell] = whole[cell]
        for state in range(states):
            if state != commonest:
                part, members = split[state], rows[extra, first[state] : first[state + 1]]
                for member in range(len(members)):
                    part[cells[members[member]]] += weights[members[member]]
                for cell in range(counts.size):
                    split[commonest, cell] -= part[cell]
        scores[position] = _score(split.reshape(-1, counts.shape[1]), prior, cost)
    return scores
