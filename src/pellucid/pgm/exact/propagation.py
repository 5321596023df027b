"""Running a plan, for one case or for several side by side in the lanes of each cell.

Nothing is rescaled on the way. Every partial result is a probability, and weighs at most 1 in
P(evidence), so what underflows cannot matter while the total stays above `SAFE_TOTAL`. Below that,
`collect` says so and is run again on logarithms, which also tells tiny from impossible.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.exact.flat import Floats
from pellucid.pgm.exact.layout import TABLE, WEIGHTS, Plan

SAFE_TOTAL = 1e-250
NEGLIGIBLE = 1e-300
CHUNK = 512  # Columns summed at a time, so that they stay in the nearest cache.

Offsets = NDArray[np.uint32]


@kernel
def collect(
    plan: Plan, entries: Floats, weights: Floats, logs: bool, memory: Floats, log_totals: Floats
) -> bool:
    """Eliminate every variable, leaving P(variable | its neighbours, evidence) in kept tables.

    With `logs`, `entries` and `weights` are logarithms. Writes each lane's log P(evidence) to
    `log_totals`, and returns whether the result can be trusted.
    """
    lanes = len(log_totals)
    for lane in range(lanes):
        log_totals[lane] = 0.0
    scratch = memory[plan.cells * lanes :]
    for step in range(len(plan.buckets)):
        bucket = plan.buckets[step]
        _build_table(plan, step, entries, weights, logs, memory, lanes)
        table, message = memory[bucket.table * lanes :], memory[bucket.message * lanes :]
        width = bucket.columns * lanes
        for start in range(0, width, CHUNK):
            part = message[start : min(start + CHUNK, width)]
            _sum_out(
                table[start:], bucket.states, width, bucket.maximised, bucket.kept, logs, part,
                scratch,
            )  # fmt: skip
        if bucket.parent < 0:
            for lane in range(lanes):
                if not logs and message[lane] < SAFE_TOTAL:
                    return False
                log_totals[lane] += message[lane] if logs else math.log(message[lane])
    return True


@kernel
def distribute(
    plan: Plan, seeds: Floats, memory: Floats, marginals: Floats, counts: Floats
) -> None:
    """Turn each kept table into the posterior over its variables, times its lane's seed.

    Writes each variable's posterior to `marginals`, which starts as zeros. Adds each family's to
    `counts`, unless that is empty.
    """
    lanes = len(seeds)
    for step in range(len(plan.buckets) - 1, -1, -1):
        bucket = plan.buckets[step]
        if bucket.kept:
            belief = seeds if bucket.parent < 0 else memory[bucket.message * lanes :]
            _weigh_table(plan, step, belief, memory, marginals, lanes)
            _pass_down(plan, step, memory, counts, lanes)


@subroutine
def _build_table(
    plan: Plan, step: int, entries: Floats, weights: Floats, logs: bool, memory: Floats, lanes: int
) -> None:
    bucket = plan.buckets[step]
    for block in range(bucket.columns * bucket.states // bucket.block):
        cells = memory[(bucket.table + block * bucket.block) * lanes :][: bucket.block * lanes]
        slot = bucket.first_input
        first = lanes == 1 and slot >= 0
        if not first:
            for cell in range(len(cells)):
                cells[cell] = 0.0 if logs else 1.0
        while slot >= 0:
            link = plan.inputs[slot]
            offsets = plan.maps[link.maps : link.maps + bucket.block]
            start = link.start + plan.maps[link.maps + bucket.block + block]
            per_lane = link.source != TABLE
            source = weights if link.source == WEIGHTS else memory if per_lane else entries
            source = source[start * lanes if per_lane else start :]
            if first:
                for cell in range(len(offsets)):
                    cells[cell] = source[offsets[cell]]
            elif logs:
                for cell in range(len(offsets)):
                    for lane in range(lanes):
                        at = offsets[cell] * lanes + lane if per_lane else np.int64(offsets[cell])
                        cells[cell * lanes + lane] += source[at]
            elif lanes == 1:
                for cell in range(len(offsets)):
                    cells[cell] *= source[offsets[cell]]
            else:
                _multiply_lanes(cells, source, offsets, per_lane, lanes)
            slot, first = link.next, False


@subroutine
def _multiply_lanes(
    cells: Floats, source: Floats, offsets: Offsets, per_lane: bool, lanes: int
) -> None:
    for cell in range(len(offsets)):
        row = cells[cell * lanes :]
        if per_lane:
            factors = source[offsets[cell] * lanes :]
            for lane in range(lanes):
                row[lane] *= factors[lane]
        else:
            factor = source[offsets[cell]]
            for lane in range(lanes):
                row[lane] *= factor


@subroutine
def _sum_out(
    table: Floats,
    states: int,
    width: int,
    maximised: int,
    kept: int,
    logs: bool,
    message: Floats,
    scratch: Floats,
) -> None:
    """Reduce some columns over the bucket's variable, and divide them by the result."""
    columns = len(message)
    if logs:
        peaks = scratch[CHUNK:]
        _reduce(table, states, width, 1, peaks[:columns])
        for column in range(columns):
            peak = peaks[column] if peaks[column] > -np.inf else 0.0
            for state in range(states):
                table[state * width + column] = math.exp(table[state * width + column] - peak)
    _reduce(table, states, width, maximised, message)
    if kept:
        for column in range(columns):
            scratch[column] = 1 / message[column] if message[column] > NEGLIGIBLE else 0.0
        for state in range(states):
            row = table[state * width :]
            for column in range(columns):
                row[column] *= scratch[column]
    if logs:
        for column in range(columns):
            message[column] = scratch[CHUNK + column] + np.log(message[column])


