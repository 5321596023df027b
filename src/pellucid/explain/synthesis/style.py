"""Style transfer: one picture's content, with the textures of another."""

import functools
import math
from typing import Any

import numpy as np
from PIL import Image

from pellucid.explain.layers import FeatureMap
from pellucid.explain.options import check_options
from pellucid.explain.subject import Floats
from pellucid.explain.synthesis.canvas import (
    Canvas,
    fitted,
    from_photo,
    pyramid,
    resized,
    to_pixels,
)
from pellucid.explain.synthesis.optimizer import Run, adam, lbfgs, optimize
from pellucid.explain.synthesis.options import MIN_SIDE, Stylize, check_work
from pellucid.explain.synthesis.result import Synthesis
from pellucid.explain.synthesis.style_loss import StyleLoss
from pellucid.explain.synthesis.survey import survey
from pellucid.explain.synthesis.trunk import Trunk
from pellucid.progress import Progress, silent, split_progress
from pellucid.vision import Model
from pellucid.vision.geometry import Size
from pellucid.vision.images import ImageSource, Photo

_COARSEST_SIDE = 128
_MOST_EXTRA_STEPS = 4
_STYLE_STRIDE, _CONTENT_STRIDE = 16, 8
_DECAY, _ADAM_RATE = 0.75, 0.15
_LBFGS_DECAY, _VIVID = 0.6, 0.45  # It converges sooner where all directions are more alike.
_LONGEST_WAVE = 64
_NOISE = 0.1
_COLOUR_FLOOR = 1e-3  # A variance. Without it, a grey photo's noise would be made into colour.


def stylize(
    model: Model,
    image: ImageSource,
    style: ImageSource,
    *,
    progress: Progress = silent,
    **options: Any,
) -> Synthesis:
    """Repaint `image`, from coarse to fine. `options.Stylize` has the options.

    The result's layers are the content's, then the style's. Its objective is the lowest loss met,
    which the last step usually betters.
    """
    plan = check_options(Stylize, options)
    photo = Photo(image)
    size = fitted(photo.size, plan.size)
    check_work(plan.steps, max(size))
    content, painting = photo.decode(size), Photo(style).decode()
    trunk = Trunk(model, style_layers(model, plan))
    count = plan.scales or 1 + max(round(math.log2(max(size) / _COARSEST_SIDE)), 0)
    scales = pyramid(size, count, 2)
    # Coarse steps are cheap, and do most of the work.
    steps = [plan.steps * min(2**n, _MOST_EXTRA_STEPS) for n in reversed(range(len(scales)))]
    stages = split_progress(
        progress, [n * math.prod(s) for n, s in zip(steps, scales, strict=True)]
    )
    picture = recoloured(from_photo(content, scales[0]), style_at(painting, scales[0], 1))
    if plan.start == "noise":
        noise = np.random.default_rng(plan.seed).normal(0, _NOISE, scales[0])
        picture = picture.mean((1, 2), keepdims=True) + noise.astype(np.float32)
    for number, (scale, stage) in enumerate(zip(scales, stages, strict=True)):
        name = f"scale {number + 1} of {len(scales)}, "
        loss = StyleLoss(trunk, plan, scale)
        plain = from_photo(content, scale)
        loss.aim(
            plain,
            style_at(painting, scale, plan.style_scale),
            functools.partial(stage, 0, f"{name}reading the style"),
        )
        picture = resized(picture, scale)
        if number and plan.start == "content":  # The detail that the last scale could not hold.
            picture += plain - resized(from_photo(content, scales[number - 1]), scale)
        if plan.optimizer == "lbfgs":
            canvas = Canvas(picture, _LBFGS_DECAY, _LONGEST_WAVE, _VIVID)
            run = Run(canvas, loss, lbfgs(canvas.blank()))
        else:
            canvas = Canvas(picture, _DECAY, _LONGEST_WAVE)
            rate = plan.learning_rate or _ADAM_RATE
            run = Run(canvas, loss, adam(canvas.blank(), rate, steps[number]))
        optimize([run], steps[number], stage, name)
        picture, lowest = run.picture(), min(run.values)
        del loss, run  # Before the next graph is built.
    return Synthesis(to_pixels(resized(picture, size)), trunk.names, objective=lowest)


def style_layers(model: Model, plan: Stylize) -> list[FeatureMap]:
    """The content's layer, then the style's. On VGG the defaults are those of Gatys et al."""
    found = survey(model, [plan.content_layer, *plan.style_layers])
    if not (content := found.named.get(plan.content_layer)):
        deepest = found.stages(_CONTENT_STRIDE)[-1]
        content = deepest[min(1, len(deepest) - 1)]
    styles = [found.named[name] for name in plan.style_layers if name]
    return [content, *(styles or (stage[0] for stage in found.stages(_STYLE_STRIDE)))]


def style_at(painting: Image.Image, size: Size, scale: float) -> Floats:
    """The style's picture, `scale` times as large as just covers `size`."""
    zoom = scale * max(size[0] / painting.height, size[1] / painting.width)
    # A strip would come out enormous, so what lies past twice the size is cut off.
    width, height = (min(n, 2 * max(size) / zoom) for n in painting.size)
    left, top = (painting.width - width) / 2, (painting.height - height) / 2
    box = round(left), round(top), math.ceil(left + width), math.ceil(top + height)
    shape = max(round(height * zoom), MIN_SIDE), max(round(width * zoom), MIN_SIDE)
    return from_photo(painting.crop(box), shape)


def recoloured(picture: Floats, style: Floats) -> Floats:
    """`picture` with the mean and covariance of the style's colours, which saves many steps."""

    def spread(colours: Floats, power: float) -> Any:
        values, vectors = np.linalg.eigh(np.cov(colours) + _COLOUR_FLOOR * np.eye(3))
        return vectors * values**power @ vectors.T

    ours, theirs = picture.reshape(3, -1), style.reshape(3, -1)
    centred = ours - ours.mean(1, keepdims=True)
    moved = spread(theirs, 0.5) @ spread(ours, -0.5) @ centred + theirs.mean(1, keepdims=True)
    return np.asarray(moved, np.float32).reshape(picture.shape)
