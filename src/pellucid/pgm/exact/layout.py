"""An elimination order as a program: where each table lives, and how it reads the others.

Each variable has a bucket, whose table is the product of its inputs. The table has a row for each
state, and a column for each combination of the neighbours' states, in elimination order. Summing
its rows gives a message for the first neighbour's bucket. Columns are cut into panels that fit in
the cache, and an input's entry is at `start + maps[panel] + maps[cell of the panel]`, so the inner
loops do no index arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.exact.flat import Flags, FlatNetwork
from pellucid.pgm.exact.ordering import Ordering
from pellucid.pgm.exact.pruning import Domains
from pellucid.pgm.parameters import Integers

MIN_PANEL, MIN_WIDTH = 256, 16

# An input's `source` is one of these, or the bucket whose message it is.
TABLE, WEIGHTS = -1, -2
INPUT = np.dtype([(name, np.int64) for name in ("source", "start", "maps", "next")])
BUCKET = np.dtype(
    [
        (name, np.int64)
        for name in (
            "states",
            "first_state",
            "columns",
            "width",  # Of a panel.
            "panels",
            "table",
            "message",
            "belief",  # The posterior of its columns.
            "parent",  # -1 at a root, whose message is one number.
            "first_input",
            "kept",  # Whether its posterior is needed.
            "maximised",
        )
    ]
)


class Plan(NamedTuple):
    buckets: NDArray[np.void]
    inputs: NDArray[np.void]
    maps: NDArray[np.uint32]
    spare_panel: int
    spare_rows: int
    cells: int  # Of working memory, for each lane.
    live: Integers
    stored: bool  # Whether kept tables stay in memory, or are built again on the way back.


def lay_out(
    net: FlatNetwork,
    ordering: Ordering,
    domains: Domains,
    weighted: Flags,
    wanted: Flags,
    maximised: Flags,
    stored: bool = True,
) -> Plan:
    """`weighted` variables take evidence when the plan runs; `wanted` ones get a posterior.

    Sorts each list of neighbours in `ordering` into the order of its table's axes.
    """
    laid = _lay_out(net, *ordering[:3], *domains, weighted, wanted, maximised, stored)
    return Plan(*laid, domains.live, stored)


@kernel
def _lay_out(
    net: FlatNetwork,
    variables: Integers,
    starts: Integers,
    neighbours: Integers,
    counts: Integers,
    live: Integers,
    weighted: Flags,
    wanted: Flags,
    maximised: Flags,
    stored: bool,
) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.uint32], int, int, int]:
    buckets = np.empty(len(variables), BUCKET)
    inputs = np.empty(3 * len(variables), INPUT)
    rank = np.zeros(len(counts), np.int64)
    for step in range(len(variables)):
        rank[variables[step]] = step
        buckets[step].first_input = -1
        buckets[step].kept = wanted[variables[step]]

    cells = largest_panel = widest = 0
    for step in range(len(variables)):
        bucket, variable = buckets[step], variables[step]
        axes = neighbours[starts[step] : starts[step + 1]]
        _sort_by(rank, axes)
        bucket.states, bucket.first_state = counts[variable], net.nodes[variable].first_state
        bucket.maximised = maximised[variable]
        bucket.columns = bucket.width = 1
        for axis in range(len(axes) - 1, -1, -1):
            bucket.columns *= counts[axes[axis]]
            if bucket.width < MIN_WIDTH or bucket.width * bucket.states < MIN_PANEL:
                bucket.width = bucket.columns
        bucket.panels = bucket.columns // bucket.width
        bucket.parent = rank[axes[0]] if len(axes) else -1
        if bucket.kept and len(axes):
            buckets[bucket.parent].kept = True
        # Once the tables are stored, a message is not read again and its belief takes its place.
        bucket.message, bucket.table = cells, cells + bucket.columns
        bucket.belief = bucket.message if stored else bucket.table
        cells += bucket.columns * (1 + bucket.kept * (bucket.states if stored else 1))
        largest_panel = max(largest_panel, bucket.states * bucket.width)
        widest = max(widest, bucket.width)

    # A variable gives three inputs at most: its table, its message and its weights.
    mapped = 0
    for slot in range(len(inputs)):
        step, variable = slot // 3, variables[slot // 3]
        if slot % 3 == 0:
            source, home = TABLE, _first_to_go(net, variable, counts, rank)
        elif slot % 3 == 1:
            source, home = step, buckets[step].parent
        else:
            source, home = WEIGHTS, step if weighted[variable] else -1
        if home >= 0:
            bucket = buckets[home]
            inputs[slot].source, inputs[slot].maps = source, mapped
            inputs[slot].next, bucket.first_input = bucket.first_input, slot
            mapped += bucket.states * bucket.width + bucket.panels

    maps = np.empty(mapped, np.uint32)
    strides = np.zeros(len(counts), np.int64)
    for step in range(len(variables)):
        bucket, axes = buckets[step], neighbours[starts[step] : starts[step + 1]]
        slot = bucket.first_input
        while slot >= 0:
            link, giver = inputs[slot], variables[slot // 3]
            if link.source == TABLE:
                link.start = _table_strides(net, giver, counts, live, strides)
            elif link.source == WEIGHTS:
                link.start, strides[giver] = bucket.first_state, 1
            else:
                link.start, stride = buckets[link.source].message, 1
                for place in range(starts[link.source + 1] - 1, starts[link.source] - 1, -1):
                    strides[neighbours[place]] = stride
                    stride *= counts[neighbours[place]]
            # Tables and weights have cells for dead states too. Messages do not.
            source_axes = _Axes(net.nodes, counts, live, strides, link.source < 0)
            _fill_maps(maps[link.maps :], source_axes, variables[step], axes, bucket.width)
            slot = link.next
    spare_rows = cells + largest_panel
    return buckets, inputs, maps, cells, spare_rows, spare_rows + 2 * widest


@subroutine
def _sort_by(rank: Integers, axes: Integers) -> None:
    for end in range(1, len(axes)):
        place = end
        while place and rank[axes[place - 1]] > rank[axes[place]]:
            axes[place - 1], axes[place] = axes[place], axes[place - 1]
            place -= 1


@subroutine
def _first_to_go(net: FlatNetwork, child: int, counts: Integers, rank: Integers) -> int:
    """The bucket that takes a family's table: the child's own, if every state is known."""
    first = len(rank)
    for member in range(net.nodes[child].first_member, net.nodes[child].end_member):
        if counts[net.members[member]] > 1:
            first = min(first, rank[net.members[member]])
    return first if first < len(rank) else rank[child]


@subroutine
def _table_strides(
    net: FlatNetwork, child: int, counts: Integers, live: Integers, strides: Integers
) -> int:
    """Set the strides of a family's free variables. Returns where its known states lead."""
    start = net.nodes[child].first_entry
    for member in range(net.nodes[child].first_member, net.nodes[child].end_member):
        variable = net.members[member]
        if counts[variable] > 1:
            strides[variable] = net.strides[member]
        else:
            start += net.strides[member] * live[net.nodes[variable].first_state]
    return start


