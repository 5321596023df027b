"""Searching for the graph with the best score, where a score is a sum over families."""

import itertools
import math
from collections import deque
from collections.abc import Callable
from functools import cache

import numpy as np

from pellucid.errors import LimitExceededError
from pellucid.pgm.learning.structure import Constraints, Parents, parents_of
from pellucid.progress import Progress, silent

MAX_EXACT_VARIABLES = 14
MAX_SEARCHED_VARIABLES = 500
_SHAKES = 30
_TABU_STEPS = 12
_NOISE = 1e-6  # Gains under this are rounding, as between equivalent graphs.

FamilyScore = Callable[[int, tuple[int, ...]], float]  # Of a child and its sorted parents.


def hill_climb(
    score: FamilyScore,
    constraints: Constraints,
    random: np.random.Generator,
    progress: Progress = silent,
    start: Parents | None = None,
) -> Parents:
    """Add, drop and reverse arrows with a tabu list; then shake the best graph and climb again."""
    if len(constraints.names) > MAX_SEARCHED_VARIABLES:
        raise LimitExceededError(
            f"Hill climbing takes up to {MAX_SEARCHED_VARIABLES} variables. Leave out some "
            "columns, or state the structure."
        )
    best = constraints.required.copy()
    for child, parents in enumerate(start or ()):
        best[list(parents), child] = True
    shake = 0
    climber = _Climber(
        score, constraints, best, lambda: progress(shake / (_SHAKES + 1), "climbing")
    )
    best, record = climber.climb()
    while (shake := shake + 1) <= _SHAKES:
        climber.go_to(best)
        climber.shake(random)
        arrows, total = climber.climb()
        if total > record - _NOISE:
            best, record = arrows, total
    return parents_of(best)


class _Climber:
    """Holds a graph, and the gain from adding or dropping each possible arrow."""

    def __init__(
        self,
        score: FamilyScore,
        constraints: Constraints,
        arrows: np.ndarray,
        report: Callable[[], None],
    ) -> None:
        self._score, self._constraints, self._report = cache(score), constraints, report
        self._family = cache(self._evaluate)
        self._arrows = ~arrows
        self._scores, self._gains = np.zeros(len(arrows)), np.zeros(arrows.shape)
        self.go_to(arrows)

    def go_to(self, arrows: np.ndarray) -> None:
        for child in np.flatnonzero((arrows != self._arrows).any(0)).tolist():
            self._report()
            parents = tuple(np.flatnonzero(arrows[:, child]).tolist())
            self._scores[child], self._gains[:, child] = self._family(child, parents)
        self._arrows = arrows.copy()

    def climb(self) -> tuple[np.ndarray, float]:
        best, record = self._arrows, self._scores.sum()
        tabu, stale = deque[tuple[int, int]](maxlen=_TABU_STEPS), 0
        while stale < _TABU_STEPS:
            gains = self._legal_gains()
            for a, b in tabu:
                if (
                    self._scores.sum() + max(gains[:, a, b].max(), gains[:, b, a].max())
                    < record + _NOISE
                ):
                    gains[:, a, b] = gains[:, b, a] = -np.inf
            move = np.unravel_index((gains >= gains.max() - _NOISE).argmax(), gains.shape)
            if gains[move] == -np.inf:
                break
            self._make(*move)
            tabu.append((int(move[1]), int(move[2])))
            stale += 1
            if self._scores.sum() > record + _NOISE:
                best, record, stale = self._arrows, self._scores.sum(), 0
        return best, record

    def shake(self, random: np.random.Generator) -> None:
        """Reverse or drop the arrows around a few variables, where wrong directions cluster."""
        count = len(self._arrows)
        for node in random.choice(count, min(count, 3), replace=False):
            for other in random.permutation(
                np.flatnonzero(self._arrows[node] | self._arrows[:, node])
            ):
                parent, child = (node, other) if self._arrows[node, other] else (other, node)
                legal = np.flatnonzero(self._legal_gains()[:, parent, child] > -np.inf)
                if len(legal):
                    self._make(legal[-1], parent, child)

    def _evaluate(self, child: int, parents: tuple[int, ...]) -> tuple[float, np.ndarray]:
        rules, own = self._constraints, self._score(child, parents)
        gains = np.full(len(rules.names), -np.inf)
        for other in np.flatnonzero(rules.allowed[:, child] & ~rules.required[:, child]).tolist():
            if other in parents or len(parents) < rules.max_parents:
                gains[other] = self._score(child, tuple(sorted({other} ^ {*parents}))) - own
        return own, gains

    def _legal_gains(self) -> np.ndarray:
        """By (0 to add or drop, 1 to reverse), parent and child. Cycles get minus infinity."""
        arrows = self._arrows
        steps = reach = arrows.astype(np.float32)
        while not np.array_equal(further := np.minimum(reach + reach @ reach, 1), reach):
            reach = further
        toggle = np.where(reach.T > 0, -np.inf, self._gains)
        reverse = np.where(arrows & (steps @ reach == 0), self._gains + self._gains.T, -np.inf)
        return np.stack([toggle, reverse])

    def _make(self, reverse: np.integer, parent: np.integer, child: np.integer) -> None:
        arrows = self._arrows.copy()
        arrows[parent, child] ^= True
        arrows[child, parent] = reverse
        self.go_to(arrows)


def require_few(count: int) -> None:
    if count > MAX_EXACT_VARIABLES:
        raise LimitExceededError(
            f"Exact search takes up to {MAX_EXACT_VARIABLES} variables, and this has {count}. "
            "Use hill-climb."
        )


def best_graph(
    score: FamilyScore, constraints: Constraints, progress: Progress = silent
) -> Parents:
    """The optimum under any score and constraints, by dynamic programming over subsets."""
    count = len(constraints.names)
    require_few(count)
    required, allowed = parents_of(constraints.required), parents_of(constraints.allowed)
    families: dict[tuple[int, tuple[int, ...]], tuple[float, tuple[int, ...]]] = {}
    graphs = {tuple[int, ...](): (0.0, dict[int, tuple[int, ...]]())}
    for size in range(1, count + 1):
        for subset in itertools.combinations(range(count), size):
            progress(len(graphs) / 2**count, "searching every graph")
            options = []
            for last, rest in _less_one(subset):
                # The best parents among the rest: all of them, or the best of fewer.
                choices = [families[last, fewer] for _, fewer in _less_one(rest)]
                if {*required[last]} <= {*rest} <= {
                    *allowed[last]
                } and size <= constraints.max_parents + 1:
                    choices.append((score(last, rest) - _NOISE * size, rest))
                gain, parents = families[last, rest] = max(choices, default=(-math.inf, ()))
                options.append((graphs[rest][0] + gain, last, rest, parents))
            total, last, rest, parents = max(options)
            graphs[subset] = total, graphs[rest][1] | {last: parents}
    chosen = graphs[tuple(range(count))][1]
    return [chosen[child] for child in range(count)]


def _less_one(items: tuple[int, ...]) -> list[tuple[int, tuple[int, ...]]]:
    return [(item, items[:at] + items[at + 1 :]) for at, item in enumerate(items)]
