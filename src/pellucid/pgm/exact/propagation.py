"""Running a plan, for one case or for several side by side in the lanes of each cell.

Nothing is rescaled on the way. Every partial result is a probability, and weighs at most 1 in
P(evidence), so what underflows cannot matter while the total stays above `SAFE_TOTAL`. Below that,
`collect` says so and is run again on logarithms, which also tells tiny from impossible.
"""

import math
from typing import NamedTuple

import numpy as np

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.exact.layout import TABLE, WEIGHTS, Plan
from pellucid.pgm.parameters import Floats

SAFE_TOTAL = 1e-250
NEGLIGIBLE = 1e-300


class Work(NamedTuple):
    """The numbers that a plan runs on."""

    entries: Floats
    weights: Floats
    logs: bool  # Whether those two, and so the messages, are logarithms.
    memory: Floats
    lanes: int


@kernel
def collect(plan: Plan, work: Work, first: int, end: int, log_totals: Floats) -> bool:
    """Eliminate the variables of some steps, adding to each lane's log P(evidence).

    Returns whether the result can be trusted.
    """
    for step in range(first, end):
        bucket = plan.buckets[step]
        for panel in range(bucket.panels):
            _eliminate(plan, work, step, panel, plan.stored and bucket.kept != 0)
        if bucket.parent < 0:
            for lane in range(work.lanes):
                total = work.memory[bucket.message * work.lanes + lane]
                if not work.logs and total < SAFE_TOTAL:
                    return False
                log_totals[lane] += total if work.logs else math.log(total)
    return True


@kernel
def distribute(
    plan: Plan, work: Work, first: int, end: int, seeds: Floats, marginals: Floats, counts: Floats
) -> None:
    """Go back over some steps, turning each kept table into the posterior over its variables.

    Writes each variable's posterior to `marginals`, which starts as zeros. Unless `counts` is
    empty, adds each family's posterior to it, times the lane's seed.
    """
    lanes, memory = work.lanes, work.memory
    for step in range(end - 1, first - 1, -1):
        bucket = plan.buckets[step]
        if not bucket.kept:
            continue
        slot = bucket.first_input
        while slot >= 0:
            if plan.inputs[slot].source >= 0:
                child = plan.buckets[plan.inputs[slot].source]
                _fill(memory[child.belief * lanes :], child.kept * child.columns * lanes, 0.0)
            slot = plan.inputs[slot].next
        beliefs = seeds if bucket.parent < 0 else memory[bucket.belief * lanes :]
        for panel in range(bucket.panels):
            belief = beliefs[panel * bucket.width * lanes :]
            if not plan.stored:
                if _sum(belief, bucket.width * lanes) == 0:
                    continue
                _eliminate(plan, work, step, panel, not plan.stored)
            cells = work.memory[_panel_start(plan, step, panel) * work.lanes :]
            _weigh(plan, step, cells, belief, marginals, lanes)
            _pass_down(plan, work, step, panel, cells, counts)
        # Rounding must not leave a certain state at 0.9999999999999999, or above 1.
        states = plan.live[bucket.first_state : bucket.first_state + bucket.states]
        totals = marginals[bucket.first_state * lanes :]
        for lane in range(lanes):
            total = 0.0
            for place in range(len(states)):
                total += totals[states[place] * lanes + lane]
            for place in range(len(states) if total else 0):
                totals[states[place] * lanes + lane] /= total


@subroutine
def _panel_start(plan: Plan, step: int, panel: int) -> int:
    bucket = plan.buckets[step]
    if plan.stored and bucket.kept:
        return bucket.table + panel * bucket.states * bucket.width
    return plan.spare_panel


@subroutine
def _eliminate(plan: Plan, work: Work, step: int, panel: int, conditional: bool) -> None:
    """Build a panel and write its part of the message. With `conditional`, divide by that."""
    bucket, cells = plan.buckets[step], work.memory[_panel_start(plan, step, panel) * work.lanes :]
    _multiply_inputs(plan, work, step, panel, cells)
    width = bucket.width * work.lanes
    message = work.memory[bucket.message * work.lanes + panel * width :]
    scratch = work.memory[plan.spare_rows * work.lanes :]
    peaks = scratch[width:]
    if work.logs:
        _reduce(cells, bucket.states, width, bucket.states, peaks)
        for column in range(width):
            peak = peaks[column] if peaks[column] > -np.inf else 0.0
            for state in range(bucket.states):
                cells[state * width + column] = math.exp(cells[state * width + column] - peak)
    _reduce(cells, bucket.states, width, bucket.maximised, message)
    if conditional:
        for column in range(width):
            scratch[column] = 1 / message[column] if message[column] > NEGLIGIBLE else 0.0
        for state in range(bucket.states):
            row = cells[state * width :]
            for column in range(width):
                row[column] *= scratch[column]
    if work.logs:
        for column in range(width):
            message[column] = peaks[column] + np.log(message[column])


