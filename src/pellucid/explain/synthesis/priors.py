"""What keeps a maximised picture to a few clear things on a quiet ground."""

import math

import numpy as np

from pellucid.explain.subject import Floats
from pellucid.explain.synthesis.optimizer import Loss
from pellucid.explain.synthesis.tiles import Report
from pellucid.vision.geometry import Size

_NOISE = 0.1
# Against a gradient whose root mean square is 1, so that they suit every network and layer.
_GREYING, _FLATTENING = 0.07, 0.1
_FAINT_EDGE = 0.03
_VIGNETTE_POWER = 0.6


def legible(loss: Loss, focus: Floats, random: np.random.Generator) -> Loss:
    """`loss` seen through noise, which hides faint patterns, with pulls towards flat and grey.

    `focus` is how hard `loss` pulls on each pixel, from 0 to 1.
    """
    strength = _magnitude(focus)

    def evaluate(picture: Floats, report: Report) -> tuple[float, Floats]:
        noise = random.standard_normal(picture.shape, np.float32)
        value, slope = loss(picture + _NOISE * noise, report)
        slope *= focus
        slope *= strength / (_magnitude(slope) or 1)
        slope += _GREYING * (picture - 0.5) + _FLATTENING * _variation_slope(picture)
        return value, slope

    return evaluate


def vignette(size: Size) -> Floats:
    """A focus on the middle. A head that pools would otherwise tuck things away at the edges."""
    down, across = (np.sin(np.pi * (np.arange(side) + 0.5) / side) for side in size)
    return (np.outer(down, across) ** _VIGNETTE_POWER).astype(np.float32)


def _magnitude(values: Floats) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).mean())


def _variation_slope(picture: Floats) -> Floats:
    """The gradient of total variation, which wears away clutter and leaves edges sharp."""
    slope = np.zeros_like(picture)
    for source, target in ((picture, slope), (picture.swapaxes(1, 2), slope.swapaxes(1, 2))):
        rise = np.diff(source, axis=1)
        rise /= np.sqrt(np.square(rise).mean(0) + _FAINT_EDGE**2)
        target[:, 1:] += rise
        target[:, :-1] -= rise
    return slope
