"""Carrying a gradient from the model's input back to the pixels of the photo."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pellucid.vision.card import Card
from pellucid.vision.geometry import Placement

_BAND_PIXELS = 1 << 18


class PixelGradient:
    """The transpose of preprocessing: scaling, channel order, crop or padding, and resizing."""

    def __init__(self, card: Card, placement: Placement) -> None:
        from scipy.sparse import csr_array

        gain, _ = card.affine()
        self._to_rgb = (card.channel_mix() * np.reshape(gain, (-1, 1))).astype(np.float32)
        rows, self._columns = (csr_array(weights.T) for weights in placement.weights())
        height, width = placement.photo_size
        step = max(_BAND_PIXELS // width, 1)
        bands = [slice(top, top + step) for top in range(0, height, step)]
        self._bands = [(band, rows[band]) for band in bands]

    def bands(self, planes: NDArray[np.float32]) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Rows of the photo and their RGB gradient, from that of the input's (C, H, W) planes.

        A band at a time, so that a large photo is never held in floating point.
        """
        _, height, width = planes.shape
        by_column = np.empty((width, height, 3), np.float32)
        for colour, mix in enumerate(self._to_rgb.T):
            by_column[..., colour] = np.einsum("chw,c->hw", planes, mix).T
        # Transposed as whole pixels, since numpy is slow over an innermost axis of three.
        pixels = (self._columns @ by_column.reshape(width, -1)).view("V12")
        wide = np.ascontiguousarray(pixels.T).view(np.float32)
        for band, rows in self._bands:
            yield band, (rows @ wide).reshape(rows.shape[0], -1, 3)
