"""Sheets of the first layer's kernels, and of any layer's feature maps."""

from typing import Any

import numpy as np
from PIL import Image

from pellucid.autodiff import Node, walk
from pellucid.errors import UnsupportedError
from pellucid.explain.graphs import model_graph
from pellucid.explain.layers import FeatureMap
from pellucid.explain.options import check_options
from pellucid.explain.sheet import contact_sheet
from pellucid.explain.subject import Floats
from pellucid.explain.synthesis.canvas import to_pixels
from pellucid.explain.synthesis.options import Filters, Maps
from pellucid.explain.synthesis.result import Panel, Synthesis
from pellucid.explain.synthesis.survey import check_channels, survey
from pellucid.vision import Model
from pellucid.vision.images import ImageSource
from pellucid.vision.inspection import channel_tile, input_shape, layer_features, liveliest_channels

_MAPS_DEPTH = 0.25
_DEFAULT_FILTERS, _DEFAULT_MAPS = 128, 32
_FILTER_SIDE, _MAP_SIDE = 64, 128
_DEAD = 0.02  # Of the strongest filter. What is weaker is not stretched to full contrast.


def draw_filters(model: Model, **options: Any) -> Synthesis:
    """The first convolution's kernels in RGB, with zero as grey. A value is a kernel's norm."""
    plan = check_options(Filters, options)
    node, kernels = _first_convolution(model)
    channels = plan.channels or range(min(len(kernels), _DEFAULT_FILTERS))
    check_channels(channels, len(kernels), node.output.name)
    floor = max(_DEAD * np.abs(kernels).max(), 1e-30)
    tiles, panels = [], []
    for channel in channels:
        kernel = kernels[channel]
        if len(kernel) == model.card.channels == 3:
            rgb = kernel[::-1] if model.card.channel_order == "bgr" else kernel
        else:  # Grey, or pixels that the graph has rearranged: one plane after another.
            rgb = np.hstack(list(kernel))[None].repeat(3, axis=0)
        pixels = to_pixels(0.5 + rgb / (2 * max(np.abs(rgb).max(), floor)))
        tiles.append((Image.fromarray(pixels), str(channel)))
        panels.append(Panel(f"filter {channel}", channel, float(np.linalg.norm(kernel))))
    return Synthesis(np.array(contact_sheet(tiles, _FILTER_SIDE)), [node.output.name], panels)


def draw_feature_maps(model: Model, image: ImageSource, **options: Any) -> Synthesis:
    """A layer's channels on a photo, by default those that vary most. A value is a map's peak."""
    plan = check_options(Maps, options)
    (layer,) = survey(model, [plan.layer]).choose(plan.depth, _MAPS_DEPTH)
    planes = feature_planes(model, image, layer)
    channels = plan.channels or liveliest_channels(planes, _DEFAULT_MAPS)
    check_channels(channels, layer.channels, layer.name)
    tiles = [channel_tile(planes, channel) for channel in channels]
    panels = [Panel(f"channel {n}", n, float(planes[n].max())) for n in channels]
    return Synthesis(np.array(contact_sheet(tiles, _MAP_SIDE)), [layer.name], panels)


def feature_planes(model: Model, image: ImageSource, layer: FeatureMap) -> Floats:
    """A layer's output on a photo, as [channels, height, width]."""
    ((_, values),) = layer_features(model, image, [layer.name])
    values = np.nan_to_num(values.astype(np.float32, copy=False))
    if values.ndim == 4:  # Its size follows the photo, if the model's input does.
        return np.moveaxis(values, layer.channel_axis, 1)[0]
    return layer.planes(values, model.card.batch or 1)


def _first_convolution(model: Model) -> tuple[Node, Floats]:
    graph = model_graph(model, (1, *input_shape(model)[1:])).graph
    for node in walk(graph.outputs):
        kernels = node.operands[1].value if node.op == "Conv" else None
        if kernels is not None and kernels.ndim == 4 and len(kernels) > model.card.channels:
            return node, kernels
    raise UnsupportedError(
        "This model has no convolution, so it has no filters to draw. Maximise its channels to "
        "see what they respond to."
    )
