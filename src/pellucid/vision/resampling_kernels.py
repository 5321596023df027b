"""The two passes of a resize. Importing this compiles them, or loads them from numba's cache."""

from typing import Any

import numba
import numpy as np

from pellucid.vision.resampling import FRACTION_BITS

LANES = 64
_HALF = 1 << (FRACTION_BITS - 1)
_TAPS = (numba.intp[::1], numba.int32[:, ::1])


@numba.njit(inline="always")
def _blend(lines: Any, start: int, weights: Any, sums: Any, out: Any) -> None:
    """A weighted sum of whole lines of bytes, which the compiler turns into vector code."""
    sums[:] = _HALF
    for tap in range(len(weights)):
        line, weight = lines[start + tap], weights[tap]
        for i in range(len(sums)):
            sums[i] += weight * np.int32(line[i])
    for i in range(len(sums)):
        out[i] = min(max(np.int32(sums[i] >> FRACTION_BITS), np.int32(0)), np.int32(255))


@numba.njit(
    (numba.types.Array(numba.uint32, 2, "C", readonly=True), *_TAPS, numba.uint32[:, ::1]),
    nogil=True,
    cache=True,
)
def resize_across(pixels: Any, starts: Any, weights: Any, out: Any) -> None:
    """Resize rows of RGBX pixels, several at a time and turned so that each column is a line."""
    columns = np.zeros((pixels.shape[1], LANES), np.uint32)
    resized = np.empty((len(starts), LANES), np.uint32)
    lines, results = columns.view(np.uint8), resized.view(np.uint8)
    sums = np.empty(4 * LANES, np.int32)
    for top in range(0, len(pixels), LANES):
        block = pixels[top : top + LANES]
        for x in range(pixels.shape[1]):
            for y in range(len(block)):
                columns[x, y] = block[y, x]
        for x in range(len(starts)):
            _blend(lines, starts[x], weights[x], sums, results[x])
        for y in range(len(block)):
            row = out[top + y]
            for x in range(len(starts)):
                row[x] = resized[x, y]


@numba.njit((numba.uint8[:, ::1], *_TAPS), nogil=True, cache=True)
def resize_down(lines: Any, starts: Any, weights: Any) -> Any:
    """Resize the columns of rows of RGBX bytes, into RGB."""
    out = np.empty((len(starts), lines.shape[1] // 4, 3), np.uint8)
    sums, result = np.empty(lines.shape[1], np.int32), np.empty(lines.shape[1], np.uint8)
    for y in range(len(starts)):
        _blend(lines, starts[y], weights[y], sums, result)
        row = out[y].reshape(-1)
        for x in range(out.shape[1]):
            for channel in range(3):
                row[3 * x + channel] = result[4 * x + channel]
    return out
