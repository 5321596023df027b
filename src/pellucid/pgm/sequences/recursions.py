"""The compiled recursions of hidden Markov models.

Sequences lie end to end in arrays of one row a step and one column a state; sequence `s` is
rows `bounds[s]` to `bounds[s + 1]`. `into[j, i]` is P(next state j | state i).
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from pellucid.pgm.compiled import kernel
from pellucid.pgm.parameters import Floats, Integers

FAINT = 1e-100  # Products of three numbers above this cannot underflow.
_LOWEST_EXPONENT = -500.0
_LOWEST_RATIO = math.exp(_LOWEST_EXPONENT)
_NEGLIGIBLE = 1e-20
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves a number's nearest integer in the low bits.
_TAYLOR = tuple(1 / np.cumprod([1.0, *range(1, 14)])[::-1])


@intrinsic
def _larger(typing_context: Any, left: Any, right: Any) -> Any:
    """`max` of two floats, in the one form that LLVM vectorises across a loop."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = values[0].type
        prototype = ir.FunctionType(double, [double, double])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [double], prototype)
        return builder.call(maximum, values, fastmath=("nnan", "nsz"))

    return left(left, right), build


# Reordering the sums here would cancel the rounding trick.
@partial(kernel, fastmath={"contract"})
def exponentiate(scores: Floats) -> Floats:
    """Turn log scores, in place, into ratios to each row's largest, which is returned.

    Only minus infinity becomes zero. The series vectorises, which the C library's `exp` does not.
    """
    peaks = np.empty(len(scores))
    for t in range(len(scores)):
        peak = -1e300
        for j in range(scores.shape[1]):
            peak = _larger(peak, scores[t, j])
        for j in range(scores.shape[1]):
            scores[t, j] -= peak
        peaks[t] = peak
    flat = scores.reshape(-1)
    for n in range(len(flat)):
        x = max(flat[n], _LOWEST_EXPONENT)
        rounded = x * 1.4426950408889634 + _ROUNDER
        twos = rounded - _ROUNDER
        rest = x - twos * 0.6931471803691238 - twos * 1.9082149292705877e-10
        series = 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        flat[n] = series * power if flat[n] > -np.inf else 0.0
    return peaks


@kernel
def forward(
    start: Floats, into: Floats, ratios: Floats, peaks: Floats, bounds: Integers, beliefs: Floats
) -> tuple[Floats, Floats]:
    """Fill `beliefs` with P(state | steps so far). Returns log-likelihoods and normalisers.

    Stops with a normaliser of zero at a step too unlikely for plain floating point.
    """
    states = len(start)
    totals, scales = np.zeros(len(bounds) - 1), np.zeros(len(ratios))
    for s in range(len(totals)):
        product, total = 1.0, 0.0
        for t in range(np.uint64(bounds[s]), np.uint64(bounds[s + 1])):
            scale, before = 0.0, t - np.uint64(1)
            for j in range(states):
                predicted = 0.0
                if t == bounds[s]:
                    predicted = start[j]
                else:
                    for i in range(states):
                        predicted += into[j, i] * beliefs[before, i]
                beliefs[t, j] = predicted * ratios[t, j]
                scale += beliefs[t, j]
            if scale < FAINT:
                return totals, scales
            scales[t], inverse = scale, 1 / scale
            for j in range(states):
                beliefs[t, j] *= inverse
            product *= scale
            total += peaks[t]
            if product < FAINT:
                product, total = 1.0, total + np.log(product)
        totals[s] = total + np.log(product)
    return totals, scales


@kernel
def backward(
    transitions: Floats,
    ratios: Floats,
    scales: Floats,
    bounds: Integers,
    beliefs: Floats,
    counting: bool,
) -> tuple[Floats, bool]:
    """Turn filtered `beliefs` into smoothed ones. Returns expected transitions if `counting`.

    Also returns whether the result holds. `future` is how much an error in a filtered belief
    counts, so while it is modest, no belief that underflowed can have mattered.
    """
    states = len(transitions)
    pairs, future, message = np.zeros((states, states)), np.empty(states), np.empty(states)
    for s in range(len(bounds) - 1):
        future[:] = 1.0
        for step in range(bounds[s + 1] - 1, bounds[s], -1):
            t, before = np.uint64(step), np.uint64(step - 1)
            inverse, total = 1 / scales[t], 0.0
            for j in range(states):
                message[j] = future[j] * (ratios[t, j] * inverse)
            if counting:
                for i in range(states):
                    belief = beliefs[before, i]
                    for j in range(states):
                        pairs[i, j] += belief * message[j]
            for i in range(states):
                ahead = 0.0
                for j in range(states):
                    ahead += transitions[i, j] * message[j]
                future[i] = _larger(ahead, FAINT)  # It must not underflow and hide its growth.
                beliefs[before, i] *= ahead
                total += ahead
            if total * FAINT > scales[before]:
                return pairs, False
    return pairs * transitions, True


