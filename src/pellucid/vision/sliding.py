"""Scanning a large image with a classifier, in one pass at each of several scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError, UnsupportedError
from pellucid.progress import Progress, silent
from pellucid.threads import budget
from pellucid.vision.convolutional import fully_convolutional, refusal
from pellucid.vision.detection import MAX_CANDIDATES, Box, check_selection
from pellucid.vision.geometry import Size
from pellucid.vision.images import ImageSource, Photo
from pellucid.vision.inspection import derived, input_shape, inspect
from pellucid.vision.model import Model
from pellucid.vision.session import Session
from pellucid.vision.suppression import suppress

MAX_SCALES = 16
MAX_SCAN_PIXELS = 16_000_000
MAX_SCAN_SCORES = 200_000_000
_DEFAULT_PIXELS = 1_000_000
_SCALE_STEP = 1.5


@dataclass(frozen=True, slots=True)
class Window:
    """A window that the classifier recognised."""

    index: int
    label: str
    score: float
    box: Box


@dataclass(frozen=True)
class ScaleMap:
    """`probabilities[row, column, class]` is for the window whose corner lies `row * stride[0]`
    down and `column * stride[1]` across. Sizes are (height, width), in pixels of the photo."""

    scale: float
    window: tuple[float, float]
    stride: tuple[float, float]
    probabilities: NDArray[np.float32]

    def boxes(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.float64]:
        x, y = columns * self.stride[1], rows * self.stride[0]
        return np.stack([x, y, x + self.window[1], y + self.window[0]], axis=-1)


@dataclass(frozen=True)
class Scan:
    """`exact` says that each score equals what the classifier gives that window alone."""

    photo_size: Size
    maps: list[ScaleMap]
    windows: list[Window]
    exact: bool

    def peaks(self) -> NDArray[np.float32]:
        """Each class's highest probability in any window."""
        return np.max([each.probabilities.max(axis=(0, 1)) for each in self.maps], axis=0)

    def best_classes(self, count: int) -> list[int]:
        return np.argsort(-self.peaks(), kind="stable")[:count].tolist()

    def class_map(self, index: int, size: Size | None = None) -> NDArray[np.float32]:
        """At each pixel, the class's mean probability in the windows that hold it, with each
        scale counting by its number of windows. It is of the photo's size, or of `size`."""
        size = size or self.photo_size
        counts = [each.probabilities[..., index].size for each in self.maps]
        mean = np.zeros(size, np.float32)
        for each, count in zip(self.maps, counts, strict=True):
            down, across = (self._shares(each, axis, size[axis]) for axis in (0, 1))
            mean += down @ (each.probabilities[..., index] * count / sum(counts)) @ across.T
        return mean

    def _shares(self, scanned: ScaleMap, axis: int, length: int) -> NDArray[np.float32]:
        """Pixels x windows, along one axis. A window counts for most at its middle."""
        half = max(scanned.window[axis], scanned.stride[axis]) / 2
        middles = np.arange(scanned.probabilities.shape[axis]) * scanned.stride[axis] + half
        pixels = (np.arange(length) + 0.5) * self.photo_size[axis] / length
        shares = np.maximum(1 - np.abs(pixels[:, None] - middles) / half, 1e-9)
        return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class _Scanner:
    session: Session
    window: Size
    stride: Size
    exact: bool


def scan(
    model: Model,
    image: ImageSource,
    scales: Sequence[float] = (),
    *,
    classes: Sequence[int | str] = (),
    threshold: float = 0.5,
    iou: float = 0.1,
    limit: int = 100,
    progress: Progress = silent,
) -> Scan:
    """Classify every window of a photo, after resizing the photo by each of `scales`.

    By default the scales rise by halves from one window across the photo to a megapixel or the
    photo's own size. Windows whose best class (of `classes`, if given) reaches `threshold` become
    boxes, less those that overlap a better one of their class by more than `iou`.
    """
    model.require_task("classify")
    check_selection(threshold, iou, limit)
    if len(scales) > MAX_SCALES:
        raise LimitExceededError(f"The limit is {MAX_SCALES} scales. Give fewer.")
    wanted = [model.card.class_index(name) for name in classes]
    photo = Photo(image)
    key = ("scanner", model.card.size, model.card.output)
    scanner = derived(model, key, lambda: _build_scanner(model))
    scales = list(scales) or _default_scales(photo.size, scanner.window)
    sizes = [_size_at(scale, photo.size, scanner, model.card.classes) for scale in scales]

    maps: list[ScaleMap] = []
    with budget():
        largest = (max(size[0] for size in sizes), max(size[1] for size in sizes))
        decoded = photo.decode(largest if model.card.reduced_jpeg else None)
    for scale, size in zip(scales, sizes, strict=True):
        progress(len(maps) / len(sizes), f"Scale {scale:.3g}")
        with budget():
            probabilities = _one_pass(model, scanner, decoded, size)
        down, across = photo.size[0] / size[0], photo.size[1] / size[1]
        window = (scanner.window[0] * down, scanner.window[1] * across)
        stride = (scanner.stride[0] * down, scanner.stride[1] * across)
        maps.append(ScaleMap(scale, window, stride, probabilities))
    windows = _best_windows(model, maps, wanted, threshold, iou, limit)
    return Scan(photo.size, maps, windows, scanner.exact)