@subroutine
def _multiply_inputs(plan: Plan, work: Work, step: int, panel: int, cells: Floats) -> None:
    bucket, lanes = plan.buckets[step], work.lanes
    size, slot = bucket.states * bucket.width, bucket.first_input
    first = lanes == 1 and slot >= 0
    if not first:
        _fill(cells, size * lanes, 0.0 if work.logs else 1.0)
    while slot >= 0:
        link = plan.inputs[slot]
        offsets, start = plan.maps[link.maps :], link.start + plan.maps[link.maps + size + panel]
        per_lane = link.source != TABLE
        if per_lane:
            source = (work.weights if link.source == WEIGHTS else work.memory)[start * lanes :]
        else:
            source = work.entries[start:]
        if first:
            for cell in range(size):
                cells[cell] = source[offsets[cell]]
        elif work.logs:
            for cell in range(size):
                for lane in range(lanes):
                    at = offsets[cell] * lanes + lane if per_lane else np.int64(offsets[cell])
                    cells[cell * lanes + lane] += source[at]
        elif lanes == 1:
            for cell in range(size):
                cells[cell] *= source[offsets[cell]]
        elif per_lane:
            for cell in range(size):
                row, factors = cells[cell * lanes :], source[offsets[cell] * lanes :]
                for lane in range(lanes):
                    row[lane] *= factors[lane]
        else:
            for cell in range(size):
                row, factor = cells[cell * lanes :], source[offsets[cell]]
                for lane in range(lanes):
                    row[lane] *= factor
        slot, first = link.next, False


@subroutine
def _weigh(
    plan: Plan, step: int, cells: Floats, belief: Floats, marginals: Floats, lanes: int
) -> None:
    """Multiply a conditional panel by the belief in its columns, and total each state."""
    bucket = plan.buckets[step]
    for position in range(bucket.states):
        row, total = cells[position * bucket.width * lanes :], 0.0
        for column in range(bucket.width * lanes):
            row[column] *= belief[column]
            total += row[column]
        state = bucket.first_state + plan.live[bucket.first_state + position]
        if lanes == 1:
            marginals[state] += total
        else:
            for column in range(bucket.width):
                _add(marginals[state * lanes :], row[column * lanes :], lanes)


@subroutine
def _pass_down(
    plan: Plan, work: Work, step: int, panel: int, cells: Floats, counts: Floats
) -> None:
    """Sum a posterior panel onto each of its inputs that wants it."""
    bucket, lanes = plan.buckets[step], work.lanes
    size, slot = bucket.states * bucket.width, bucket.first_input
    while slot >= 0:
        link = plan.inputs[slot]
        slot = link.next
        offsets, shift = plan.maps[link.maps :], plan.maps[link.maps + size + panel]
        if link.source >= 0 and plan.buckets[link.source].kept:
            sums = work.memory[(plan.buckets[link.source].belief + shift) * lanes :]
        elif link.source == TABLE and len(counts):
            sums = counts[link.start + shift :]
        else:
            continue
        if lanes == 1:
            for cell in range(size):
                sums[offsets[cell]] += cells[cell]
        elif link.source == TABLE:
            for cell in range(size):
                sums[offsets[cell]] += _sum(cells[cell * lanes :], lanes)
        else:
            for cell in range(size):
                _add(sums[offsets[cell] * lanes :], cells[cell * lanes :], lanes)


@subroutine
def _reduce(cells: Floats, states: int, width: int, maximise: int, result: Floats) -> None:
    for column in range(width):
        result[column] = cells[column]
    for state in range(1, states):
        row = cells[state * width :]
        if maximise:
            for column in range(width):
                result[column] = row[column] if row[column] > result[column] else result[column]
        else:
            _add(result, row, width)


@subroutine
def _fill(cells: Floats, count: int, value: float) -> None:
    for cell in range(count):
        cells[cell] = value


@subroutine
def _add(sums: Floats, cells: Floats, count: int) -> None:
    for cell in range(count):
        sums[cell] += cells[cell]


@subroutine
def _sum(cells: Floats, count: int) -> float:
    total = 0.0
    for cell in range(count):
        total += cells[cell]
    return total
