"""Many pictures on one page, each with a caption."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

from pellucid.errors import InvalidInputError
from pellucid.vision.drawing import caption_font

TILE_SIDE = 256
_GAP = 8
_LINE_HEIGHT = 17
_PAPER, _INK = "#14171c", "#e4e7eb"


def contact_sheet(
    tiles: Sequence[tuple[Image.Image, str]], side: int = TILE_SIDE, columns: int | None = None
) -> Image.Image:
    """Pictures fitted to `side` pixels, in rows. A caption may have several lines."""
    if not tiles:
        raise InvalidInputError("There is nothing to draw. Give at least one picture.")
    columns = columns or min(len(tiles), math.ceil(math.sqrt(1.5 * len(tiles))))
    pictures = [_fitted(picture, side) for picture, _ in tiles]
    lines = max(len(caption.splitlines()) for _, caption in tiles)
    starts = range(0, len(tiles), columns)
    heights = [max(each.height for each in pictures[at : at + columns]) for at in starts]
    below = lines * _LINE_HEIGHT + _GAP + 3
    size = (columns * (side + _GAP) + _GAP, sum(heights) + len(heights) * below + _GAP)
    sheet = Image.new("RGB", size, _PAPER)
    draw, font = ImageDraw.Draw(sheet), caption_font(13)
    for position, (picture, (_, caption)) in enumerate(zip(pictures, tiles, strict=True)):
        row, column = divmod(position, columns)
        left, bottom = _GAP + column * (side + _GAP), _GAP + sum(heights[: row + 1]) + row * below
        sheet.paste(picture, (left + (side - picture.width) // 2, bottom - picture.height))
        for number, line in enumerate(caption.splitlines()):
            line = line[:side]
            while len(line) > 3 and draw.textlength(line, font) > side:
                line = line[:-4] + "..."
            at = (left + side / 2, bottom + 3 + number * _LINE_HEIGHT)
            draw.text(at, line, _INK, font, anchor="ma")
    return sheet


def _fitted(picture: Image.Image, side: int) -> Image.Image:
    # A tiny picture, such as a digit or a filter, is clearer with its pixels left square.
    tiny = max(picture.size) * 4 <= side
    resample = Image.Resampling.NEAREST if tiny else Image.Resampling.LANCZOS
    scale = side / max(picture.size)
    return picture.resize([max(1, round(edge * scale)) for edge in picture.size], resample)
