"""Inspect, GetFeatures, Scan and Optimize."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.api import Queue
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.handlers.context import Handler
from pellucid.handlers.fields import given
from pellucid.progress import Progress
from pellucid.status import to_item_error
from pellucid.threads import budget
from pellucid.v1 import analysis_pb2 as pb
from pellucid.v1 import catalog_pb2, vision_pb2
from pellucid.vision import optimization
from pellucid.vision.drawing import draw_boxes, short_label
from pellucid.vision.files import GRAPH_NAME
from pellucid.vision.geometry import Placement
from pellucid.vision.images import Photo, Pixels, encode_image
from pellucid.vision.inspection import (
    channel_tile,
    input_shape,
    inspect,
    layer_features,
    liveliest_channels,
)
from pellucid.vision.layers import Layer
from pellucid.vision.paths import format_for
from pellucid.vision.sliding import Scan, scan

MAX_RETURNED_VALUES = 14_000_000  # As float32, with a picture, they fit in one message.
MAX_DRAWN_MAPS = 12
MAX_DRAWN_LAYERS = 16
MAX_DRAWN_CHANNELS = 64
_DEFAULT_MAPS = 6
_MAP_SIDE, _CHANNEL_SIDE = 420, 128


class AnalysisHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["AnalysisService"]

    def inspect(self, request: pb.InspectRequest, progress: Progress) -> pb.InspectResponse:
        loaded = self.context.vision_model(request.model, request.card)
        height, width = request.height or request.width, request.width or request.height
        size = (height, width) if height else None
        layers = inspect(loaded.model, size)
        return pb.InspectResponse(
            model=loaded.name,
            input_shape=input_shape(loaded.model, size),
            layers=map(_summary, layers),
            parameters=sum(layer.parameters for layer in layers),
            multiply_adds=sum(layer.multiply_adds for layer in layers),
        )

    def get_features(
        self, request: pb.GetFeaturesRequest, progress: Progress
    ) -> pb.GetFeaturesResponse:
        _check_suffixes(request.picture_suffix)
        if request.picture_suffix and len(request.layers) > MAX_DRAWN_LAYERS:
            raise LimitExceededError(
                f"A picture holds at most {MAX_DRAWN_LAYERS} layers. Draw fewer at a time."
            )
        loaded = self.context.vision_model(request.model, request.card)
        image = self.context.read(request.image)
        found = layer_features(loaded.model, image, request.layers, MAX_RETURNED_VALUES)
        found = [_first_image(*each, loaded.model.card.batch or 1) for each in found]
        response = pb.GetFeaturesResponse(model=loaded.name, image=request.image.name)
        for layer, values in found:
            numbers = values[np.isfinite(values)].astype(np.float32)  # Masked scores are -inf.
            entry = response.features.add(layer=_summary(layer), values=_float32(values))
            if numbers.size:
                entry.min, entry.mean, entry.max = numbers.min(), numbers.mean(), numbers.max()
        if request.picture_suffix:
            response.picture = encode_image(_draw_features(found), request.picture_suffix)
        return response

    def scan(self, request: pb.ScanRequest, progress: Progress) -> pb.ScanResponse:
        _check_suffixes(request.overlay_suffix, request.maps_suffix)
        loaded = self.context.vision_model(request.model, request.card)
        card, image = loaded.model.card, self.context.read(request.image)
        result = scan(
            loaded.model,
            image,
            request.scales,
            classes=request.classes,
            progress=progress,
            **given(request, "threshold", "iou", "limit"),
        )
        classes = list(dict.fromkeys(map(card.class_index, request.classes)))
        classes = classes or result.best_classes(_DEFAULT_MAPS)
        windows = sum(each.probabilities[..., 0].size for each in result.maps)
        if windows * len(classes) > MAX_RETURNED_VALUES:
            raise LimitExceededError(
                f"The class maps hold over {MAX_RETURNED_VALUES:,} values. Name fewer classes, or "
                "use smaller scales."
            )
        response = pb.ScanResponse(model=loaded.name, image=request.image.name, exact=result.exact)
        response.height, response.width = result.photo_size
        for found in result.windows:
            box = vision_pb2.Box(**found.box._asdict())
            response.detections.add(
                index=found.index, label=found.label, score=found.score, box=box
            )
        for index, peak in zip(classes, result.peaks()[classes].tolist(), strict=True):
            response.classes.add(index=index, label=card.label(index), probability=peak)
        for each in result.maps:
            chosen = each.probabilities[..., classes]
            response.scales.add(
                scale=each.scale,
                window=each.window,
                stride=each.stride,
                shape=chosen.shape,
                probabilities=_float32(chosen),
            )
        with budget():
            if suffix := request.overlay_suffix:
                response.overlay = encode_image(draw_boxes(image, result.windows), suffix)
            if suffix := request.maps_suffix:
                response.maps = encode_image(_draw_maps(image, result, response), suffix)
        return response

    def admit_optimize(self, request: pb.OptimizeRequest) -> Queue:
        self.context.check_may_change_models()
        optimization.check_request(len(request.images), request.min_agreement)
        return "long"

    def optimize(self, request: pb.OptimizeRequest, progress: Progress) -> pb.OptimizeResponse:
        loaded = self.context.vision_model(request.model, request.card)
        result = optimization.optimize(
            loaded.model,
            [functools.partial(self.context.read, image) for image in request.images],
            name=loaded.name.rpartition("/")[2],
            progress=progress,
            **given(request, "min_agreement"),
        )
        figures = {
            name: value for name, value in vars(result).items() if name not in ("data", "skipped")
        }
        speedup = result.original_ms / result.optimized_ms
        response = pb.OptimizeResponse(model=loaded.name, speedup=speedup, **figures)
        for position, error in sorted(result.skipped.items()):
            response.skipped.add(image=request.images[position].name, error=to_item_error(error))
        progress(1, "Storing")
        if request.return_file:
            response.file.name, response.file.data = GRAPH_NAME, result.data
        else:
            name, files = loaded.name.partition("@")[0], {GRAPH_NAME: result.data}
            stored = self.context.add_model(name, catalog_pb2.FAMILY_VISION, files)
            response.optimized = f"{stored.name}@{stored.version}"
        return response


def _check_suffixes(*suffixes: str) -> None:
    for suffix in filter(None, suffixes):
        format_for(suffix)


def _first_image(layer: Layer, values: NDArray[Any], batch: int) -> tuple[Layer, NDArray[Any]]:
    """A graph that is fixed at a larger batch is fed the photo that many times."""
    if values.shape[:1] != (batch,):
        return layer, values
    return dataclasses.replace(layer, shape=values[:1].shape), values[:1]


def _summary(layer: Layer) -> pb.LayerSummary:
    return pb.LayerSummary(
        name=layer.name,
        op=layer.op,
        shape=layer.shape,
        parameters=layer.parameters,
        multiply_adds=layer.multiply_adds,
        global_context=layer.global_context,
        stride=layer.stride,
        receptive_field=layer.receptive_field,
        offset=[span.start for span in layer.grid or ()],
    )


def _float32(values: NDArray[Any]) -> bytes:
    return values.astype("<f4", copy=False).tobytes()


def _draw_features(features: list[tuple[Layer, NDArray[Any]]]) -> Pixels:
    from pellucid.explain.sheet import contact_sheet

    tiles = []
    for layer, values in features:
        if layer.grid is None:
            raise InvalidInputError(
                f"{layer.name!r} is not a map of the image, so it cannot be drawn. Choose a layer "
                "that has a receptive field, or save its values instead."
            )
        planes = np.moveaxis(values, [span.axis for span in layer.grid], [-2, -1])
        planes = planes.reshape(-1, *planes.shape[-2:]).astype(np.float32)
        planes = np.nan_to_num(planes, posinf=0, neginf=0)
        for channel in liveliest_channels(planes, MAX_DRAWN_CHANNELS):
            picture, caption = channel_tile(planes, channel)
            tiles.append((picture, f"{caption}\n{layer.name}" if features[1:] else caption))
    return np.asarray(contact_sheet(tiles, _CHANNEL_SIDE))


def _draw_maps(image: bytes, result: Scan, response: pb.ScanResponse) -> Pixels:
    from pellucid.explain.overlay import draw_overlay
    from pellucid.explain.sheet import contact_sheet

    photo = Photo(image).decode((_MAP_SIDE, _MAP_SIDE))
    photo.thumbnail((_MAP_SIDE, _MAP_SIDE))
    size = (photo.height, photo.width)
    tiles = []
    for found in response.classes[:MAX_DRAWN_MAPS]:
        heat = result.class_map(found.index, size)
        caption = f"{short_label(found.label)}: best window {found.probability:.0%}"
        tiles.append((draw_overlay(np.asarray(photo), Placement(size, size, size), heat), caption))
    return np.asarray(contact_sheet(tiles, _MAP_SIDE))
