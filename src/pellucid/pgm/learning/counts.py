"""Counting a table's complete rows, and the scores and searches that rest on the counts."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm import backend
from pellucid.pgm.learning.search import best_graph, require_few
from pellucid.pgm.learning.structure import Constraints, Parents, parents_of
from pellucid.pgm.parameters import Floats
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
        distinct, self.weights = distinct_rows(rows)
        self.columns, self.sizes, self.total = np.ascontiguousarray(distinct.T), sizes, len(rows)

    def family(self, child: int, parents: Sequence[int]) -> Floats:
        """A row for each combination of the parents' states, the last parent varying fastest."""
        cells, size = self.columns[child].copy(), self.sizes[child]
        for parent in reversed(parents):
            cells += self.columns[parent] * size
            size *= self.sizes[parent]
        return (
            np.bincount(cells, self.weights, size).astype(np.float64).reshape(-1, self.sizes[child])
        )

    def bic(self, child: int, parents: Sequence[int]) -> float:
        if self.too_large(child, parents):
            return -math.inf
        counts = self.family(child, parents)
        free = counts.size - len(counts)
        return peak_log_likelihood(counts) - free * math.log(self.total) / 2

    def bdeu(self, child: int, parents: Sequence[int]) -> float:
        from scipy.special import gammaln

        def rising(counts: Floats) -> float:
            prior = _BDEU_ROWS / counts.size
            return float((gammaln(counts[counts > 0] + prior) - math.lgamma(prior)).sum())

        if self.too_large(child, parents):
            return -math.inf
        counts = self.family(child, parents)
        return rising(counts) - rising(counts.sum(1))

    def chow_liu(self) -> Parents:
        """The likeliest tree, rooted at the first variable."""
        return self._by_pomegranate(algorithm="chow-liu")

    def exact(self, score: str, constraints: Constraints, progress: Progress) -> Parents:
        """By pomegranate where it can: it has only BIC, and fails on required arrows."""
        require_few(len(self.sizes))
        fits = max(self.sizes) ** len(self.sizes) <= _POMEGRANATE_CELLS and min(self.sizes) > 1
        if score != BIC or constraints.required.any() or not fits or self.total < 4:
            return best_graph(getattr(self, score), constraints, progress)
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
            torch.from_numpy(self.weights),
            pseudocount=1e-30,  # At 0, an empty cell makes a score NaN.
            **options,
        )
        return [tuple(sorted(map(int, parents))) for parents in found]

    def too_large(self, child: int, parents: Sequence[int]) -> bool:
        return math.prod(self.sizes[v] for v in (child, *parents)) > MAX_LEARNED_TABLE


def peak_log_likelihood(counts: Floats) -> float:
    """Of a family's counts, under the table that fits them best."""
    return _n_log_n(counts) - _n_log_n(counts.sum(1))


def _n_log_n(counts: Floats) -> float:
    seen = counts[counts > 0]
    return float(seen @ np.log(seen))
