"""Looking inside a loaded model: its layers, and their features on a photo."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pellucid.cache import SizedCache
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.settings import load_settings
from pellucid.threads import budget
from pellucid.vision.card import MAX_INPUT_EDGE
from pellucid.vision.images import ImageSource, Pixels
from pellucid.vision.layers import Layer, describe_layers, find_layer
from pellucid.vision.model import Model
from pellucid.vision.session import Session
from pellucid.vision.surgery import Shape, cut

MAX_FEATURE_VALUES = 2**29
MAX_DRAWN_CHANNELS = 64
_USUAL_SIZE = (224, 224)
_TILE_EDGE = 112
_LAYER_GAP = 24
_BYTES_A_LAYER = 1024
Derived = TypeVar("Derived")


def inspect(model: Model, size: tuple[int, int] | None = None) -> list[Layer]:
    """Every layer, in order, for an input of `size` (height, width): by default the card's."""
    shape = input_shape(model, size)

    def describe() -> tuple[list[Layer], int]:
        feeds = model.feeds(np.zeros(shape, model.card.dtype))
        layers = describe_layers(model.proto(), feeds, model.card.input, model.card.layout)
        return layers, _BYTES_A_LAYER * len(layers)

    return list(derived(model, ("layers", shape), describe))


def input_shape(model: Model, size: tuple[int, int] | None = None) -> Shape:
    """The shape of the smallest batch of images of `size` that the graph takes."""
    card = model.card
    size = size or card.size or _USUAL_SIZE
    if not 1 <= min(size) <= max(size) <= MAX_INPUT_EDGE:
        raise InvalidInputError(f"Each side of the size must be from 1 to {MAX_INPUT_EDGE} pixels.")
    image = (card.channels, *size) if card.layout == "NCHW" else (*size, card.channels)
    shape = (card.batch or 1, *image)
    declared = model.network.image.shape or shape
    if any(fixed not in (None, given) for fixed, given in zip(declared, shape, strict=True)):
        raise InvalidInputError(
            f"The graph's input is fixed at {list(declared)}, so it cannot take {size[0]} x "
            f"{size[1]} pixels. Leave the size out."
        )
    return shape


def layer_features(
    model: Model, image: ImageSource, names: Sequence[str], limit: int = MAX_FEATURE_VALUES
) -> list[tuple[Layer, NDArray[Any]]]:
    """Each named layer, with its output on this image. Nothing past them is computed."""
    if not names:
        raise InvalidInputError("Name at least one layer. `pellucid inspect` lists them.")
    with budget():
        tensor, placement = model.prepare(image)
    known = inspect(model, placement.input_size)
    layers = [find_layer(known, name) for name in dict.fromkeys(names)]
    if (count := sum(math.prod(layer.shape) for layer in layers)) > limit:
        raise LimitExceededError(
            f"These layers hold {count:,} values, and the limit is {limit:,}. Ask for fewer at a "
            "time, or use a smaller input."
        )
    outputs = [layer.name for layer in layers]

    def build() -> tuple[Session, int]:
        session = Session(cut(model.proto(), outputs).SerializeToString())
        return session, session.nbytes

    session = derived(model, ("features", *outputs), build)
    batch = np.repeat(tensor, model.card.batch or 1, axis=0)
    return list(zip(layers, session.run(model.feeds(batch), outputs), strict=True))


def draw_features(features: Sequence[tuple[Layer, NDArray[Any]]]) -> Pixels:
    """Each layer's most varied channels side by side, each scaled from black to white."""
    sheets = [_channel_sheet(layer, values) for layer, values in features]
    width = max(sheet.shape[1] for sheet in sheets)
    margins = ([(0, _LAYER_GAP), (0, width - sheet.shape[1])] for sheet in sheets)
    padded = [np.pad(*pair, constant_values=255) for pair in zip(sheets, margins, strict=True)]
    return np.vstack(padded)[:-_LAYER_GAP]


def _channel_sheet(layer: Layer, values: NDArray[Any]) -> Pixels:
    if layer.grid is None:
        raise InvalidInputError(
            f"{layer.name!r} is not a map of the image, so it cannot be drawn. Choose a layer "
            "that has a receptive field, or save its values instead."
        )
    planes = np.moveaxis(values, [span.axis for span in layer.grid], [-2, -1])
    planes = np.nan_to_num(planes.reshape(-1, *planes.shape[-2:]).astype(np.float64))
    planes = planes[np.sort(np.argsort(-planes.std(axis=(1, 2)))[:MAX_DRAWN_CHANNELS])]
    planes -= planes.min(axis=(1, 2), keepdims=True)
    planes *= 255 / np.maximum(planes.max(axis=(1, 2), keepdims=True), 1e-30)
    zoom = max(round(_TILE_EDGE / max(planes.shape[1:])), 1)
    tiles = planes.round().astype(np.uint8).repeat(zoom, axis=1).repeat(zoom, axis=2)
    columns = math.ceil(math.sqrt(len(tiles)))
    tiles = np.pad(tiles, [(0, -len(tiles) % columns), (2, 2), (2, 2)], constant_values=255)
    return np.vstack([np.hstack(row) for row in tiles.reshape(-1, columns, *tiles.shape[1:])])


def derived(model: Model, what: Hashable, build: Callable[[], tuple[Derived, int]]) -> Derived:
    """Something costly that is made from a model's graph. `build` gives it and its bytes."""
    return _derived_cache().get((model.network.key, model.card.layout, what), build)[0]


@functools.cache
def _derived_cache() -> SizedCache[Hashable, tuple[Any, int]]:
    return SizedCache(load_settings().model_cache_mb * 2**20 // 2, lambda entry: entry[1])
