"""What a query can ignore: barren variables, and states that cannot occur."""

from typing import NamedTuple

import numpy as np

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.exact.flat import Flags, FlatNetwork
from pellucid.pgm.parameters import Floats, Integers


class Domains(NamedTuple):
    """Variable `v` can be in the `counts[v]` states that `live` lists from its first state on."""

    counts: Integers
    live: Integers


@kernel
def with_ancestors(net: FlatNetwork, chosen: Flags) -> Flags:
    """The chosen variables and their ancestors. The other tables sum to 1 and can be left out."""
    needed = np.zeros(len(chosen), np.bool_)
    for step in range(len(chosen) - 1, -1, -1):
        child = net.order[step]
        if chosen[child] or needed[child]:
            for member in range(net.nodes[child].first_member, net.nodes[child].end_member):
                needed[net.members[member]] = True
    return needed


@kernel
def drop_dead_states(
    net: FlatNetwork, needed: Flags, weights: Floats, counts: Integers, live: Integers
) -> bool:
    """Fill in the states that neither evidence nor zeros in the needed tables rule out.

    This is arc consistency. Only terms that are zero go, so no probability changes. Returns
    False where a variable is left with no state, which proves the evidence impossible.
    """
    variables = len(counts)
    alive = np.zeros(len(weights), np.bool_)
    for variable in range(variables):
        first = net.nodes[variable].first_state
        counts[variable] = net.nodes[variable].states
        for state in range(counts[variable]):
            live[first + state] = state
            alive[first + state] = weights[first + state] > 0
        _keep_only(alive, first, variable, counts, live, alive)
        if counts[variable] == 0:
            return False

    supported = np.zeros(len(weights), np.bool_)
    digits = np.zeros(variables, np.int64)
    changed_at = np.zeros(variables, np.int64)
    checked_at = np.zeros(variables, np.int64)
    clock, settled, downwards = 0, False, True
    while not settled:
        settled = True
        for step in range(variables):
            child = net.order[step if downwards else variables - 1 - step]
            node = net.nodes[child]
            if not (needed[child] and node.has_zeros):
                continue
            stale = checked_at[child] == 0
            for member in range(node.first_member, node.end_member):
                stale |= changed_at[net.members[member]] > checked_at[child]
            if not stale:
                continue
            clock += 1
            checked_at[child] = clock
            _mark_supported(net, child, counts, live, alive, supported, digits)
            for member in range(node.first_member, node.end_member):
                variable = net.members[member]
                first = net.nodes[variable].first_state
                if _keep_only(supported, first, variable, counts, live, alive):
                    if counts[variable] == 0:
                        return False
                    changed_at[variable] = clock
                    settled = False
        downwards = not downwards
    return True


@subroutine
def _keep_only(
    kept: Flags, first: int, variable: int, counts: Integers, live: Integers, alive: Flags
) -> bool:
    """Narrow one domain, and say whether it shrank."""
    before, after = counts[variable], 0
    for position in range(before):
        state = live[first + position]
        alive[first + state] = kept[first + state]
        if kept[first + state]:
            live[first + after] = state
            after += 1
    counts[variable] = after
    return after < before


@subroutine
def _mark_supported(
    net: FlatNetwork,
    child: int,
    counts: Integers,
    live: Integers,
    alive: Flags,
    supported: Flags,
    digits: Integers,
) -> None:
    """Mark the states of a family that occur in a non-zero entry whose states are all alive."""
    node = net.nodes[child]
    parents = net.members[node.first_member : node.end_member - 1]
    unmarked = 0
    for member in range(node.first_member, node.end_member):
        variable = net.members[member]
        digits[variable] = 0
        unmarked += counts[variable]
        for state in range(net.nodes[variable].states):
            supported[net.nodes[variable].first_state + state] = False
    lowest, highest = live[node.first_state], live[node.first_state + counts[child] - 1]

    while unmarked:
        offset = 0
        for place in range(len(parents)):
            state = live[net.nodes[parents[place]].first_state + digits[parents[place]]]
            offset += state * net.strides[node.first_member + place]
        row = node.first_row + offset // node.states
        possible = False
        for state in range(max(lowest, net.spans[row, 0]), min(highest + 1, net.spans[row, 1])):
            cell = node.first_state + state
            if alive[cell] and net.entries[node.first_entry + offset + state] > 0:
                possible = True
                unmarked -= not supported[cell]
                supported[cell] = True
        if possible:
            for place in range(len(parents)):
                first = net.nodes[parents[place]].first_state
                cell = first + live[first + digits[parents[place]]]
                unmarked -= not supported[cell]
                supported[cell] = True

        place = len(parents) - 1
        while place >= 0 and digits[parents[place]] == counts[parents[place]] - 1:
            digits[parents[place]] = 0
            place -= 1
        if place < 0:
            return
        digits[parents[place]] += 1
