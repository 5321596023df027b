"""Occlusion (Zeiler and Fergus, 2014): hide each part in turn. It needs no gradient."""

import itertools
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.explain.method import Map, Method
from pellucid.explain.requests import Request
from pellucid.explain.subject import Baseline, Subject
from pellucid.explain.targets import resolve
from pellucid.progress import Progress
from pellucid.threads import budget

MAX_WINDOWS = 100_000
_USUAL_SIDE = 224
Length = Annotated[int, Meta(ge=1)]


class Occlusion(Method, frozen=True):
    """A pixel's value is the target's mean fall over the windows that hide it."""

    window: Length | None = None
    stride: Length | None = None
    baseline: Baseline = "zero"

    @property
    def passes(self) -> int:
        return (_USUAL_SIDE // self._sizes(_USUAL_SIDE)[1]) ** 2

    def maps(self, subject: Subject, requests: Sequence[Request], progress: Progress) -> list[Map]:
        size = subject.placement.input_size
        windows = self._windows(*size)
        targets = [resolve(subject, request) for request in requests]
        cover = subject.planes(subject.baseline(self.baseline))

        def measure(window: tuple[slice, slice]) -> list[float]:
            tensor = subject.tensor.copy()
            subject.planes(tensor)[:, *window] = cover[:, *window]
            outputs = subject.run(tensor, one_of_many=True)
            return [target.value(outputs[target.output]) for target in targets]

        intact = np.array(measure((slice(0), slice(0))))
        falls, counts = np.zeros((len(targets), *size)), np.zeros(size)
        for done, values in enumerate(budget().map(measure, windows)):
            falls[:, *windows[done]] += (intact - values)[:, None, None]
            counts[windows[done]] += 1
            progress((done + 1) / len(windows), f"window {done + 1} of {len(windows)}")
        means = (falls / counts).astype(np.float32)
        return [Map(*pair, signed=True) for pair in zip(targets, means, strict=True)]

    def _sizes(self, side: int) -> tuple[int, int]:
        window = self.window or max(side // 7, self.stride or 1)
        return window, self.stride or max(window // 2, 1)

    def _windows(self, height: int, width: int) -> list[tuple[slice, slice]]:
        window, stride = self._sizes(min(height, width))
        if not stride <= window <= min(height, width):
            raise InvalidInputError(
                f"The window ({window}) must be at least the stride ({stride}), or some pixels "
                f"are never hidden, and must fit the model's {width}x{height} input."
            )
        rows, columns = (
            [slice(start, start + window) for start in range(0, side - window + stride, stride)]
            for side in (height, width)
        )
        if len(rows) * len(columns) > MAX_WINDOWS:
            raise LimitExceededError(
                f"A stride of {stride} makes {len(rows) * len(columns):,} windows, and the limit "
                f"is {MAX_WINDOWS:,}. Use a longer stride."
            )
        return list(itertools.product(rows, columns))
