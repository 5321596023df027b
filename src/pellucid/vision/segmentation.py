"""Class scores for each pixel into a mask at the photo's size."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.progress import Progress
from pellucid.threads import budget
from pellucid.vision.card import MAX_INPUT_EDGE, Card
from pellucid.vision.classification import finite
from pellucid.vision.geometry import Placement
from pellucid.vision.images import ImageSource, Photo
from pellucid.vision.masks import Mask, Segmentation
from pellucid.vision.resampling import Region

if TYPE_CHECKING:
    from pellucid.vision.model import Model

DEFAULT_OVERLAP = 0.25
MAX_TILES = 20_000
MIN_TILE = 16
MAX_CLASSES = 65_536
_BLOCK = 192


def segment_whole(model: "Model", image: ImageSource) -> Segmentation:
    model = uncropped(model)
    card = model.card
    with budget():
        tensor, placement = model.prepare(image)
        classes, scores = _contenders(card, model.run(tensor)[card.output])
        return Segmentation(_mask_on_photo(classes, scores, placement), _names(card, classes))


def segment_tiles(
    model: "Model", image: ImageSource, tile: int, overlap: float, progress: Progress
) -> Segmentation:
    """Blend tiles' scores, a row of tiles at a time, so that memory follows the photo's width."""
    check_tiling(tile, overlap)
    model = uncropped(model)
    card = model.card
    with budget():
        photo = Photo(image).decode()
    shape = card.size or (1, 1)  # Tiles have the input's proportions; `tile` is the longer edge.
    height = min(max(round(tile * shape[0] / max(shape)), 1), photo.height)
    width = min(max(round(tile * shape[1] / max(shape)), 1), photo.width)
    tops, lefts = _starts(photo.height, height, overlap), _starts(photo.width, width, overlap)
    if len(tops) * len(lefts) > MAX_TILES:
        raise LimitExceededError(
            f"That makes {len(tops) * len(lefts):,} tiles, and the limit is {MAX_TILES:,}. "
            "Use larger tiles or less overlap."
        )
    placement = model.place(height, width)
    # A tile knows least at its edges, so it counts least there.
    window = np.outer(_taper(height), _taper(width))

    def weighted_scores(corner: tuple[int, int]) -> dict[int, NDArray[np.float32]]:
        x, y = corner
        pixels = placement.resample(photo.crop((x, y, x + width, y + height)))
        output = model.run(model.normalize(pixels[None]))[card.output]
        classes, scores = _votes(card, output)
        box = placement.content_in(scores.shape[1:])
        planes = (_enlarged(Image.fromarray(plane), window.shape, box) * window for plane in scores)
        return dict(zip(classes, planes, strict=True))

    mask = np.zeros((photo.height, photo.width), np.uint16)
    band: dict[int, NDArray[np.float32]] = {}
    for row, (top, next_top) in enumerate(zip(tops, [*tops[1:], photo.height], strict=True)):
        tiles = budget().map(weighted_scores, [(left, top) for left in lefts])
        for column, (left, scores) in enumerate(zip(lefts, tiles, strict=True)):
            for index, plane in scores.items():
                if index not in band:
                    band[index] = np.zeros((height, photo.width), np.float32)
                band[index][:, left : left + width] += plane
            progress((row * len(lefts) + column + 1) / (len(tops) * len(lefts)), "tiles")
        done = next_top - top
        mask[top:next_top] = _best_class(sorted(band), (band[c][:done] for c in sorted(band)))
        for plane in band.values():
            plane[: height - done], plane[height - done :] = plane[done:], 0
    return Segmentation(mask.astype(_mask_type(max(band))), _names(card, list(band)))


def check_tiling(tile: int, overlap: float) -> None:
    if not MIN_TILE <= tile <= MAX_INPUT_EDGE or not 0 <= overlap <= 0.75:
        raise InvalidInputError(
            f"tile must be from {MIN_TILE} to {MAX_INPUT_EDGE}, and overlap from 0 to 0.75."
        )


def uncropped(model: "Model") -> "Model":
    """A mask must cover the whole photo, so a card that would crop it stretches it instead."""
    crops = model.card.resize == "crop" or model.card.crop_fraction < 1
    return model.with_card({"resize": "stretch"} if crops else {})


def class_planes(card: Card, output: NDArray[Any]) -> NDArray[Any]:
    """Classes x height x width."""
    if output.ndim == 3:
        return output
    return output[0] if card.output_layout == "NCHW" else np.moveaxis(output[0], -1, 0)


def with_rest(card: Card, planes: NDArray[np.float32], are_logits: bool) -> NDArray[np.float32]:
    """Where each class is scored on its own, one more plane, which wins where none is likely."""
    if not card.two_sided and card.activation != "sigmoid":
        return planes
    even_odds = np.full_like(planes[:1], 0 if are_logits else 0.5)
    return np.concatenate([even_odds, planes] if card.two_sided else [planes, even_odds])


def _contenders(card: Card, output: NDArray[Any]) -> tuple[list[int], NDArray[np.float32]]:
    """The classes that win some pixel of the output, and their scores."""
    planes = class_planes(card, output)
    if card.classes == 0:
        classes = np.unique(planes).astype(int)
        if classes[0] < 0 or classes[-1] >= (len(card.labels) or MAX_CLASSES):
            raise InvalidInputError(
                f"The model's mask holds classes {classes[0]} to {classes[-1]}, which the labels "
                "do not cover. Give one label for each class, in order."
            )
        return classes.tolist(), (planes == classes[:, None, None]).astype(np.float32)
    are_logits = card.activation == "sigmoid" and card.final_op == "none"
    planes = with_rest(card, finite(planes), are_logits)
    if card.two_sided:
        return [0, 1], planes
    classes = np.flatnonzero(np.bincount(planes.argmax(axis=0).ravel()))
    return classes.tolist(), planes[classes]


def _votes(card: Card, output: NDArray[Any]) -> tuple[list[int], NDArray[np.float32]]:
    """Probabilities among the contenders, which unlike logits can be added across tiles."""
    classes, scores = _contenders(card, output)
    if card.activation == "none" or card.final_op in ("softmax", "sigmoid"):
        return classes, scores - min(scores.min(), 0)
    exponentials = np.exp(scores - scores.max(axis=0))
    return classes, exponentials / exponentials.sum(axis=0)


def _mask_on_photo(classes: list[int], scores: NDArray[np.float32], placement: Placement) -> Mask:
    """Scores are enlarged, and not the mask, so that edges come out smooth.

    That is done a block at a time, for the classes that win nearby: most blocks have just one.
    """
    winners = scores.argmax(axis=0)
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in scores]
    x1, y1, x2, y2 = placement.content_in(winners.shape)
    mask = np.empty(placement.photo_size, _mask_type(classes[-1]))
    columns = list(_blocks(mask.shape[1], x1, x2))
    for rows, top, bottom in _blocks(mask.shape[0], y1, y2):
        for span, left, right in columns:
            near = winners[
                max(int(top) - 1, 0) : int(bottom) + 2, max(int(left) - 1, 0) : int(right) + 2
            ]
            rivals = np.flatnonzero(np.bincount(near.ravel())).tolist()
            block = mask[rows, span]
            if len(rivals) == 1:
                block[:] = classes[rivals[0]]
                continue
            box = (left, top, right, bottom)
            enlarged = (_enlarged(planes[rival], block.shape, box) for rival in rivals)
            block[:] = _best_class([classes[rival] for rival in rivals], enlarged)
    return mask


def _blocks(length: int, start: float, stop: float) -> Iterator[tuple[slice, float, float]]:
    """Stretches of the photo's pixels, and where each begins and ends in the output."""
    edges = [*range(0, length, _BLOCK), length]
    places = np.interp(edges, (0, length), (start, stop)).tolist()
    for i in range(len(edges) - 1):
        yield slice(edges[i], edges[i + 1]), places[i], places[i + 1]