@subroutine
def _reduce(table: Floats, states: int, width: int, maximised: int, result: Floats) -> None:
    for column in range(len(result)):
        result[column] = table[column]
    for state in range(1, states):
        row = table[state * width :]
        if maximised:
            for column in range(len(result)):
                result[column] = row[column] if row[column] > result[column] else result[column]
        else:
            for column in range(len(result)):
                result[column] += row[column]


@subroutine
def _weigh_table(
    plan: Plan, step: int, belief: Floats, memory: Floats, marginals: Floats, lanes: int
) -> None:
    """Multiply a conditional table by the belief in its neighbours, and total each state."""
    bucket = plan.buckets[step]
    width = bucket.columns * lanes
    for position in range(bucket.states):
        row = memory[bucket.table * lanes + position * width :]
        totals = marginals[
            (bucket.first_state + plan.live[bucket.first_state + position]) * lanes :
        ]
        total = 0.0
        for column in range(width):
            row[column] *= belief[column]
            total += row[column]
        if lanes == 1:
            totals[0] = total
        else:
            for column in range(bucket.columns):
                cell = row[column * lanes :]
                for lane in range(lanes):
                    totals[lane] += cell[lane]

    # Rounding must not leave a certain state at 0.9999999999999999, or above 1.
    cells = marginals[bucket.first_state * lanes :]
    for lane in range(lanes):
        total = 0.0
        for position in range(bucket.states):
            total += cells[plan.live[bucket.first_state + position] * lanes + lane]
        for position in range(bucket.states if total else 0):
            cells[plan.live[bucket.first_state + position] * lanes + lane] /= total


@subroutine
def _pass_down(plan: Plan, step: int, memory: Floats, counts: Floats, lanes: int) -> None:
    """Sum a posterior table onto each of its inputs that wants it."""
    bucket = plan.buckets[step]
    slot = bucket.first_input
    while slot >= 0:
        link = plan.inputs[slot]
        slot = link.next
        per_lane = link.source >= 0
        if per_lane and plan.buckets[link.source].kept:
            target = memory[link.start * lanes :]
            for cell in range(plan.buckets[link.source].columns * lanes):
                target[cell] = 0.0
        elif link.source == TABLE and len(counts):
            target = counts[link.start :]
        else:
            continue
        offsets = plan.maps[link.maps : link.maps + bucket.block]
        for block in range(bucket.columns * bucket.states // bucket.block):
            cells = memory[(bucket.table + block * bucket.block) * lanes :]
            sums = target[
                plan.maps[link.maps + bucket.block + block] * (lanes if per_lane else 1) :
            ]
            if lanes == 1:
                for cell in range(len(offsets)):
                    sums[offsets[cell]] += cells[cell]
            else:
                _add_lanes(sums, cells, offsets, per_lane, lanes)


@subroutine
def _add_lanes(sums: Floats, cells: Floats, offsets: Offsets, per_lane: bool, lanes: int) -> None:
    for cell in range(len(offsets)):
        row = cells[cell * lanes :]
        if per_lane:
            totals = sums[offsets[cell] * lanes :]
            for lane in range(lanes):
                totals[lane] += row[lane]
        else:
            total = 0.0
            for lane in range(lanes):
                total += row[lane]
            sums[offsets[cell]] += total
