"""Placing a graph in layers, parents above children, by Sugiyama's method."""

import bisect
import itertools
import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pellucid.errors import LimitExceededError
from pellucid.pgm.graph.dag import Dag, Plate

MAX_DRAWN_NODES = 2_000
MAX_DRAWN_BENDS = 100_000  # An arrow has a bend in each layer that it crosses.
MARGIN = 20.0
_NODE_GAP, _ARROW_GAP, _PLATE_PADDING = 26.0, 12.0, 18.0
_SWEEPS = 12

Point = tuple[float, float]


class Box(NamedTuple):
    """`x` and `y` are the centre, in pixels from the top left."""

    x: float
    y: float
    width: float
    height: float


class Layout(NamedTuple):
    """A route runs from its parent's lower edge to its child's upper one, and avoids nodes."""

    width: float
    height: float
    nodes: dict[str, Box]
    routes: dict[tuple[str, str], list[Point]]
    plates: list[Box]


def lay_out(dag: Dag, sizes: Mapping[str, Point], plates: Sequence[Plate] = ()) -> Layout:
    """`sizes` has each node's width and height."""
    layers = _Layers(dag, sizes)
    layers.untangle()
    layers.align()
    layers.straighten()
    for plate in plates:
        layers.set_apart({dag.names.index(node) for node in plate.nodes})
    return _measure(dag, sizes, plates, layers)


def _depths(dag: Dag) -> dict[str, int]:
    depth: dict[str, int] = {}
    for node in dag.order:
        depth[node] = max((depth[parent] + 1 for parent in dag.parents[node]), default=0)
    for node in reversed(dag.order):  # Sink a node wherever that shortens more arrows than not.
        if len(dag.children[node]) > len(dag.parents[node]):
            depth[node] = min(depth[child] for child in dag.children[node]) - 1
    return depth


class _Layers:
    """Nodes, then bends, by number. Each is linked only to the layers next to its own."""

    def __init__(self, dag: Dag, sizes: Mapping[str, Point]) -> None:
        depth = _depths(dag)
        bends = sum(depth[child] - depth[parent] - 1 for parent, child in dag.arrows)
        if len(depth) > MAX_DRAWN_NODES or bends > MAX_DRAWN_BENDS:
            raise LimitExceededError(
                f"A drawing can have {MAX_DRAWN_NODES:,} nodes, whose arrows cross "
                f"{MAX_DRAWN_BENDS:,} layers in all. Save DOT, and lay it out with Graphviz."
            )
        self.depth = [depth[node] for node in dag.names]
        self.width = [sizes[node][0] for node in dag.names] + [0.0] * bends
        self.above: list[list[int]] = [[] for _ in self.width]
        self.below: list[list[int]] = [[] for _ in self.width]
        self.chains: dict[tuple[str, str], list[int]] = {}
        number = {node: index for index, node in enumerate(dag.names)}
        for parent, child in dag.arrows:
            start = len(self.depth)
            self.depth += range(depth[parent] + 1, depth[child])
            chain = [number[parent], *range(start, len(self.depth)), number[child]]
            self.chains[parent, child] = chain
            for upper, lower in itertools.pairwise(chain):
                self.below[upper].append(lower)
                self.above[lower].append(upper)
        self.rows: list[list[int]] = [[] for _ in range(max(self.depth) + 1)]
        self.x = [0.0] * len(self.width)
        self._fill_rows()

    def _fill_rows(self) -> None:
        """Depth first, so that unconnected parts start apart."""
        seen, stack = set(), list(reversed(range(len(self.depth))))
        while stack:
            if (item := stack.pop()) not in seen:
                seen.add(item)
                self.rows[self.depth[item]].append(item)
                stack += reversed(self.below[item] + self.above[item])

    def untangle(self) -> None:
        """Sort each row by where its neighbours are, and keep the order with fewest crossings."""
        for row in self.rows:
            self._number(row)
        best, fewest = [list(row) for row in self.rows], self._crossings()
        for sweep in range(2 * _SWEEPS):
            if not fewest:
                break
            links, rows = (self.below, self.rows[::-1]) if sweep % 2 else (self.above, self.rows)
            for row in rows:
                linked = [item for item in row if links[item]]
                if sweep % 4 > 1:
                    linked.reverse()  # Lets ties fall the other way.
                linked.sort(key=lambda i: sum(self.x[j] for j in links[i]) / len(links[i]))
                ordered = iter(linked)
                row[:] = [next(ordered) if links[item] else item for item in row]
                self._number(row)
                self._swap_neighbours(row)
            if (crossings := self._crossings()) < fewest:
                best, fewest = [list(row) for row in self.rows], crossings
        self.rows = best

    def _number(self, row: list[int]) -> None:
        for position, item in enumerate(row):
            self.x[item] = position

    def _swap_neighbours(self, row: list[int]) -> None:
        x = self.x
        for position in range(len(row) - 1):
            left, right = row[position : position + 2]
            gain = 0
            for links in (self.above, self.below):
                for a, b in itertools.product(links[left], links[right]):
                    gain += (x[a] > x[b]) - (x[a] < x[b])
            if gain > 0:
                row[position : position + 2] = right, left
                x[left], x[right] = x[right], x[left]

    def _crossings(self) -> int:
        total = 0
        for row in self.rows:
            ends: list[float] = []
            for item in row:
                for end in sorted(self.x[lower] for lower in self.below[item]):
                    total += len(ends) - bisect.bisect(ends, end)
                    bisect.insort(ends, end)
        return total

    def align(self) -> None:
        """Pull each item towards its neighbours, keeping the order and the gaps."""
        for row in self.rows:
            self._place(row, [0.0] * len(row))
        for sweep in range(2 * _SWEEPS):
            for row in self.rows[:: -1 if sweep % 2 else 1]:
                near = ([self.x[j] for j in self.above[i] + self.below[i] or [i]] for i in row)
                self._place(row, [statistics.median(xs) for xs in near])

    def straighten(self) -> None:
        """Give each run of an arrow's bends one position, as far as there is room."""
        left = {b: a for row in self.rows for a, b in itertools.pairwise(row)}
        right = {a: b for b, a in left.items()}
        for chain in 2 * sorted(self.chains.values(), key=len, reverse=True):
            run, low, high = list[int](), -math.inf, math.inf
            for bend in chain[1:-1]:
                least, most = -math.inf, math.inf
                if bend in left:
                    least = self.x[left[bend]] + self.width[left[bend]] / 2 + _ARROW_GAP
                if bend in right:
                    most = self.x[right[bend]] - self.width[right[bend]] / 2 - _ARROW_GAP
                if max(low, least) > min(high, most):
                    self._line_up(run, low, high)
                    run, low, high = [], least, most
                run.append(bend)
                low, high = max(low, least), min(high, most)
            self._line_up(run, low, high)

    def _line_up(self, run: list[int], low: float, high: float) -> None:
        wish = statistics.median_low([self.x[bend] for bend in run] or [0])
        for bend in run:
            self.x[bend] = min(max(wish, low), high)

    def _offsets(self, row: list[int]) -> list[float]:
        pairs = itertools.pairwise(self.width[item] for item in row)
        gaps = ((a + b) / 2 + (_NODE_GAP if a and b else _ARROW_GAP) for a, b in pairs)
        return list(itertools.accumulate(gaps, initial=0.0))

    def _place(self, row: list[int], wishes: list[float]) -> None:
        """The least-squares fit to the wishes: pool neighbours that would overlap."""
        offsets, pools = self._offsets(row), list[tuple[float, int]]()
        for wish, offset in zip(wishes, offsets, strict=False):
            total, count = wish - offset, 1
            while pools and pools[-1][0] / pools[-1][1] > total / count:
                more, others = pools.pop()
                total, count = total + more, count + others
            pools.append((total, count))
        starts = (total / count for total, count in pools for _ in range(count))
        for item, start, offset in zip(row, starts, offsets, strict=False):
            self.x[item] = start + offset

    def set_apart(self, members: Collection[int]) -> None:
        """Move a plate's nodes to the right of all else in their layers."""
        depths = [self.depth[item] for item in members]
        rows = self.rows[min(depths) : max(depths) + 1]
        inside = {i for c in self.chains.values() if {c[0], c[-1]} <= {*members} for i in c}
        inside.update(members)
        if not (outside := [item for row in rows for item in row if item not in inside]):
            return
        edge = max(self.x[item] + self.width[item] / 2 for item in outside)
        start = min(self.x[item] - self.width[item] / 2 for item in inside)
        for item in inside:
            self.x[item] += max(edge + _NODE_GAP + _PLATE_PADDING - start, 0)


