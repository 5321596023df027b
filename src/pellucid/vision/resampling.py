"""Pillow's resize: as a matrix, and on compiled kernels that give the same bytes sooner."""

import functools
import importlib
import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pellucid.vision.images import Pixels

Region = tuple[float, float, float, float]
FRACTION_BITS = 22  # Pillow's fixed point.
_SUPPORTS = {"box": 0.5, "bilinear": 1, "bicubic": 2, "lanczos": 3}
_KERNELS = "pellucid.vision.resampling_kernels"
# Loading the kernels takes as long as Pillow does over this many pixels, so a process that has
# only a few photos never loads them.
_PIXELS_WORTH_LOADING_FOR = 100_000_000
_STRIP_PIXELS = 1 << 18
_MAX_KERNEL_EDGE = 1 << 15
_MAX_KERNEL_ASPECT = 16
_pixels_resized = 0


class Taps(NamedTuple):
    """Output `i` is `weights[i]` times the inputs from `starts[i]` on."""

    starts: NDArray[np.intp]
    weights: NDArray[np.float64]


def load_kernels() -> None:
    """Use the compiled kernels from now on. A service calls this before it is ready."""
    importlib.import_module(_KERNELS)


def resize(image: Image.Image, size: tuple[int, int], box: Region, filter_name: str) -> Pixels:
    """The part `box` of an RGB image, at `size` (height, width)."""
    global _pixels_resized
    _pixels_resized += image.width * image.height
    pillow_filter = Image.Resampling[filter_name.upper()]
    is_sliver = max(image.size) > min(_MAX_KERNEL_EDGE, _MAX_KERNEL_ASPECT * min(image.size))
    if is_sliver or filter_name == "nearest" or image.size == size[::-1]:
        return np.asarray(image.resize(size[::-1], pillow_filter, box))
    if _KERNELS in sys.modules or _pixels_resized > _PIXELS_WORTH_LOADING_FOR:
        return _resize_compiled(image, size, box, filter_name)
    # Across, then down. Left to itself Pillow may swap the two, which rounds differently.
    narrowed = image.resize(
        (size[1], image.height), pillow_filter, (box[0], 0, box[2], image.height)
    )
    return np.asarray(narrowed.resize(size[::-1], pillow_filter, (0, box[1], size[1], box[3])))


def resize_weights(
    length: int, start: float, stop: float, count: int, filter_name: str
) -> NDArray[np.float32]:
    """The matrix, count x length, that resamples the span from `start` to `stop`."""
    starts, weights = _taps(length, start, stop, count, filter_name)
    matrix = np.zeros((count, length), np.float32)
    np.put_along_axis(matrix, starts[:, None] + np.arange(weights.shape[1]), weights, axis=1)
    return matrix


def _taps(length: int, start: float, stop: float, count: int, filter_name: str) -> Taps:
    step = float(np.float32(stop) - np.float32(start)) / count  # Pillow's box is float32.
    centers = float(np.float32(start)) + (np.arange(count) + 0.5) * step
    if filter_name == "nearest":
        return Taps(centers.astype(np.intp), np.ones((count, 1)))
    widening = max(step, 1)  # Shrinking widens the filter, so that every pixel counts.
    support = _SUPPORTS[filter_name] * widening
    width = min(math.ceil(2 * support), length)
    firsts, ends = ((centers + side + 0.5).astype(np.intp) for side in (-support, support))
    starts = firsts.clip(0, length - width)
    inputs = starts[:, None] + np.arange(width)
    weights = _filter(filter_name, (inputs - centers[:, None] + 0.5) * (1 / widening))
    weights *= (inputs >= firsts[:, None]) & (inputs < ends[:, None])
    return Taps(starts, weights / weights.sum(axis=1, keepdims=True))


def _filter(name: str, offsets: NDArray[np.float64]) -> NDArray[np.float64]:
    x = np.abs(offsets)
    if name == "box":
        return ((offsets > -0.5) & (offsets <= 0.5)).astype(np.float64)
    if name == "bilinear":
        return np.maximum(1 - x, 0)
    if name == "bicubic":
        near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        return np.where(x < 1, near, far * (x < 2))
    return np.sinc(x) * np.sinc(x / 3) * (x < 3)


@functools.lru_cache(maxsize=64)
def _fixed_taps(
    length: int, start: float, stop: float, count: int, filter_name: str
) -> tuple[NDArray[np.intp], NDArray[np.int32], int, int]:
    """Taps in fixed point, counted from the first input they use; that input, and the end."""
    starts, weights = _taps(length, start, stop, count, filter_name)
    fixed = (weights * (1 << FRACTION_BITS) + np.copysign(0.5, weights)).astype(np.int32)
    return starts - starts[0], fixed, int(starts[0]), int(starts[-1]) + weights.shape[1]


def _resize_compiled(image: Image.Image, size: tuple[int, int], box: Region, name: str) -> Pixels:
    from pellucid.vision.resampling_kernels import LANES, resize_across, resize_down

    x_starts, x_weights, left, right = _fixed_taps(image.width, box[0], box[2], size[1], name)
    y_starts, y_weights, top, bottom = _fixed_taps(image.height, box[1], box[3], size[0], name)
    narrowed = np.empty((bottom - top, size[1]), np.uint32)
    # In strips that stay in the cache, since Pillow gives its pixels out only by copying them.
    rows = max(_STRIP_PIXELS // (right - left) // LANES, 1) * LANES
    for y in range(top, bottom, rows):
        strip = image.crop((left, y, right, min(y + rows, bottom))).tobytes("raw", "RGBX")
        pixels = np.frombuffer(strip, np.uint32).reshape(-1, right - left)
        resize_across(pixels, x_starts, x_weights, narrowed[y - top :])
    return resize_down(narrowed.view(np.uint8), y_starts, y_weights)
