"""Boxes and masks drawn on their photos."""

import colorsys
import functools
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pellucid.errors import InvalidInputError
from pellucid.vision.images import ImageSource, Photo, Pixels

Color = tuple[int, int, int]
_GOLDEN_TURN = 0.381966
_MAX_LEGEND_ROWS = 12
_MAX_CAPTION = 32
_BACKGROUND_NAMES = ("0", "background", "__background__", "_background_", "bg", "unlabeled")


class Labelled(Protocol):
    @property
    def index(self) -> int: ...
    @property
    def label(self) -> str: ...


class Boxed(Labelled, Protocol):
    @property
    def score(self) -> float: ...
    @property
    def box(self) -> Any: ...


class Sized(Labelled, Protocol):
    @property
    def fraction(self) -> float: ...


def class_color(index: int) -> Color:
    """A colour of its own for each class, far in hue from its neighbours'."""
    hue = (0.6 + index * _GOLDEN_TURN) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.85, (0.98, 0.85, 0.92)[index % 3])
    return round(255 * red), round(255 * green), round(255 * blue)


def short_label(label: str) -> str:
    """The first of a label's synonyms, on one line and short enough for a caption."""
    return " ".join(label.split(",")[0].split())[:_MAX_CAPTION]


def caption_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_font_file(), size)


def draw_boxes(photo: ImageSource, detections: Sequence[Boxed]) -> Pixels:
    """The photo with each box and its caption. The best is drawn last, on top."""
    image = Photo(photo).decode().copy()
    pen = _Pen(image)
    for found in reversed(detections):
        corners = (found.box.x1, found.box.y1, found.box.x2, found.box.y2)
        pen.draw.rectangle(corners, outline=class_color(found.index), width=pen.line)
    for found in reversed(detections):
        caption = f"{short_label(found.label)} {found.score:.0%}"
        pen.tag(found.box.x1, found.box.y1 - pen.row, caption, class_color(found.index))
    return np.array(image)


def draw_mask(
    photo: ImageSource, mask: NDArray[Any], areas: Sequence[Sized], opacity: float = 0.5
) -> Pixels:
    """The photo with each class tinted and outlined, and a legend. Background stays clear."""
    image = Photo(photo).decode().copy()
    if mask.shape != (image.height, image.width):
        raise InvalidInputError("The mask is of another size than this photo. Give its own photo.")
    pen = _Pen(image)
    shown = [a for a in areas if a.label.casefold() not in _BACKGROUND_NAMES]
    colors = np.zeros((int(mask.max()) + 1, 4), np.uint8)
    for area in shown:
        colors[area.index] = (*class_color(area.index), round(255 * opacity))
    tint = colors.view(np.uint32)[:, 0][mask].view(np.uint8).reshape(*mask.shape, 4)
    alpha = tint[..., 3]
    alpha[_edges(mask, pen.line) & (alpha > 0)] = 255
    layer = Image.fromarray(tint)
    image.paste(layer, mask=layer)
    for row, area in enumerate(shown[:_MAX_LEGEND_ROWS]):
        caption = f"{short_label(area.label)} {area.fraction:.1%}"
        pen.tag(0, row * pen.row, caption, class_color(area.index))
    return np.array(image)


class _Pen:
    """Lines and lettering in proportion to the photo."""

    def __init__(self, image: Image.Image) -> None:
        self.draw = ImageDraw.Draw(image)
        self._width = image.width
        edge = (image.width * image.height) ** 0.5
        self.line = max(round(edge / 300), 1)
        self._font = caption_font(max(round(edge / 44), 10))
        self.row = round(max(edge / 40, 10) * 1.4)

    def tag(self, x: float, y: float, text: str, color: Color) -> None:
        """Text on a patch of colour, moved as far as it takes to stay on the photo."""
        width = self._font.getlength(text) + self.row / 2
        x, y = max(min(x, self._width - width), 0), max(y, 0)
        self.draw.rectangle((x, y, x + width, y + self.row), color)
        is_light = 0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2] > 140
        center = (x + width / 2, y + self.row / 2)
        self.draw.text(center, text, "black" if is_light else "white", self._font, "mm")


@functools.cache
def _font_file() -> Path:
    """Matplotlib's font, found without importing it. Pillow's own has no accented letters."""
    package = importlib.metadata.distribution("matplotlib")
    return Path(str(package.locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")))


def _edges(mask: NDArray[Any], reach: int) -> NDArray[np.bool_]:
    """Pixels with another class within `reach` of them, along a row or a column."""
    edges = np.zeros(mask.shape, bool)
    for marks, classes in ((edges, mask), (edges.T, mask.T)):
        differs = classes[reach:] != classes[:-reach]
        marks[reach:] |= differs
        marks[:-reach] |= differs
    return edges
