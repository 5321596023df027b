"""Drawing a map on its photo."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pellucid.vision.geometry import Placement

# Position, red, green, blue, opacity. Opacity grows with the value, so that what did not matter
# leaves the photo readable.
_HEAT = (
    (0.0, 20, 11, 52, 90),
    (0.25, 95, 24, 130, 130),
    (0.5, 205, 55, 90, 160),
    (0.75, 250, 140, 20, 180),
    (1.0, 255, 245, 120, 195),
)
_FOR_AND_AGAINST = (
    (0.0, 130, 235, 255, 195),
    (0.25, 30, 110, 245, 165),
    (0.5, 20, 11, 52, 80),
    (0.75, 235, 75, 45, 165),
    (1.0, 255, 235, 110, 195),
)
_UNSEEN = (0, 0, 0, 190)
_UNSEEN_INDEX = 255
_PHOTO_SATURATION = 0.35
_SPECKLE_BLUR = 1 / 150  # Of the input's side.
_SPECKLE_FLOOR, _SPECKLE_PEAK = 25, 99.5  # Percentiles.


def enlarge(grid: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    """A coarse map at a height and width, by bilinear interpolation."""
    if grid.shape == size:
        return grid.copy()
    return np.array(Image.fromarray(grid).resize(size[::-1], Image.Resampling.BILINEAR))


def draw_overlay(
    photo: NDArray[np.uint8],
    placement: Placement,
    values: NDArray[np.float32],
    *,
    signed: bool = False,
    speckled: bool = False,
    box: tuple[float, float, float, float] | None = None,
    max_side: int | None = None,
) -> Image.Image:
    """The upright photo under a map of the model's input, dark where the model did not look.

    A `speckled` map, one value a pixel, is softened and scaled without its few extreme pixels.
    """
    picture = Image.fromarray(photo)
    if max_side:
        picture.thumbnail((max_side, max_side))
    size = (picture.height, picture.width)
    # Bicubic for the eye: a bilinear map shows its grid as crosses.
    smooth = Image.fromarray(values).resize(placement.input_size[::-1], Image.Resampling.BICUBIC)
    values = np.asarray(smooth).clip(values.min(), None)
    on_photo = placement.map_to_photo(_levels(values, placement, signed, speckled), size)
    np.fmin(on_photo, _UNSEEN_INDEX, out=on_photo)  # Only NaN changes, which is what was unseen.
    heat = Image.fromarray(on_photo.astype(np.uint8))
    heat.putpalette(_palette(_FOR_AND_AGAINST if signed else _HEAT), "RGBA")
    heat = heat.convert("RGBA")

    # The photo's own colours would be mistaken for the map's.
    picture = Image.blend(picture.convert("L").convert("RGB"), picture, _PHOTO_SATURATION)
    picture.paste(heat, mask=heat)
    if box is not None:
        corners = np.sort(np.reshape(box, (2, 2)), axis=0) * size[1] / placement.photo_size[1]
        corners = corners.clip(0, (size[1] - 1, size[0] - 1))
        line = math.ceil(max(size) / 300)
        ImageDraw.Draw(picture).rectangle(corners.ravel().tolist(), outline="white", width=line)
    return picture


def _levels(
    values: NDArray[np.float32], placement: Placement, signed: bool, speckled: bool
) -> NDArray[np.float32]:
    """The map as positions in the palette."""
    if speckled:
        from scipy.ndimage import gaussian_filter

        values = gaussian_filter(values, max(values.shape) * _SPECKLE_BLUR)
    left, top, right, bottom = placement.content
    shown = values[top:bottom, left:right]
    floor = 0 if signed else float(np.percentile(shown, _SPECKLE_FLOOR if speckled else 0))
    sizes = np.abs(shown - floor)
    peak = float(np.percentile(sizes, _SPECKLE_PEAK if speckled else 100) or sizes.max())
    if peak <= 1e-4 * abs(floor):  # A level map: stretching it would show only rounding.
        floor, peak = 0, float(np.abs(shown).max()) or 1
    scaled = (values - floor) / peak
    shares = ((scaled + 1) / 2 if signed else scaled).clip(0, 1)
    return shares.astype(np.float32) * (_UNSEEN_INDEX - 1)


def _palette(anchors: tuple[tuple[float, ...], ...]) -> bytes:
    positions, *channels = np.transpose(anchors)
    steps = np.linspace(0, 1, _UNSEEN_INDEX)
    colours = np.stack([np.interp(steps, positions, channel) for channel in channels], axis=1)
    return np.vstack([colours, _UNSEEN]).astype(np.uint8).tobytes()
