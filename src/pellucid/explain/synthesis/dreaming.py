"""DeepDream: amplifying whatever some layers already see in a photo."""

import itertools
import math
from typing import Any

import numpy as np

from pellucid.autodiff import gradient, placeholder, stop_gradient
from pellucid.autodiff.arrays import plus
from pellucid.explain.graphs import Program, cached
from pellucid.explain.layers import FeatureMap
from pellucid.explain.options import check_options
from pellucid.explain.subject import Floats
from pellucid.explain.synthesis import tiles
from pellucid.explain.synthesis.canvas import (
    Canvas,
    fitted,
    from_photo,
    pyramid,
    resized,
    to_pixels,
)
from pellucid.explain.synthesis.optimizer import Run, adam, optimize
from pellucid.explain.synthesis.options import Dream, check_work
from pellucid.explain.synthesis.result import Synthesis
from pellucid.explain.synthesis.survey import survey
from pellucid.explain.synthesis.tiles import Report
from pellucid.explain.synthesis.trunk import Trunk, picture_shape, program
from pellucid.progress import Progress, silent, split_progress
from pellucid.vision import Model
from pellucid.vision.geometry import Size
from pellucid.vision.images import ImageSource, Photo

_DEPTH = 0.7
_DECAY = 0.9
_LONGEST_WAVE = 20
_RATE, _ENOUGH_STEPS = 0.23, 8  # Fewer steps are made longer.
_MOMENTUM = 0.3
_POOLED_WAVES = 15
_FADE = 8
_EVENED_SIDE, _EVENED_FLOOR = 21, 0.1


def dream(
    model: Model, image: ImageSource, *, progress: Progress = silent, **options: Any
) -> Synthesis:
    """Raise the sum of squared activations, an octave at a time. `options.Dream` has the options.

    The objective is that sum over the number of pixels, in the tiles of the last step.
    """
    plan = check_options(Dream, options)
    photo = Photo(image)
    size = fitted(photo.size, plan.size)
    check_work(plan.steps, max(size))
    decoded = photo.decode(size)
    trunk = Trunk(model, dream_layers(model, plan))
    octaves = pyramid(size, plan.octaves, plan.octave_scale)
    loss = DreamLoss(trunk, octaves[-1], plan.tile, np.random.default_rng(plan.seed))

    def evened_loss(picture: Floats, report: Report) -> tuple[float, Floats]:
        value, slope = loss(picture, report)
        return value, _evened(slope)

    rate = plan.learning_rate or _RATE * math.sqrt(max(_ENOUGH_STEPS / plan.steps, 1))
    stages = split_progress(progress, [height * width for height, width in octaves])
    detail = np.zeros((3, *octaves[0]), np.float32)
    for number, (octave, stage) in enumerate(zip(octaves, stages, strict=True), 1):
        # Only what was dreamt is enlarged, so the photo stays sharp.
        plain = from_photo(decoded, octave)
        canvas = Canvas(plain + resized(detail, octave), _DECAY, _LONGEST_WAVE)
        # An octave too small to fill its tiles takes fewer, longer steps.
        steps = max(round(plan.steps * min(math.prod(octave) / loss.least_pixels, 1)), 1)
        longer = rate * math.sqrt(plan.steps / steps)
        search = adam(canvas.blank(), longer, momentum=_MOMENTUM, pooled=_POOLED_WAVES)
        run = Run(canvas, evened_loss, search)
        optimize([run], steps, stage, f"octave {number} of {len(octaves)}, ")
        picture = run.picture()
        detail = picture - plain
    return Synthesis(to_pixels(resized(picture, size)), trunk.names, objective=-run.values[-1])


def dream_layers(model: Model, plan: Dream) -> list[FeatureMap]:
    return survey(model, plan.layers).choose(plan.depth, _DEPTH)


class DreamLoss:
    """Minus the sum of squared activations, over the number of pixels, for pictures up to `size`.

    One graph, for one size of tile, serves every octave, and a call costs as much as
    `least_pixels` would or more. With `random`, each call shifts the picture round by another
    amount, so that neither the tiles' seams nor the network's strides show, and takes only as many
    pairs of tiles as the picture has room for.
    """

    def __init__(
        self, trunk: Trunk, size: Size, tile: int, random: np.random.Generator | None = None
    ) -> None:
        self._tile, self._random = (min(size[0], tile), min(size[1], tile)), random
        self._calls = itertools.count()
        tiled = self._tile != size
        self.least_pixels = math.prod(self._tile) * (2 if tiled else 1)
        # The gradient is steepest against a tile's edge, where it would draw a line.
        self._fade = tiles.fade(self._tile, _FADE if random else 1)

        def build() -> Program:
            image = placeholder("image", picture_shape(self._tile))
            # With one factor held still, the gradient is half the square's and costs nothing.
            squares = (layer * stop_gradient(layer) for layer in trunk.features(image))
            total = plus(*(each.sum([2, 3], keepdims=True).sum() for each in squares))
            return program({"total": total, "half": gradient(total, [image])[0]}, tiled)

        self._program = cached((trunk.key, "dream", self._tile, tiled), build)

    def __call__(self, picture: Floats, report: Report) -> tuple[float, Floats]:
        _, height, width = picture.shape
        shift = self._next_shift(height, width)
        shifted = tiles.filled(np.roll(picture, shift, (1, 2)), self._tile, "wrap")
        windows = tiles.windows(shifted.shape[1:], self._tile)
        if self._random:
            pairs = max(round(height * width / math.prod(self._tile) / 2), 1)
            chosen = self._random.permutation(len(windows))[: 2 * pairs]
            windows = [windows[index] for index in chosen]
        results = tiles.each(
            lambda window: self._program({"image": shifted[window][None]}), windows, report
        )
        total, half = 0.0, np.zeros_like(shifted)
        for window, result in zip(windows, results, strict=True):
            total += float(result["total"])
            half[window] += result["half"][0] * self._fade
        pixels = len(windows) * math.prod(self._tile)
        slope = _folded(half, height, width) * (-2 / pixels)
        return -total / pixels, np.roll(slope, (-shift[0], -shift[1]), (1, 2))

    def _next_shift(self, height: int, width: int) -> tuple[int, int]:
        """Random, but for its last bits, which cycle so that a few steps meet every alignment."""
        if not self._random:
            return 0, 0
        call, (down, across) = next(self._calls), self._random.integers((height, width)) // 4 * 4
        return down + call % 4, across + call * 3 // 2 % 4


def _folded(slope: Floats, height: int, width: int) -> Floats:
    """A picture's gradient, from that of its repeats. Cutting them off would leave a seam."""
    if slope.shape[1:] == (height, width):
        return slope
    whole = np.pad(slope, [(0, 0), (0, -slope.shape[1] % height), (0, -slope.shape[2] % width)])
    return np.asarray(whole.reshape(3, -1, height, whole.shape[2] // width, width).sum((1, 3)))


def _evened(slope: Floats) -> Floats:
    """About as steep everywhere. Otherwise a few spots burn out while the rest hardly moves."""
    from scipy import ndimage

    energy = ndimage.uniform_filter(np.square(slope / (np.ptp(slope) or 1)).sum(0), _EVENED_SIDE)
    evened: Floats = slope / np.sqrt(energy + _EVENED_FLOOR * (energy.mean() or 1))
    return evened