@kernel
def is_sound(into: Floats, ratios: Floats, scales: Floats, bounds: Integers) -> bool:
    """Whether the beliefs from `forward` hold, though the smallest ratios were cut off.

    `doubt` bounds each belief's error. It grows at each step by what that step can have lost,
    and is carried along just as belief is.
    """
    states = len(into)
    doubt = np.empty((2, states))
    for s in range(len(bounds) - 1):
        doubt[:] = 0.0
        for t in range(np.uint64(bounds[s]), np.uint64(bounds[s + 1])):
            now = t & np.uint64(1)
            before, inverse, total = now ^ np.uint64(1), 1 / scales[t], 0.0
            for j in range(states):
                carried = 0.0
                for i in range(states):
                    carried += into[j, i] * doubt[before, i]
                doubt[now, j] = (carried * ratios[t, j] + _LOWEST_RATIO) * inverse
                total += doubt[now, j]
            if total > _NEGLIGIBLE:
                return False
    return True


@kernel
def _log_dot(left: Floats, right: Floats) -> float:
    peak, total = -np.inf, 0.0
    for i in range(len(left)):
        peak = max(peak, left[i] + right[i])
    if peak == -np.inf:
        return peak
    for i in range(len(left)):
        if left[i] + right[i] > peak - 50:
            total += np.exp(left[i] + right[i] - peak)
    return peak + np.log(total)


@kernel
def log_forward(
    log_start: Floats, log_into: Floats, scores: Floats, bounds: Integers, beliefs: Floats
) -> Floats:
    """`forward` in logarithms: slower, and never underflows. Returns each step's log-likelihood.

    An impossible sequence is abandoned at the first step that has minus infinity.
    """
    steps, log_ones = np.zeros(len(scores)), np.zeros(len(log_start))
    for s in range(len(bounds) - 1):
        for t in range(bounds[s], bounds[s + 1]):
            for j in range(len(log_start)):
                prior = log_start[j] if t == bounds[s] else _log_dot(log_into[j], beliefs[t - 1])
                beliefs[t, j] = prior + scores[t, j]
            steps[t] = _log_dot(beliefs[t], log_ones)
            if steps[t] == -np.inf:
                break
            for j in range(len(log_start)):
                beliefs[t, j] -= steps[t]
    return steps


@kernel
def log_backward(
    log_transitions: Floats, scores: Floats, steps: Floats, bounds: Integers, beliefs: Floats
) -> Floats:
    """`backward` in logarithms. The expected transitions that it returns are plain counts."""
    states = len(log_transitions)
    pairs, future, message = np.zeros((states, states)), np.empty(states), np.empty(states)
    for s in range(len(bounds) - 1):
        future[:] = 0.0
        for t in range(bounds[s + 1] - 1, bounds[s], -1):
            for j in range(states):
                message[j] = future[j] + scores[t, j] - steps[t]
            for i in range(states):
                for j in range(states):
                    pair = beliefs[t - 1, i] + log_transitions[i, j] + message[j]
                    if pair > -700:
                        pairs[i, j] += np.exp(pair)
                future[i] = _log_dot(log_transitions[i], message)
                beliefs[t - 1, i] += future[i]
    return pairs


@kernel
def viterbi(
    log_start: Floats, log_into: Floats, scores: Floats, bounds: Integers
) -> tuple[Integers, Floats]:
    """The likeliest path, and each sequence's log probability jointly with it.

    `scores` is overwritten. Tracing back finds each best predecessor again, which costs less
    than recording them all and leaves the inner loop a bare maximum that vectorises.
    """
    states = len(log_start)
    path, totals = np.empty(len(scores), np.int64), np.empty(len(bounds) - 1)
    for s in range(len(totals)):
        first, last = bounds[s], bounds[s + 1] - 1
        for j in range(states):
            scores[first, j] += log_start[j]
        for t in range(np.uint64(first + 1), np.uint64(last + 1)):
            before = t - np.uint64(1)
            for j in range(states):
                best = -np.inf
                for i in range(states):
                    best = _larger(best, scores[before, i] + log_into[j, i])
                scores[t, j] += best
        state = np.uint64(scores[last].argmax())
        path[last], totals[s] = state, scores[last, state]
        for step in range(last - 1, first - 1, -1):
            earlier, following, best = np.uint64(step), state, -np.inf
            for i in range(states):
                candidate = scores[earlier, i] + log_into[following, i]
                state = np.uint64(i) if candidate > best else state
                best = _larger(best, candidate)
            path[earlier] = state
    return path, totals


@kernel
def walk(cumulative: Floats, context: int, draws: Floats) -> Integers:
    """Symbols drawn one after another. Row `context` of `cumulative` follows those last symbols."""
    contexts, symbols = cumulative.shape
    path = np.empty(len(draws), np.int64)
    for t in range(len(draws)):
        symbol, draw = 0, draws[t] * cumulative[context, symbols - 1]
        while symbol < symbols - 1 and cumulative[context, symbol] <= draw:
            symbol += 1
        path[t] = symbol
        context = (context * symbols + symbol) % contexts
    return path