def _build_scanner(model: Model) -> tuple[_Scanner, int]:
    card = model.card
    if (card.batch or 1) > 1:
        raise UnsupportedError(
            f"This model is fixed at a batch of {card.batch}. To scan, export it for one image."
        )
    if len(model.network.inputs) > 1:
        raise refusal("it takes more than an image")
    shape = input_shape(model)
    made = fully_convolutional(
        model.proto(), inspect(model), card.input, card.layout, shape, card.output
    )
    # The rewrite is trusted only once it reproduces the classifier, and slides.
    noise = np.random.default_rng(0).integers(0, 256, (1, *made.window, 3), np.uint8)
    larger = np.pad(noise, [(0, 0), (0, made.stride[0]), (0, 2 * made.stride[1]), (0, 0)])
    expected = model.run(model.normalize(noise))[card.output].astype(np.float32).ravel()
    try:
        session = Session(made.model.SerializeToString())
        one, six = (session.run({card.input: model.normalize(x)})[0] for x in (noise, larger))
    except PellucidError:
        raise refusal("its layers are tied to one size of image") from None
    tolerance = 0.05 * np.abs(expected).max() + 1e-6  # Room for float16 and int8 rounding.
    if six.shape != (2, 3, expected.size) or not np.allclose(one.ravel(), expected, 0, tolerance):
        raise refusal("its head mixes positions in a way that does not slide")
    return _Scanner(session, made.window, made.stride, made.exact), session.nbytes


def _default_scales(photo: Size, window: Size) -> list[float]:
    least = max(window[0] / photo[0], window[1] / photo[1])
    most = max(min(1.1, math.sqrt(_DEFAULT_PIXELS / math.prod(photo))), least * _SCALE_STEP)
    most = max(min(most, math.sqrt(MAX_SCAN_PIXELS / math.prod(photo))), least)
    ladder = (least * _SCALE_STEP**step for step in range(MAX_SCALES))
    return [scale for scale in ladder if scale <= most * (1 + 1e-9)]


def _size_at(scale: float, photo: Size, scanner: _Scanner, classes: int) -> Size:
    """The nearest size that is a window and a whole number of strides, so that no edge is lost."""
    if not 0 < scale < math.inf:
        raise InvalidInputError(f"A scale must be a number above 0, not {scale}.")
    if scale > math.sqrt(MAX_SCAN_PIXELS / math.prod(photo)):
        raise LimitExceededError(
            f"At scale {scale:.3g} the photo is over the limit of {MAX_SCAN_PIXELS // 10**6} "
            "megapixels a pass. Use a smaller scale, or cut the photo up."
        )
    window, stride = scanner.window, scanner.stride
    steps = [round((photo[axis] * scale - window[axis]) / stride[axis]) for axis in (0, 1)]
    if min(steps) < 0:
        least = max(window[0] / photo[0], window[1] / photo[1])
        raise InvalidInputError(
            f"At scale {scale:.3g} the photo is smaller than the model's window of {window[0]} x "
            f"{window[1]} pixels. Use scales of {math.ceil(least * 100) / 100} or more."
        )
    if (steps[0] + 1) * (steps[1] + 1) * classes > MAX_SCAN_SCORES:
        raise LimitExceededError(
            f"Scale {scale:.3g} gives over {MAX_SCAN_SCORES:,} scores. Use a smaller scale."
        )
    return window[0] + steps[0] * stride[0], window[1] + steps[1] * stride[1]


def _one_pass(
    model: Model, scanner: _Scanner, photo: Image.Image, size: Size
) -> NDArray[np.float32]:
    pixels = np.asarray(photo.resize(size[::-1], Image.Resampling[model.card.filter.upper()]))
    [scores] = scanner.session.run({model.card.input: model.normalize(pixels[None])})
    return model.probabilities(scores).reshape(*scores.shape[:2], -1)


def _best_windows(
    model: Model, maps: list[ScaleMap], wanted: list[int], threshold: float, iou: float, limit: int
) -> list[Window]:
    found = []
    for each in maps:
        eligible = each.probabilities[..., wanted] if wanted else each.probabilities
        best = eligible.max(axis=-1)
        rows, columns = np.nonzero(best >= threshold)
        chosen = eligible[rows, columns].argmax(axis=-1)
        indices = np.take(wanted, chosen) if wanted else chosen
        found.append((each.boxes(rows, columns), best[rows, columns], indices))
    boxes, scores, indices = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    kept = order[suppress(boxes[order], scores[order], indices[order], iou, limit)]
    return [
        Window(index, model.card.label(index), score, Box(*box))
        for index, score, box in zip(
            *(part[kept].tolist() for part in (indices, scores, boxes)), strict=True
        )
    ]
