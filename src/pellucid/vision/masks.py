"""A mask of classes, with its areas, its file and its picture."""

import functools
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pellucid.vision.drawing import class_color, draw_mask
from pellucid.vision.images import ImageSource, Pixels

Mask = NDArray[np.unsignedinteger[Any]]


@dataclass(frozen=True, slots=True)
class Area:
    index: int
    label: str
    pixels: int
    fraction: float


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`mask` holds a class index for each pixel of the upright photo."""

    mask: Mask
    labels: Mapping[int, str]

    @functools.cached_property
    def areas(self) -> list[Area]:
        """The classes that are present, largest first."""
        counts = {index: int(np.count_nonzero(self.mask == index)) for index in self.labels}
        return [
            Area(index, self.labels[index], pixels, pixels / self.mask.size)
            for index, pixels in sorted(counts.items(), key=lambda item: -item[1])
            if pixels
        ]

    def png(self) -> bytes:
        """A PNG whose pixel values are the class indices, with a palette to make them visible."""
        image = Image.fromarray(self.mask)
        if image.mode == "L":
            image.putpalette(_palette())
        encoded = io.BytesIO()
        image.save(encoded, "PNG", compress_level=2)
        return encoded.getvalue()

    def overlay(self, photo: ImageSource, opacity: float = 0.5) -> Pixels:
        """The photo with its classes tinted, outlined and listed."""
        return draw_mask(photo, self.mask, self.areas, opacity)


@functools.cache
def _palette() -> bytes:
    return bytes(3) + bytes(level for index in range(1, 256) for level in class_color(index))