class _Axes(NamedTuple):
    """How an input's offset depends on each variable's state."""

    nodes: NDArray[np.void]
    counts: Integers
    live: Integers
    strides: Integers
    has_dead_states: bool


@subroutine
def _fill_maps(
    maps: NDArray[np.uint32], source: _Axes, variable: int, axes: Integers, width: int
) -> None:
    """Write an input's offsets for the cells of a panel, then those for the panels."""
    maps[0], filled, axis = 0, np.int64(1), len(axes) - 1
    while filled < width:
        filled = _add_axis(maps, filled, source, axes[axis])
        axis -= 1
    panels = maps[_add_axis(maps, filled, source, variable) :]
    panels[0], filled = 0, np.int64(1)
    for outer in range(axis, -1, -1):
        filled = _add_axis(panels, filled, source, axes[outer])


@subroutine
def _add_axis(offsets: NDArray[np.uint32], filled: Any, source: _Axes, variable: int) -> Any:
    """Repeat the offsets so far for each state of a slower axis. Clears its stride."""
    states, stride = source.live[source.nodes[variable].first_state :], source.strides[variable]
    for position in range(source.counts[variable] - 1, -1, -1):
        shift = stride * (states[position] if source.has_dead_states else position)
        for done in range(filled):
            offsets[np.uint64(position * filled + done)] = offsets[done] + shift
    source.strides[variable] = 0
    return filled * source.counts[variable]
