"""Covering a picture with windows of one size, so that one graph serves and memory is bounded."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TypeVar

import numpy as np

from pellucid.explain.subject import Floats
from pellucid.threads import budget
from pellucid.vision.geometry import Size

Item = TypeVar("Item")
Result = TypeVar("Result")
Window = tuple[slice, slice, slice]
Report = Callable[[], None]
"""Called now and then by long work. It raises to stop it."""


def tile_size(size: Size, most: int, overlap: int = 0) -> Size:
    """The smallest windows that cover a picture in as few as windows of `most` pixels would."""

    def along(side: int) -> int:
        return math.ceil((side - overlap) / _count(side, most, overlap)) + overlap

    return along(size[0]), along(size[1])


def windows(size: Sequence[int], tile: Size, overlap: int = 0) -> list[Window]:
    """Indices into a [3, height, width] picture, evenly spaced from edge to edge."""

    def along(side: int, length: int) -> list[slice]:
        starts = np.linspace(0, side - length, _count(side, length, overlap)).round()
        return [slice(int(start), int(start) + length) for start in starts]

    return [(slice(None), *spans) for spans in itertools.product(*map(along, size, tile))]  # type: ignore[misc]


def shares(size: Sequence[int], covering: Sequence[Window], overlap: int) -> list[Floats]:
    """How much of each of its pixels each window answers for. They fade where windows meet."""
    _, rows, columns = covering[0]
    # Cubed, so that cells next to a window's edge, which see its padding, count for nothing.
    weight = fade((rows.stop, columns.stop), max(overlap, 1)).astype(np.float64) ** 3
    total = np.zeros(size)
    for window in covering:
        total[window[1:]] += weight
    return [(weight / total[window[1:]]).astype(np.float32) for window in covering]


def fade(tile: Size, width: int) -> Floats:
    """Weights that rise from a tile's edges to 1 over `width` pixels."""
    rises = (np.minimum(np.arange(n) + 1, n - np.arange(n)).clip(max=width) / width for n in tile)
    return np.outer(*rises).astype(np.float32)


def filled(picture: Floats, tile: Size, mode: Literal["wrap", "symmetric"]) -> Floats:
    """The picture, continued down and across if it is smaller than a tile."""
    rows, columns = np.maximum(np.subtract(tile, picture.shape[1:]), 0)
    return np.pad(picture, [(0, 0), (0, rows), (0, columns)], mode) if rows or columns else picture


def each(work: Callable[[Item], Result], items: Iterable[Item], report: Report) -> Iterator[Result]:
    """`work` on every item side by side, with a chance to be cancelled after each."""
    if len(items := list(items)) == 1:
        yield work(items[0])
        return
    for result in budget().map(work, items):
        report()
        yield result


def _count(side: int, length: int, overlap: int) -> int:
    return 1 + math.ceil(max(side - length, 0) / max(length - overlap, length // 2))
