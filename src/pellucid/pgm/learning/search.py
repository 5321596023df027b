"""Searching for the graph with the best score, where a score is a sum over families."""

import itertools
import math
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import LimitExceededError
from pellucid.pgm.compiled import kernel
from pellucid.pgm.learning.structure import Constraints, Parents, parents_of
from pellucid.pgm.parameters import Floats, Integers
from pellucid.progress import Progress, silent

MAX_EXACT_VARIABLES = 14
MAX_SEARCHED_VARIABLES = 500
_SHAKES = 30
_TABU_STEPS = 12
_NOISE = 1e-6  # Gains under this are rounding, as between equivalent graphs.

Arrows = NDArray[np.bool_]  # By parent and child.


class FamilyScore(Protocol):
    def of(self, child: int, parents: tuple[int, ...]) -> float: ...

    def with_each(self, child: int, parents: tuple[int, ...], extras: Integers) -> Floats:
        """The score with each of `extras` in turn as one more parent."""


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
    climber = _Climber(score, constraints)
    best, record = start or parents_of(constraints.required), -math.inf
    for shakes in range(_SHAKES + 1):
        graph = climber.shaken(best, random) if shakes else best
        graph, total = climber.climb(graph, partial(progress, shakes / (_SHAKES + 1), "climbing"))
        if total > record - _NOISE:
            best, record = graph, total
    return best


class _Climber:
    """Remembers each family that it has scored, as climbs cross the same ground."""

    def __init__(self, score: FamilyScore, constraints: Constraints) -> None:
        self._score, self._own = score, cache(score.of)
        self._gains = cache(self._find_gains)
        self._changeable = constraints.allowed & ~constraints.required
        self._max_parents = constraints.max_parents

    def climb(self, start: Parents, tick: Callable[[], None]) -> tuple[Parents, float]:
        """The best graph on the way, and its score."""
        graph, count = _Graph(start), len(start)
        scores, gains = [0.0] * count, np.empty((count, count))
        changed = np.full((count, count), -_TABU_STEPS - 1)  # The last step to touch each pair.
        best, record, improved = start, -math.inf, 0
        outdated: Iterable[int] = range(count)
        for step in itertools.count():
            for child in outdated:
                tick()
                scores[child], gains[:, child] = self._gains(child, graph.parents[child])
            if (total := sum(scores)) > record + _NOISE:
                best, record, improved = graph.parents.copy(), total, step
            if step == improved + _TABU_STEPS:
                break
            reverse, parent, child = _best_move(graph.arrows, gains, changed, step, record - total)
            if parent < 0:
                break
            graph.change(parent, child, reverse)
            changed[parent, child] = changed[child, parent] = step
            outdated = (child, parent) if reverse else (child,)
        return best, record

    def shaken(self, start: Parents, random: np.random.Generator) -> Parents:
        """With the arrows around a few variables reversed or dropped: wrong ones cluster."""
        graph = _Graph(start)
        arrows = graph.arrows
        for node in random.choice(len(start), min(len(start), 3), replace=False).tolist():
            (others,) = (arrows[node] | arrows[:, node]).nonzero()
            for other in random.permutation(others).tolist():
                parent, child = (node, other) if arrows[node, other] else (other, node)
                if self._changeable[parent, child]:
                    graph.change(parent, child, self._can_reverse(graph, parent, child))
        return graph.parents

    def _can_reverse(self, graph: "_Graph", parent: int, child: int) -> bool:
        return (
            self._changeable[child, parent]
            and len(graph.parents[parent]) < self._max_parents
            and not _has_detour(graph.arrows, _reach(graph.arrows), parent, child)
            and self._own(parent, _toggled(graph.parents[parent], child)) > -math.inf
        )

    def _find_gains(self, child: int, parents: tuple[int, ...]) -> tuple[float, Floats]:
        """A family's score, and the gain from adding or dropping each variable as a parent."""
        changeable, own = self._changeable[:, child].copy(), self._own(child, parents)
        scores = np.full(len(changeable), -np.inf)
        for parent in parents:
            if changeable[parent]:
                scores[parent] = self._own(child, _toggled(parents, parent))
                changeable[parent] = False
        if len(parents) < self._max_parents:
            (extras,) = changeable.nonzero()
            scores[extras] = self._score.with_each(child, parents, extras)
        return own, scores - own


class _Graph:
    """Arrows both as lists of parents, to look scores up by, and as a matrix for the kernels."""

    def __init__(self, parents: Parents) -> None:
        self.parents, self.arrows = parents.copy(), np.zeros((len(parents),) * 2, bool)
        for child, above in enumerate(parents):
            for parent in above:
                self.arrows[parent, child] = True

    def change(self, parent: int, child: int, reverse: bool) -> None:
        """Add or drop an arrow, or reverse it."""
        self.parents[child] = _toggled(self.parents[child], parent)
        self.arrows[parent, child] = parent in self.parents[child]
        if reverse:
            self.change(child, parent, reverse=False)


def _toggled(parents: tuple[int, ...], other: int) -> tuple[int, ...]:
    return tuple(sorted({other}.symmetric_difference(parents)))


@kernel
def _reach(arrows: Arrows) -> Arrows:
    """Whether a path leads from one variable to another, by Warshall's algorithm."""
    reach = arrows.copy()
    for middle in range(len(reach)):
        for first in range(len(reach)):
            if reach[first, middle]:
                for last in range(len(reach)):
                    reach[first, last] |= reach[middle, last]
    return reach


@kernel
def _has_detour(arrows: Arrows, reach: Arrows, parent: int, child: int) -> bool:
    """Whether reversing this arrow would close a cycle."""
    found = False
    for middle in range(len(arrows)):
        found |= arrows[parent, middle] & reach[middle, child]
    return found


@kernel
def _best_move(
    arrows: Arrows, gains: Floats, changed: Integers, step: int, deficit: float
) -> tuple[bool, int, int]:
    """Whether to reverse, and the arrow's ends; or -1 for them. Of equal moves, the first.

    A pair that was changed lately is left alone, unless that gains more than the `deficit`.
    """
    reach, best, move = _reach(arrows), -np.inf, (False, -1, -1)
    for reverse in (False, True):
        for parent in range(len(arrows)):
            for child in range(len(arrows)):
                if reverse and not arrows[parent, child]:
                    continue
                gain = gains[parent, child] + (gains[child, parent] if reverse else 0.0)
                if gain <= best + _NOISE or reach[child, parent]:
                    continue
                tabu = step - changed[parent, child] <= _TABU_STEPS and gain < deficit + _NOISE
                if not (tabu or (reverse and _has_detour(arrows, reach, parent, child))):
                    best, move = gain, (reverse, parent, child)
    return move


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
                permitted = {*required[last]} <= {*rest} <= {*allowed[last]}
                if permitted and len(rest) <= constraints.max_parents:
                    choices.append((score.of(last, rest) - _NOISE * size, rest))
                gain, parents = families[last, rest] = max(choices, default=(-math.inf, ()))
                options.append((graphs[rest][0] + gain, last, rest, parents))
            total, last, rest, parents = max(options)
            graphs[subset] = total, graphs[rest][1] | {last: parents}
    chosen = graphs[tuple(range(count))][1]
    return [chosen[child] for child in range(count)]


def _less_one(items: tuple[int, ...]) -> list[tuple[int, tuple[int, ...]]]:
    return [(item, items[:at] + items[at + 1 :]) for at, item in enumerate(items)]