def _enlarged(plane: Image.Image, size: tuple[int, ...], box: Region) -> NDArray[np.float32]:
    return np.asarray(plane.resize((size[1], size[0]), Image.Resampling.BILINEAR, box))


def _best_class(classes: list[int], planes: Iterator[NDArray[np.float32]]) -> Mask:
    """For each pixel, the class whose plane is highest. Holds two planes at a time."""
    best = np.array(next(planes))
    mask = np.full(best.shape, classes[0], _mask_type(classes[-1]))
    for index, plane in zip(classes[1:], planes, strict=True):
        np.putmask(mask, plane > best, index)
        np.maximum(best, plane, out=best)
    return mask


def _mask_type(last_class: int) -> type[np.uint8] | type[np.uint16]:
    return np.uint8 if last_class < 256 else np.uint16


def _names(card: Card, classes: list[int]) -> dict[int, str]:
    none = card.classes if card.classes > 1 else None
    return {index: "background" if index == none else card.label(index) for index in classes}


def _starts(length: int, tile: int, overlap: float) -> list[int]:
    """Evenly spread, from edge to edge, and overlapping by at least `overlap`."""
    step = max(int(tile * (1 - overlap)), 1)
    return (
        np.linspace(0, length - tile, -(-(length - tile) // step) + 1).round().astype(int).tolist()
    )


def _taper(length: int) -> NDArray[np.float32]:
    rising = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(rising, rising[::-1])
