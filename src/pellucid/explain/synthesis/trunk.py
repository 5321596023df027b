"""A network as far as some of its layers, on RGB pictures of any size."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from pellucid.autodiff import Graph, Tensor, canonical, constant, op, substitute
from pellucid.autodiff.arrays import expand_like, pad
from pellucid.autodiff.tuning import tuned
from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.explain.graphs import Program, cached
from pellucid.explain.layers import FeatureMap
from pellucid.vision import Model
from pellucid.vision.geometry import Size
from pellucid.vision.inspection import input_shape
from pellucid.vision.surgery import cut

_MULTIPLE = 64


@dataclass(frozen=True)
class _Piece:
    proto: onnx.ModelProto
    nbytes: int


class Trunk:
    """The file less everything past `layers`, and so less the head that fixes its input size."""

    def __init__(self, model: Model, layers: Sequence[FeatureMap]) -> None:
        self._model, self._layers = model, layers
        self.names = [layer.name for layer in layers]

        card = model.card
        scaling = card.pixel_range, card.mean, card.std, card.channel_order, card.layout
        self.key = model.network.key, scaling, *self.names

        def build() -> _Piece:
            proto = cut(model.proto(), self.names)
            return _Piece(proto, proto.ByteSize())

        self._proto = cached((model.network.key, "trunk", *self.names), build).proto

    def features(self, image: Tensor) -> list[Tensor]:
        """Each layer, as [1, channels, height, width], of a [1, 3, height, width] picture."""
        size = image.shape[2:]
        for layer in self._layers:
            if layer.height * layer.width == 1:
                raise InvalidInputError(f"{layer.name!r} is no map of the image. Name another.")
        try:
            graph = self._read(size)
        except InvalidInputError:  # Skips that join halved and doubled maps need sizes that divide.
            extra = [-side % _MULTIPLE for side in size]
            image = pad(image - 0.5, [0, 0], extra) + 0.5
            try:
                graph = self._read(image.shape[2:])
            except InvalidInputError as error:
                raise self._fixed(size, str(error)) from None
        found = on_picture(self._model, graph, graph.outputs, image)
        by_name = dict(zip(dict.fromkeys(self.names), found, strict=True))
        return [self._planar(by_name[layer.name], layer, size) for layer in self._layers]

    def _read(self, size: Sequence[int]) -> Graph:
        card = self._model.card
        shape = (1, card.channels, *size) if card.layout == "NCHW" else (1, *size, card.channels)
        feeds = self._model.feeds(np.zeros(shape, np.uint8))
        return canonical(self._proto, {name: (1, *feed.shape[1:]) for name, feed in feeds.items()})

    def _planar(self, tensor: Tensor, layer: FeatureMap, size: Sequence[int]) -> Tensor:
        if tensor.ndim != 4:
            raise self._fixed(size, f"{layer.name!r} is a list of tokens.")
        return tensor if layer.channel_axis == 1 else tensor.transpose(0, 3, 1, 2)

    def _fixed(self, size: Sequence[int], cause: str) -> UnsupportedError:
        return UnsupportedError(
            f"Up to {self.names[-1]!r}, this model is not a convolutional trunk that can take "
            f"{size[1]} x {size[0]} pixels. Position embeddings and fixed reshapes tie it to its "
            f"input of {list(input_shape(self._model))}. Name an earlier layer, or use a "
            f"convolutional network. The cause: {cause}"
        )


def on_picture(
    model: Model, graph: Graph, tensors: Sequence[Tensor], image: Tensor
) -> list[Tensor]:
    """`tensors` of the graph, computed from RGB values between 0 and 1."""
    card = model.card
    gain, bias = card.affine()
    mixed = image if card.channels == 3 else op("Conv", image, card.channel_mix()[..., None, None])
    if card.channels == 3 and card.channel_order == "bgr":
        mixed = op("Gather", image, [2, 1, 0], axis=1)
    scaled = mixed * (255 * gain[:, None, None]) + bias[:, None, None]
    laid_out = scaled if card.layout == "NCHW" else scaled.transpose(0, 2, 3, 1)
    inputs = {mask: constant(np.ones(mask.shape, mask.dtype)) for mask in graph.inputs}
    inputs[graph[card.input]] = expand_like(laid_out, graph[card.input])
    return substitute(tensors, inputs)


def program(outputs: Mapping[str, Tensor], side_by_side: bool) -> Program:
    # Which of two equal pixels takes a pool's gradient is of no account to an optimiser.
    return Program(outputs, side_by_side, functools.partial(tuned, keep_ties=False))


def picture_shape(size: Size) -> tuple[int, ...]:
    return (1, 3, *size)
