"""DeepDream: amplifying whatever some layers already see in a photo."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pellucid.autodiff import gradient, placeholder, stop_gradient
from pellucid.explain.layers import Size
from pellucid.explain.options import check_options
from pellucid.explain.synthesis import tiles
from pellucid.explain.synthesis.canvas import (
    Canvas,
    Floats,
    fitted,
    from_photo,
    pyramid,
    resized,
    to_pixels,
)
from pellucid.explain.synthesis.optimizer import adam, optimize, shares
from pellucid.explain.synthesis.options import Dream
from pellucid.explain.synthesis.result import Synthesis
from pellucid.explain.synthesis.survey import survey
from pellucid.explain.synthesis.trunk import Trunk, picture_shape, program
from pellucid.progress import Progress, silent
from pellucid.vision import Model
from pellucid.vision.images import ImageSource, Photo

_DEPTH = 0.7
_DECAY = 1.0
_LONGEST_WAVE = 32


def dream(
    model: Model, image: ImageSource, *, progress: Progress = silent, **options: Any
) -> Synthesis:
    """Raise the sum of squared activations, an octave at a time. `options.Dream` has the options.

    The objective is that sum over the number of pixels.
    """
    plan = check_options(Dream, options)
    photo = Photo(image)
    size = fitted(photo.size, plan.size)
    decoded = photo.decode(size)
    trunk = Trunk(model, survey(model, plan.layers).choose(plan.depth, _DEPTH))
    random = np.random.default_rng(plan.seed)
    octaves = pyramid(size, plan.octaves, plan.octave_scale)
    stages = shares(progress, [height * width for height, width in octaves])
    detail = np.zeros((3, *octaves[0]), np.float32)
    for number, (octave, stage) in enumerate(zip(octaves, stages, strict=True), 1):
        # Only what was dreamt is enlarged, so the photo stays sharp.
        plain = from_photo(decoded, octave)
        canvas = Canvas(plain + resized(detail, octave), _DECAY, _LONGEST_WAVE)
        picture, value = optimize(
            canvas,
            DreamLoss(trunk, octave, plan.tile, random),
            adam(canvas.blank(), plan.learning_rate),
            plan.steps,
            stage,
            f"octave {number} of {len(octaves)}, ",
        )
        detail = picture - plain
    return Synthesis(to_pixels(resized(picture, size)), trunk.names, objective=-value)


class DreamLoss:
    """Minus the sum of squared activations, over the number of pixels.

    With `random`, each call shifts the picture round by another amount. That moves the tiles'
    seams, and the grid of the network's strides, so that neither shows.
    """

    def __init__(
        self, trunk: Trunk, size: Size, tile: int, random: np.random.Generator | None = None
    ) -> None:
        shape = tiles.tile_size(size, tile)
        self._windows, self._random = tiles.windows(size, shape), random
        image = placeholder("image", picture_shape(shape))
        layers = trunk.features(image)
        # With one factor held still, the gradient is half the square's, and takes no arithmetic.
        sums = [(layer * stop_gradient(layer)).sum([2, 3], keepdims=True).sum() for layer in layers]
        total = sum(sums[1:], sums[0])
        outputs = {"total": total, "half": gradient(total, [image])[0]}
        self._program = program(outputs, len(self._windows) > 1)
        self._pixels = len(self._windows) * shape[0] * shape[1]

    def __call__(self, picture: Floats, report: Callable[[], None]) -> tuple[float, Floats]:
        shift = self._random.integers(picture.shape[1:]) if self._random else np.zeros(2, int)
        shifted = np.roll(picture, shift, (1, 2))
        results = tiles.each(
            lambda window: self._program({"image": shifted[window][None]}), self._windows, report
        )
        total, half = 0.0, np.zeros_like(picture)
        for window, result in zip(self._windows, results, strict=True):
            total += float(result["total"])
            half[window] += result["half"][0]
        half *= -2 / self._pixels
        return -total / self._pixels, np.roll(half, -shift, (1, 2))
