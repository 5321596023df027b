"""Forward-backward from per-step log scores: scaled where that is exact, else in logarithms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NoReturn

import numpy as np

from pellucid.errors import ImpossibleEvidenceError
from pellucid.pgm.parameters import Floats, log
from pellucid.pgm.sequences import recursions
from pellucid.pgm.sequences.series import Layout

Goal = Literal["filter", "smooth", "count"]


@dataclass(frozen=True)
class Pass:
    """`beliefs` is P(state | steps so far) after filtering, else P(state | the whole sequence).

    `pairs[i, j]` is the expected number of moves from i to j, when the goal is to count.
    """

    beliefs: Floats
    log_likelihoods: Floats
    pairs: Floats


def sweep(
    start: Floats, transitions: Floats, score: Callable[[], Floats], layout: Layout, goal: Goal
) -> Pass:
    """`score` returns a fresh array of log P(observation | state), one row a step."""
    ratios = score()
    peaks, beliefs = recursions.exponentiate(ratios), np.empty_like(ratios)
    into, bounds = transitions.T.copy(), layout.bounds
    totals, scales = recursions.forward(start, into, ratios, peaks, bounds, beliefs)
    pairs, sound = np.zeros_like(transitions), scales[-1] > 0
    if sound and goal != "filter":
        counting = goal == "count"
        pairs, sound = recursions.backward(transitions, ratios, scales, bounds, beliefs, counting)
    elif sound and transitions.min() < recursions.FAINT:
        # Where every state leads to every other, a belief that underflows is soon made good.
        # Where some moves are barred, it may be the one that later steps need.
        sound = recursions.is_sound(into, ratios, scales, bounds)
    if not sound:
        del ratios
        return _log_sweep(start, transitions, score(), layout, goal, beliefs)
    return Pass(beliefs, totals, pairs)


def _log_sweep(
    start: Floats, transitions: Floats, scores: Floats, layout: Layout, goal: Goal, beliefs: Floats
) -> Pass:
    moves, bounds = log(transitions), layout.bounds
    steps = recursions.log_forward(log(start), moves.T.copy(), scores, bounds, beliefs)
    if steps.min() == -np.inf:
        refuse_step(layout.place(int(steps.argmin())))
    pairs = np.zeros_like(transitions)
    if goal != "filter":
        pairs = recursions.log_backward(moves, scores, steps, bounds, beliefs)
    return Pass(np.exp(beliefs, out=beliefs), np.add.reduceat(steps, bounds[:-1]), pairs)


def refuse_step(place: str) -> NoReturn:
    raise ImpossibleEvidenceError(
        f"The model gives probability zero to {place}. Check that observation, or fit the model "
        "with a pseudocount."
    )
