"""Looking inside a loaded model: its layers, and their features on a photo."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pellucid.cache import SizedCache
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.settings import load_settings
from pellucid.threads import budget
from pellucid.vision.card import MAX_INPUT_EDGE, USUAL_SIZE
from pellucid.vision.images import ImageSource
from pellucid.vision.layers import Layer, describe_layers, find_layer
from pellucid.vision.model import Model
from pellucid.vision.session import Session
from pellucid.vision.surgery import Shape, cut

MAX_FEATURE_VALUES = 2**29
_BYTES_A_LAYER = 1024
Derived = TypeVar("Derived")


def inspect(model: Model, size: tuple[int, int] | None = None) -> list[Layer]:
    """Every layer, in order, for an input of `size` (height, width): by default the card's."""
    model.network.require_rewritable()
    shape = input_shape(model, size)

    def describe() -> tuple[list[Layer], int]:
        feeds = model.feeds(np.zeros(shape, model.card.dtype))
        layers = describe_layers(model.proto(), feeds, model.card.input, model.card.layout)
        return layers, _BYTES_A_LAYER * len(layers)

    return list(derived(model, ("layers", shape), describe))


def input_shape(model: Model, size: tuple[int, int] | None = None) -> Shape:
    """The shape of the smallest batch of images of `size` that the graph takes."""
    card = model.card
    size = size or card.size or USUAL_SIZE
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
    return list(zip(layers, session.run(model.feeds(tensor), outputs), strict=True))


def liveliest_channels(planes: NDArray[np.float32], count: int) -> list[int]:
    """Those that vary most across a map of channels x height x width, in order."""
    return sorted(np.argsort(-planes.std(axis=(1, 2)), kind="stable")[:count].tolist())


def channel_tile(planes: NDArray[np.float32], channel: int) -> tuple[Image.Image, str]:
    """One channel from black to white, and a caption that gives its range."""
    low, high = float(planes[channel].min()), float(planes[channel].max())
    levels = (planes[channel] - low) * (255 / max(high - low, 1e-30))
    caption = f"channel {channel}\n{low:.3g} to {high:.3g}"
    return Image.fromarray(levels.round().astype(np.uint8)), caption


def derived(model: Model, what: Hashable, build: Callable[[], tuple[Derived, int]]) -> Derived:
    """Something costly that is made from a model's graph. `build` gives it and its bytes."""
    return _derived_cache().get((model.network.key, model.card.layout, what), build)[0]


@functools.cache
def _derived_cache() -> SizedCache[Hashable, tuple[Any, int]]:
    return SizedCache(load_settings().model_cache_mb * 2**20 // 2, lambda entry: entry[1])