def _measure(
    dag: Dag, sizes: Mapping[str, Point], plates: Sequence[Plate], layers: _Layers
) -> Layout:
    margin = MARGIN + (2 * _PLATE_PADDING if plates else 0)
    shift = margin - min(x - width / 2 for x, width in zip(layers.x, layers.width, strict=True))
    xs = [x + shift for x in layers.x]
    spans, top = [], margin
    for row in layers.rows:
        height = max((sizes[dag.names[i]][1] for i in row if i < len(dag.names)), default=0)
        spans.append((top, top + height))
        reach = max((abs(xs[i] - xs[j]) for i in row for j in layers.below[i]), default=0)
        top += height + min(44 + reach / 12, 160) + (_PLATE_PADDING if plates else 0)
    nodes = {
        node: Box(xs[item], sum(spans[layers.depth[item]]) / 2, *sizes[node])
        for item, node in enumerate(dag.names)
    }

    def port(item: int, other: int, links: list[list[int]]) -> float:
        """Arrows are spread along a node's edge, in the order in which they leave it."""
        rank = sum(xs[link] < xs[other] for link in links[item]) - (len(links[item]) - 1) / 2
        return xs[item] + rank * min(12, 0.6 * layers.width[item] / len(links[item]))

    routes = {}
    for (parent, child), chain in layers.chains.items():
        start = port(chain[0], chain[1], layers.below)
        end = port(chain[-1], chain[-2], layers.above)
        points = [
            (start, nodes[parent].y + nodes[parent].height / 2),
            (start, spans[layers.depth[chain[0]]][1]),
            *((xs[bend], y) for bend in chain[1:-1] for y in spans[layers.depth[bend]]),
            (end, spans[layers.depth[chain[-1]]][0]),
            (end, nodes[child].y - nodes[child].height / 2),
        ]
        routes[parent, child] = list(dict.fromkeys((round(x, 2), round(y, 2)) for x, y in points))
    width = max(x + width / 2 for x, width in zip(xs, layers.width, strict=True)) + margin
    boxes = [_around([nodes[node] for node in plate.nodes], plate.label) for plate in plates]
    width = max([width, *(box.x + box.width / 2 + MARGIN for box in boxes)])
    return Layout(width, spans[-1][1] + margin, nodes, routes, boxes)


def _around(boxes: Sequence[Box], label: str) -> Box:
    left = min(box.x - box.width / 2 for box in boxes) - _PLATE_PADDING
    right = max(box.x + box.width / 2 for box in boxes) + _PLATE_PADDING
    right = max(right, left + 7 * len(label) + _PLATE_PADDING)
    top = min(box.y - box.height / 2 for box in boxes) - _PLATE_PADDING
    bottom = max(box.y + box.height / 2 for box in boxes) + 1.7 * _PLATE_PADDING
    return Box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
