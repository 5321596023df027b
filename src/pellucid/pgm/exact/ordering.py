"""Choosing the order in which variables are summed out, and what it will cost."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.exact.flat import Flags, FlatNetwork
from pellucid.pgm.parameters import Floats, Integers

HOPELESS = 1e18  # Entries. The search stops here, so a dense graph is refused quickly.
# An attempt takes about as long as propagating this many entries for each variable.
ATTEMPT_COST = 150
MAX_SEARCH = 40_000_000  # For all attempts together, in the same unit.


class Ordering(NamedTuple):
    """`variables[i]` goes i-th, when its neighbours are `neighbours[starts[i]:starts[i + 1]]`."""

    variables: Integers
    starts: Integers
    neighbours: Integers
    entries: float  # In all the tables that elimination builds.
    message_entries: float


def choose_ordering(
    net: FlatNetwork,
    needed: Flags,
    counts: Integers,
    last: Flags,
    join_last: bool = False,
    effort: float = 0.25,
    give_up_at: float = HOPELESS,
) -> Ordering:
    """Weighted min-fill, then variations on it while they cost under `effort` of the work ahead.

    The variables in `last` go after all the others; `join_last` puts them in one table.
    An ordering with `give_up_at` entries or more is unfinished.
    """
    problem = (net, needed, counts, last, join_last)
    rules = _rules(net, counts)
    best = Ordering(*_min_fill(*problem, next(rules), give_up_at))
    spent = attempt_cost = ATTEMPT_COST * (len(best.variables) + 50)
    while spent < min(effort * best.entries, MAX_SEARCH) and best.entries < give_up_at:
        other = Ordering(*_min_fill(*problem, next(rules), best.entries))
        best = other if other.entries < best.entries else best
        spent += attempt_cost
    return best


class _Rule(NamedTuple):
    """The next to go has the least `(fill + by_size * log size) * noise + bias`."""

    importance: Floats  # A missing edge adds to the fill the product of its two ends'.
    by_size: float
    noise: Floats
    bias: Floats


def _rules(net: FlatNetwork, counts: Integers) -> Iterator[_Rule]:
    """No one rule wins everywhere. The same ones come in the same order every time."""
    states = counts.astype(np.float64)
    plain = _Rule(states, 1e-3, np.ones(len(counts)), np.zeros(len(counts)))
    yield plain
    # Grids and networks unrolled over time are best swept from one end.
    depth = np.argsort(net.order).astype(np.float64) * 1e9
    yield plain._replace(bias=depth)
    yield plain._replace(bias=-depth)
    random = np.random.default_rng(0)
    for attempt in itertools.count(1):
        noise = 1 + random.random(len(counts)) * (0.05 if attempt % 2 else 0.5)
        by_size = 1e3 if attempt % 4 == 2 else plain.by_size
        yield _Rule(states ** (attempt % 3 / 2), by_size, noise, plain.bias)


class _Graph(NamedTuple):
    adjacent: Integers  # A row of bits for each vertex.
    weight: Floats
    around: Floats  # The total weight of a vertex's neighbours.
    fill: Floats  # The weight of the edges missing among them.
    log_states: Floats
    log_size: Floats  # Of the table that eliminating the vertex would build.


@kernel
def _min_fill(
    net: FlatNetwork,
    needed: Flags,
    counts: Integers,
    last: Flags,
    join_last: bool,
    rule: _Rule,
    give_up_at: float,
) -> tuple[Integers, Integers, Integers, float, float]:
    variables = np.zeros(len(counts), np.int64)
    variable_at = np.zeros(len(counts), np.int64)
    vertex_of = np.zeros(len(counts), np.int64)
    placed = vertices = 0
    for late in range(2):
        for variable in range(len(counts)):
            if not needed[variable] or last[variable] != late:
                continue
            if counts[variable] == 1:  # Its state is known, so it connects nothing.
                variables[placed] = variable
                placed += 1
            else:
                variable_at[vertices], vertex_of[variable] = variable, vertices
                vertices += 1
    words = vertices // 64 + 1
    graph = _Graph(
        np.zeros(vertices * words, np.int64),
        np.zeros(vertices, np.float64),
        np.zeros(vertices, np.float64),
        np.zeros(vertices, np.float64),
        np.zeros(vertices, np.float64),
        np.zeros(vertices, np.float64),
    )
    waiting = np.zeros(vertices, np.int64)
    early = 0
    for vertex in range(vertices):
        waiting[vertex] = vertex
        early += not last[variable_at[vertex]]
        graph.weight[vertex] = rule.importance[variable_at[vertex]]
        graph.log_states[vertex] = graph.log_size[vertex] = math.log(counts[variable_at[vertex]])

    group = np.zeros(len(counts), np.int64)
    for child in range(len(counts)):
        size = 0
        for member in range(net.nodes[child].first_member, net.nodes[child].end_member):
            if needed[child] and counts[net.members[member]] > 1:
                group[size] = vertex_of[net.members[member]]
                size += 1
        _connect(graph, words, group[:size])
    if join_last:
        _connect(graph, words, waiting[early:])

    starts = np.zeros(placed + vertices + 1, np.int64)
    neighbours = np.empty(vertices * min(vertices, 64), np.int64)
    entries, message_entries = float(placed), float(placed)
    for step in range(vertices):
        choice, lowest = step, np.inf
        for place in range(step, early if step < early else vertices):
            vertex = waiting[place]
            if graph.fill[vertex] < 1e-3:  # It adds no edge, so taking it now is never worse.
                choice = place
                break
            score = graph.fill[vertex] + rule.by_size * graph.log_size[vertex]
            score = score * rule.noise[variable_at[vertex]] + rule.bias[variable_at[vertex]]
            if score < lowest:
                choice, lowest = place, score
        vertex = waiting[choice]
        waiting[choice] = waiting[step]
        table = np.rint(math.exp(min(graph.log_size[vertex], 100.0)))
        entries += table
        message_entries += table / counts[variable_at[vertex]]
        if entries >= give_up_at:
            break
        size = _eliminate(graph, words, vertex, group)
        for place in range(size):
            neighbours[starts[placed] + place] = variable_at[group[place]]
        variables[placed] = variable_at[vertex]
        starts[placed + 1] = starts[placed] + size
        placed += 1
    return variables[:placed], starts, neighbours, entries, message_entries


@subroutine
def _connect(graph: _Graph, words: int, group: Integers) -> None:
    """Join every pair in `group`, keeping each vertex's fill up to date."""
    adjacent, weight, around, fill, log_states, log_size = graph
    for place in range(len(group)):
        for earlier in range(place):
            a, b = group[place], group[earlier]
            if adjacent[a * words + (b >> 6)] >> (b & 63) & 1:
                continue
            shared = 0.0
            for word in range(words):
                bits = adjacent[a * words + word] & adjacent[b * words + word]
                while bits:
                    common = word * 64 + trailing_zeros(bits)
                    bits &= bits - 1
                    shared += weight[common]
                    fill[common] -= weight[a] * weight[b]
            for _ in range(2):
                fill[a] += weight[b] * (around[a] - shared)
                around[a] += weight[b]
                log_size[a] += log_states[b]
                adjacent[a * words + (b >> 6)] |= 1 << (b & 63)
                a, b = b, a


@subroutine
def _eliminate(graph: _Graph, words: int, vertex: int, group: Integers) -> int:
    """Remove a vertex and join its neighbours. Lists them in `group`, and returns how many."""
    adjacent, weight, around, fill, log_states, log_size = graph
    size = 0
    for word in range(words):
        bits = adjacent[vertex * words + word]
        while bits:
            group[size] = word * 64 + trailing_zeros(bits)
            bits &= bits - 1
            size += 1
    _connect(graph, words, group[:size])
    for place in range(size):
        other = group[place]
        around[other] -= weight[vertex]
        fill[other] -= weight[vertex] * (around[other] - around[vertex] + weight[other])
        log_size[other] -= log_states[vertex]
        adjacent[other * words + (vertex >> 6)] &= ~(1 << (vertex & 63))
    return size
