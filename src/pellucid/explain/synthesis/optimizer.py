"""The one image optimiser. A method gives it a loss, and a canvas to lower that on."""

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.explain.subject import Floats
from pellucid.explain.synthesis.canvas import Canvas, preview_of
from pellucid.explain.synthesis.tiles import Report, each
from pellucid.progress import Progress

Loss: TypeAlias = Callable[[Floats, Report], tuple[float, Floats]]
"""A picture's loss and gradient."""

Search: TypeAlias = Generator[tuple[Floats, Floats], tuple[float, Floats], None]
"""Yields the parameters to try and those to end on, and is sent the first's loss and gradient."""

_SQUARE_DECAY = 0.999
_SETTLING_SHARE = 0.3
_HISTORY = 12
_HISTORY_BYTES = 1 << 27
_FIRST_STEP = 0.025
_SUFFICIENT_DECREASE = 1e-4


class Run:
    """One picture on its way down a loss. `values` are the losses met so far."""

    def __init__(self, canvas: Canvas, loss: Loss, search: Search) -> None:
        self._canvas, self._loss, self._search = canvas, loss, search
        self._try(*next(search))
        self.values: list[float] = []

    def step(self, report: Report) -> None:
        value, gradient = self._loss(self.trial, report)
        if not math.isfinite(value + gradient.sum()):
            raise InvalidInputError(
                "The model's activations overflow on this picture. Check its --preset or card, "
                "or choose an earlier layer."
            )
        self.values.append(value)
        self._try(*self._search.send((value, self._pull_back(gradient))))

    def picture(self) -> Floats:
        """What to end on, if this was the last step."""
        return self._canvas.paint(self._best)[0]

    def _try(self, trial: Floats, best: Floats) -> None:
        (self.trial, self._pull_back), self._best = self._canvas.paint(trial), best


def optimize(runs: Sequence[Run], steps: int, progress: Progress, stage: str = "") -> None:
    """Step the runs side by side. Each step is one evaluation of each loss."""
    for step in range(steps):
        note = f"{stage}step {step + 1} of {steps}"
        report = functools.partial(progress, step / steps, note, preview_of(runs[0].trial))
        report()
        list(each(functools.partial(Run.step, report=report), runs, report))


def adam(
    parameters: Floats, rate: float, steps: float = math.inf, momentum: float = 0.9, pooled: int = 1
) -> Search:
    """Given `steps`, it slows over the last of them, so that the picture settles.

    A few steps say little of a parameter's scale, so `pooled` x `pooled` waves can share one.
    """
    from scipy import ndimage

    mean, square = np.zeros_like(parameters), np.zeros_like(parameters)
    for step in itertools.count(1):
        _, gradient = yield parameters, parameters
        # At unit length, steps keep their size while the activations grow by orders of magnitude.
        gradient /= max(math.sqrt(_dot(gradient, gradient)), 1e-30)
        mean += (1 - momentum) * (gradient - mean)
        energy = ndimage.uniform_filter(gradient * gradient, (1, pooled, 2 * pooled - 1))
        square += (1 - _SQUARE_DECAY) * (np.abs(energy) - square)
        unbiased = math.sqrt(1 - _SQUARE_DECAY**step) / (1 - momentum**step)
        settling = min((1 - (step - 1) / steps) / _SETTLING_SHARE, 1)
        parameters -= (rate * unbiased * settling) * mean / (np.sqrt(square) + 1e-12)


def lbfgs(parameters: Floats) -> Search:
    """With a backtracking line search. scipy's works in float64, and takes longer than a step."""
    depth = max(min(_HISTORY, _HISTORY_BYTES // (2 * parameters.nbytes)), 3)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=depth)
    value, gradient = yield parameters, parameters
    while True:
        move = _direction(gradient, history)
        # Such a move nearly always gains, so a run that ends here takes it untried.
        modest = bool(history) and _dot(move, move) <= 4 * _dot(history[-1][0], history[-1][0])
        while True:
            trial = parameters + move
            new_value, new_gradient = yield trial, trial if modest else parameters
            if new_value <= value + _SUFFICIENT_DECREASE * _dot(gradient, move):
                break
            move, modest = move * 0.3, False
        change = new_gradient - gradient
        if (curvature := _dot(move, change)) > 0:
            history.append((move, change, curvature))
        parameters, value, gradient = trial, new_value, new_gradient


def _direction(gradient: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    """Nocedal's two-loop recursion."""
    if not history:
        spread = math.sqrt(_dot(gradient, gradient) / gradient.size)
        return gradient * np.float32(-_FIRST_STEP / max(spread, 1e-30))
    direction, amounts = -gradient, []
    for move, change, curvature in reversed(history):
        amounts.append(_dot(move, direction) / curvature)
        direction -= amounts[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / _dot(change, change)
    for (move, change, curvature), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - _dot(change, direction) / curvature) * move
    return direction


def _dot(one: Floats, other: Floats) -> float:
    # A row at a time keeps the sum accurate, and off BLAS, whose threads would change its rounding.
    return float(np.einsum("...i,...i", one, other).sum(dtype=np.float64))
