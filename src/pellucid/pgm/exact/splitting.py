"""Answering for many variables in several small passes, where one pass would be large.

A variable's posterior needs only its own ancestors and those of the evidence. Unobserved
descendants of other variables can tie the graph into large tables that no single answer needs.
"""

import numpy as np

from pellucid.pgm.exact.flat import Flags, FlatNetwork
from pellucid.pgm.exact.ordering import ATTEMPT_COST, HOPELESS, Ordering, choose_ordering
from pellucid.pgm.exact.pruning import with_ancestors
from pellucid.pgm.parameters import Integers

PASS_COST = 4 * ATTEMPT_COST  # In table entries, for each variable of a pass.
MAX_SPLIT_COST = 1e11  # Minutes of work: past this the query is refused as a whole.

Pass = tuple[Ordering, Flags]


def plan_passes(
    net: FlatNetwork, counts: Integers, observed: Flags, wanted: Flags, needed: Flags
) -> list[Pass]:
    """Orderings, each with the wanted variables that it answers for."""
    nothing = np.zeros(len(counts), np.bool_)

    def order(included: Flags, effort: float = 0.25) -> Ordering:
        return choose_ordering(net, included, counts, nothing, effort=effort)

    whole = order(needed, effort=0)
    if whole.entries < 4 * _overhead(whole):
        return [(whole, wanted)]
    core = with_ancestors(net, observed)
    leaves = _leaves(net, needed, core)

    def split(ends: Integers, ordering: Ordering, allowance: float) -> list[Pass] | None:
        """Cheaper passes than `ordering` for the variables in `ends`, if any are in reach."""
        allowance = min(allowance, _cost(ordering))
        if len(ends) < 2 or ordering.entries < 2 * _overhead(ordering):
            return None
        passes: list[Pass] = []
        for half in np.array_split(ends, 2):
            chosen = nothing.copy()
            chosen[half] = True
            included = core | with_ancestors(net, chosen)
            part = order(included, effort=0)
            # Halving again pays only while the evidence's own share is small.
            worth = floor * 2 < part.entries
            parts = (worth and split(half, part, allowance - floor)) or [(part, included)]
            allowance -= sum(_cost(part) for part, _ in parts)
            if allowance < 0:
                return None
            passes += parts
        return passes

    passes = None
    if len(leaves) > 1 and (floor := _cost(order(core, effort=0))) * 2 < whole.entries:
        passes = split(leaves, whole, MAX_SPLIT_COST)
    unanswered, answers = wanted.copy(), []
    for ordering, included in passes or [(whole, needed)]:
        if 4 * _overhead(ordering) < ordering.entries < HOPELESS:
            ordering = order(included)
        answers.append((ordering, unanswered & included))
        unanswered &= ~included
    return answers


def _overhead(ordering: Ordering) -> float:
    return PASS_COST * (len(ordering.variables) + 30)


def _cost(ordering: Ordering) -> float:
    return ordering.entries + _overhead(ordering)


def _leaves(net: FlatNetwork, needed: Flags, core: Flags) -> Integers:
    """The needed variables outside `core` that have no needed child."""
    sizes = np.diff(net.nodes["end_member"], prepend=0)
    children = np.repeat(np.arange(len(needed)), sizes)
    uncut = np.arange(len(children)) >= net.nodes["first_member"][children]
    arrows = needed[children] & uncut & (net.members != children)
    leaves = needed & ~core
    leaves[net.members[arrows]] = False
    return np.flatnonzero(leaves)
