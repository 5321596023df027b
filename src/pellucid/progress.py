"""How long-running work reports on itself, and learns that it should stop."""

import itertools
from collections.abc import Callable, Sequence
from typing import Protocol


class Progress(Protocol):
    """Call this once a step. It is cheap, and raises `CancelledError` to stop the work."""

    def __call__(
        self, fraction: float, note: str = "", preview: Callable[[], bytes] | None = None
    ) -> None:
        """`preview` encodes a picture of the work so far; it is called when one is wanted."""


def silent(fraction: float, note: str = "", preview: Callable[[], bytes] | None = None) -> None:
    """The progress of work that nobody is watching."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """The progress of a stage that fills the span from `start` to `stop` of the whole."""

    def report(fraction: float, note: str = "", preview: Callable[[], bytes] | None = None) -> None:
        progress(float(start + fraction * (stop - start)), note, preview)

    return report


def split_progress(progress: Progress, costs: Sequence[float]) -> list[Progress]:
    """The progress of each of several stages, by what they cost."""
    total = sum(costs) or 1
    ends = (spent / total for spent in itertools.accumulate(costs, initial=0.0))
    return [part_of(progress, start, stop) for start, stop in itertools.pairwise(ends)]
