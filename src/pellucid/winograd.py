"""3x3 convolutions as Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.

onnxruntime's direct convolution already runs at the processor's peak, so less arithmetic is the
one way to be faster. Each 6x6 tile of the input, and each kernel, is taken to 36 points at which
convolving is multiplying; 36 matrix products mix the channels; and the results are taken back to
a 4x4 tile of the output. It is all standard operators, with channels last.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_OUT, _IN = 4, 6
_POINTS = (0, 1, -1, 0.5, -2)  # And infinity. Small, so that rounding errors stay small.
_MIN_CHANNELS = 48  # With fewer, the transforms cost more than they save.
# With fewer tiles, reading the fourfold weights is the cost. With more, so is working memory.
_TILES = range(16, 4097)
_FEW_TILES = 32

Value = TypeVar("Value")


def gains(shape: Sequence[int], kernel_shape: Sequence[int]) -> bool:
    """Whether it pays, for a convolution with one group, and strides and pads of 1."""
    return (
        tuple(kernel_shape[2:]) == (3, 3)
        and min(kernel_shape[:2]) >= _MIN_CHANNELS
        and _tiles(shape[2]) * _tiles(shape[3]) in _TILES
    )


def convolve(
    add: Callable[..., Value],
    x: Value,
    shape: Sequence[int],
    kernels: NDArray[np.float32],
    bias: Value | None,
) -> Value:
    """`add(operator, *inputs, **attributes)` makes a node, and arrays among them are constants."""
    _, channels, height, width = shape
    tiles, filters = _tiles(height) * _tiles(width), len(kernels)

    def reshaped(tensor: Value, *sizes: int) -> Value:
        return add("Reshape", tensor, np.array([0, *sizes]))

    def transformed(tensor: Value, matrix: NDArray[np.floating]) -> Value:
        """Apply `matrix` down, then across, the 6x6 points that lead the tensor."""
        left = matrix.astype(np.float32)
        down = add("MatMul", left, reshaped(tensor, _IN, -1))
        return add("MatMul", left, reshaped(down, len(matrix), _IN, -1))

    pixels = reshaped(add("Transpose", x, perm=[0, 2, 3, 1]), -1, channels)
    with_zero = add("Pad", pixels, np.array([0, 0, 0, 0, 1, 0]))
    patches = add("Gather", with_zero, _patch_order(height, width), axis=1)
    points = transformed(patches, np.linalg.inv(_evaluation(_IN)).T)
    points = reshaped(points, _IN * _IN, tiles, channels)

    evaluate = np.kron(_evaluation(3), _evaluation(3)).astype(np.float32)
    if tiles < _FEW_TILES:  # The right factor is repacked on every run, so make it the small one.
        mixers = (evaluate @ kernels.reshape(-1, 9).T).reshape(-1, filters, channels)
        mixed = add("MatMul", mixers, add("Transpose", points, perm=[0, 1, 3, 2]))
        result = reshaped(transformed(mixed, _evaluation(_OUT).T), -1, filters, tiles)
        result = add("Transpose", result, perm=[0, 1, 3, 2])
    else:
        mixers = (evaluate @ kernels.swapaxes(0, 1).reshape(-1, 9).T).reshape(-1, channels, filters)
        result = transformed(add("MatMul", points, mixers), _evaluation(_OUT).T)

    result = add("Gather", reshaped(result, -1, filters), _pixel_order(height, width), axis=1)
    if bias is not None:  # A whole row at a time is faster to broadcast.
        result = add("Add", result, add("Expand", bias, np.array([width, filters])))
    return add("Transpose", result, perm=[0, 3, 1, 2])


def _evaluation(terms: int) -> NDArray[np.float64]:
    """The matrix that takes a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _tiles(side: int) -> int:
    return -(-side // _OUT)


def _patch_order(height: int, width: int) -> NDArray[np.int64]:
    """The pixel at each [row in tile, column in tile, tile]. Padding is the one past the last."""
    rows, columns = (
        np.arange(_IN)[:, None] + _OUT * np.arange(_tiles(side)) - 1 for side in (height, width)
    )
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(inside, rows * width + columns, height * width).ravel()


def _pixel_order(height: int, width: int) -> NDArray[np.int64]:
    """Where each pixel of the output lies among [row in tile, column in tile, tile]."""
    rows, columns = np.arange(height)[:, None], np.arange(width)
    tile = rows // _OUT * _tiles(width) + columns // _OUT
    return (rows % _OUT * _OUT + columns % _OUT) * _tiles(height) * _tiles(width) + tile
