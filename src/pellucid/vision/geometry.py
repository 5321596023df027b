"""Where a photo lies in a model's input: cropped, stretched, letterboxed or fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from pellucid.vision.card import Card
from pellucid.vision.images import Pixels
from pellucid.vision.resampling import resize, resize_weights

Size = tuple[int, int]


@dataclass(frozen=True)
class Placement:
    """The photo is resized to `resized_size`, and its corner is laid at `offset` in the input.

    Sizes are (height, width) and points are (x, y). Coordinates are continuous: the first pixel
    spans 0 to 1. A negative offset crops, and a positive one pads.
    """

    photo_size: Size
    input_size: Size
    resized_size: Size
    offset: tuple[int, int] = (0, 0)
    filter: str = "bilinear"
    pad_value: int = 0

    @property
    def scale(self) -> tuple[float, float]:
        """Input pixels to a photo pixel, along x and y."""
        return self.resized_size[1] / self.photo_size[1], self.resized_size[0] / self.photo_size[0]

    @property
    def content(self) -> tuple[int, int, int, int]:
        """The part of the input that is photo and not padding: x1, y1, x2, y2."""
        (x, y), (height, width) = self.offset, self.resized_size
        right, bottom = min(x + width, self.input_size[1]), min(y + height, self.input_size[0])
        return max(x, 0), max(y, 0), right, bottom

    @property
    def seen(self) -> tuple[float, float, float, float]:
        """The part of the photo that the model sees: x1, y1, x2, y2."""
        return self._seen_in(self.photo_size)

    def to_input(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(points, np.float64) * self.scale + self.offset

    def to_photo(self, points: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(points, np.float64) - self.offset) / self.scale

    def resample(self, photo: Pixels | Image.Image) -> Pixels:
        """The model's view of the photo, which may have been decoded at a reduced scale."""
        image = photo if isinstance(photo, Image.Image) else Image.fromarray(photo)
        x1, y1, x2, y2 = self.content
        box = self._seen_in((image.height, image.width))
        resized = resize(image, (y2 - y1, x2 - x1), box, self.filter)
        if resized.shape[:2] == self.input_size:
            return resized
        padded = np.full((*self.input_size, 3), self.pad_value, np.uint8)
        padded[y1:y2, x1:x2] = resized
        return padded

    def weights(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Matrices for which `rows @ channel @ columns.T` is `resample` before rounding.

        Their rows are zero in the padding.
        """
        x1, y1, x2, y2 = self.content
        left, top, right, bottom = self.seen
        rows = np.zeros((self.input_size[0], self.photo_size[0]), np.float32)
        columns = np.zeros((self.input_size[1], self.photo_size[1]), np.float32)
        rows[y1:y2] = resize_weights(self.photo_size[0], top, bottom, y2 - y1, self.filter)
        columns[x1:x2] = resize_weights(self.photo_size[1], left, right, x2 - x1, self.filter)
        return rows, columns

    def map_to_photo(self, values: NDArray[Any], size: Size | None = None) -> NDArray[np.float32]:
        """A map of the input, of any resolution, laid on the photo (or on a copy of it of `size`).

        It is NaN where the model never looked.
        """
        size = size or self.photo_size
        x1, y1, x2, y2 = self.covered(size)
        laid = np.full(size, np.nan, np.float32)
        image = Image.fromarray(np.ascontiguousarray(values, np.float32))
        box = self.content_in(values.shape)
        enlarged = image.resize((x2 - x1, y2 - y1), Image.Resampling.BILINEAR, box)
        laid[y1:y2, x1:x2] = np.asarray(enlarged)
        return laid

    def covered(self, size: Size) -> tuple[int, int, int, int]:
        """`seen` in whole pixels, at least one, of a copy of the photo of `size`."""
        x1, y1, x2, y2 = map(round, self._seen_in(size))
        x1, y1 = min(x1, size[1] - 1), min(y1, size[0] - 1)
        return x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)

    def content_in(self, size: tuple[int, ...]) -> tuple[float, float, float, float]:
        """`content` in the pixels of a map of the input that has this size."""
        x1, y1, x2, y2 = self.content
        height, width = self.input_size
        return (
            x1 * size[1] / width,
            y1 * size[0] / height,
            x2 * size[1] / width,
            y2 * size[0] / height,
        )

    def _seen_in(self, size: Size) -> tuple[float, float, float, float]:
        x1, y1, x2, y2 = self.content
        (x, y), (height, width) = self.offset, self.resized_size
        left, right = (x1 - x) * size[1] / width, (x2 - x) * size[1] / width
        return left, (y1 - y) * size[0] / height, right, (y2 - y) * size[0] / height


def place(card: Card, photo_size: Size) -> Placement:
    """Lay a photo into the input as the card says, rounding as the model's own library does."""
    if card.size is None:
        size = _fitted(card, photo_size)
        return Placement(photo_size, size, size, filter=card.filter)
    resized = (
        int(card.size[0] / card.crop_fraction + 1e-9),
        int(card.size[1] / card.crop_fraction + 1e-9),
    )
    if card.resize == "crop":
        resized = _covering(photo_size, resized)
    if card.resize == "letterbox":
        scale = min(card.size[0] / photo_size[0], card.size[1] / photo_size[1])
        resized = (max(round(photo_size[0] * scale), 1), max(round(photo_size[1] * scale), 1))
        share = 0.5 if card.pad_position == "center" else 0
        y, x = (
            int((outer - inner) * share) for outer, inner in zip(card.size, resized, strict=True)
        )
    else:
        y, x = (round((inner - outer) / 2) for outer, inner in zip(resized, card.size, strict=True))
    return Placement(photo_size, card.size, resized, (x, y), card.filter, card.pad_value)


def _covering(photo_size: Size, least: Size) -> Size:
    height, width = photo_size
    if least[0] * width >= least[1] * height:
        return least[0], least[0] * width // height
    return least[1] * height // width, least[1]


def _fitted(card: Card, photo_size: Size) -> Size:
    short, long = sorted(photo_size)
    edge = min(card.shortest_edge or short, card.longest_edge * short / long)
    sizes = (
        round(edge) if side == short else int(edge * long / short + 1e-9) for side in photo_size
    )
    height, width = (
        max(round(side / card.edge_multiple), 1) * card.edge_multiple for side in sizes
    )
    return height, width
