"""An elimination order as a program: where each table lives, and how it reads the others.

Each variable has a bucket, whose table is the product of its inputs. The variable is the table's
slowest axis, and its neighbours follow in elimination order; summing it out leaves a message for
the first neighbour's bucket. A table is cut into blocks, so that an input's entry is found at
`start + maps[block] + maps[position in block]` with no index arithmetic in the inner loop.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.exact.flat import Flags, FlatNetwork, Ints
from pellucid.pgm.exact.ordering import Ordering
from pellucid.pgm.exact.pruning import Domains

MIN_BLOCK = 96
MAX_MAPPED_ENTRIES = 2**32 - 1

# An input's `source` is one of these, or the bucket whose message it is.
TABLE, WEIGHTS = -1, -2
INPUT = np.dtype([(name, np.int64) for name in ("source", "start", "maps", "next")])
BUCKET = np.dtype(
    [
        (name, np.int64)
        for name in (
            "states",
            "first_state",
            "columns",  # The size of its message.
            "block",
            "table",
            "message",
            "parent",  # -1 at a root, whose message is one number.
            "first_input",
            "kept",  # Whether its table is read again after its message has gone.
            "maximised",
        )
    ]
)


class Plan(NamedTuple):
    buckets: NDArray[np.void]
    inputs: NDArray[np.void]
    maps: NDArray[np.uint32]
    live: Ints
    cells: int  # Of working memory.


def lay_out(
    net: FlatNetwork,
    ordering: Ordering,
    domains: Domains,
    weighted: Flags,
    wanted: Flags,
    maximised: Flags,
) -> Plan:
    """`weighted` variables take evidence when the plan runs; `wanted` ones get a posterior.

    Sorts each list of neighbours in `ordering` into the order of its table's axes.
    """
    buckets, inputs, maps, cells = _lay_out(
        net, *ordering[:3], *domains, weighted, wanted, maximised
    )
    return Plan(buckets, inputs, maps, domains.live, cells)


@kernel
def _lay_out(
    net: FlatNetwork,
    variables: Ints,
    starts: Ints,
    neighbours: Ints,
    counts: Ints,
    live: Ints,
    weighted: Flags,
    wanted: Flags,
    maximised: Flags,
) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.uint32], int]:
    buckets = np.empty(len(variables), BUCKET)
    inputs = np.empty(3 * len(variables), INPUT)
    rank = np.zeros(len(counts), np.int64)
    for step in range(len(variables)):
        rank[variables[step]] = step
        buckets[step].first_input = -1
        buckets[step].kept = wanted[variables[step]]

    cells = largest_dropped = 0
    for step in range(len(variables)):
        bucket, variable = buckets[step], variables[step]
        axes = neighbours[starts[step] : starts[step + 1]]
        _sort_by(rank, axes)
        bucket.states, bucket.first_state = counts[variable], net.nodes[variable].first_state
        bucket.maximised = maximised[variable]
        bucket.columns = bucket.block = 1
        for axis in range(len(axes) - 1, -1, -1):
            bucket.columns *= counts[axes[axis]]
            if bucket.block < MIN_BLOCK:
                bucket.block = bucket.columns
        if bucket.block < MIN_BLOCK:
            bucket.block *= bucket.states
        bucket.parent = rank[axes[0]] if len(axes) else -1
        bucket.message, bucket.table = cells, cells + bucket.columns
        cells += bucket.columns * (1 + bucket.states * bucket.kept)
        if not bucket.kept:
            largest_dropped = max(largest_dropped, bucket.columns * bucket.states)
        elif len(axes):
            buckets[bucket.parent].kept = True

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
            mapped += bucket.block + bucket.columns * bucket.states // bucket.block

    maps = np.empty(mapped, np.uint32)
    strides = np.zeros(len(counts), np.int64)
    for step in range(len(variables)):
        bucket = buckets[step]
        if not bucket.kept:
            bucket.table = cells
        axes = neighbours[starts[step] : starts[step + 1]]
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
            _fill_maps(
                maps[link.maps :], net, variables[step], axes, bucket.block, counts, live, strides,
                link.source < 0,
            )  # fmt: skip
            slot = link.next
    return buckets, inputs, maps, cells + largest_dropped


@subroutine
def _sort_by(rank: Ints, axes: Ints) -> None:
    for end in range(1, len(axes)):
        place = end
        while place and rank[axes[place - 1]] > rank[axes[place]]:
            axes[place - 1], axes[place] = axes[place], axes[place - 1]
            place -= 1


@subroutine
def _first_to_go(net: FlatNetwork, child: int, counts: Ints, rank: Ints) -> int:
    """The bucket that takes a family's table: the child's own, if every state is known."""
    first = len(rank)
    for member in range(net.nodes[child].first_member, net.nodes[child].end_member):
        if counts[net.members[member]] > 1:
            first = min(first, rank[net.members[member]])
    return first if first < len(rank) else rank[child]


@subroutine
def _table_strides(net: FlatNetwork, child: int, counts: Ints, live: Ints, strides: Ints) -> int:
    """Set the strides of a family's free variables. Returns where its known states lead."""
    start = net.nodes[child].first_entry
    for member in range(net.nodes[child].first_member, net.nodes[child].end_member):
        variable = net.members[member]
        if counts[variable] > 1:
            strides[variable] = net.strides[member]
        else:
            start += net.strides[member] * live[net.nodes[variable].first_state]
    return start


@subroutine
def _fill_maps(
    maps: NDArray[np.uint32],
    net: FlatNetwork,
    variable: int,
    axes: Ints,
    block: int,
    counts: Ints,
    live: Ints,
    strides: Ints,
    has_dead_states: bool,
) -> None:
    """Write an input's offsets within a block, then those of the blocks. Clears `strides`."""
    maps[0] = maps[block] = 0
    part, filled, within_block = maps, 1, True
    for axis in range(len(axes) - 1, -2, -1):
        member = axes[axis] if axis >= 0 else variable
        first = net.nodes[member].first_state
        for position in range(counts[member] - 1, -1, -1):
            shift = strides[member] * (live[first + position] if has_dead_states else position)
            for done in range(filled):
                part[np.uint64(position * filled + done)] = part[done] + shift
        strides[member] = 0
        filled *= counts[member]
        if within_block and filled == block:
            part, filled, within_block = maps[block:], 1, False
