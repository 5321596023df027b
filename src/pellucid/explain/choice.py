"""Choosing the layer on which to explain a target, and getting its gradient there."""

import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pellucid.autodiff import Graph, Tensor
from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.explain.graphs import ModelGraph, crowded, model_graph
from pellucid.explain.layers import FeatureMap, FeatureMaps
from pellucid.explain.passes import ForwardPass, TwoPasses, two_passes
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import Target, cells_within
from pellucid.vision import Model
from pellucid.vision.images import ImageSource

_SMALLEST_USEFUL_SIDE = 3
_LAYERS_IN_A_BLOCK = 6  # A transformer's block has four; its head may add two.
_maps: weakref.WeakKeyDictionary[ModelGraph, dict[str, FeatureMaps]] = weakref.WeakKeyDictionary()


class AtLayer(NamedTuple):
    layer: FeatureMap
    features: Floats
    gradient: Floats


def list_layers(model: Model, image: ImageSource | None = None) -> list[FeatureMap]:
    """The layers that suit the Grad-CAM family, from the input to the output.

    `image` sets their sizes, where the model's input follows the photo.
    """
    if model.card.pixel_range is None:  # Sizes do not depend on it.
        model = model.with_card({"pixel_range": 255})
    subject = Subject(model, np.zeros((512, 512, 3), np.uint8) if image is None else image)
    source = model_graph(model, subject.tensor.shape)
    outputs = [spec.name for spec in model.network.outputs]
    outputs = outputs if model.card.task == "detect" else [model.card.output]
    found = (layer for output in outputs for layer in feature_maps(source, subject, output).found)
    return list(dict.fromkeys(found))


def feature_maps(source: ModelGraph, subject: Subject, output: str) -> FeatureMaps:
    known = _maps.setdefault(source, {})
    if output not in known:
        known[output] = FeatureMaps(
            source.graph[output], source.image, subject.placement.input_size
        )
    return known[output]


def find_tensor(graph: Graph, name: str) -> Tensor:
    """The tensor with this name, or the result of the node that has it, as Netron shows it."""
    if name in graph:
        return graph[name]
    results = {node.name: node.output for node in graph.nodes}
    if name not in results:
        layers = (tensor.name for tensor in results.values())
        raise InvalidInputError(f"The model has no tensor named {name!r}. {suggest(name, layers)}")
    return results[name]


class LayerGradients:
    """Features and gradients for one photo, at the layer named or the best for each target."""

    def __init__(self, subject: Subject, layer: str | None) -> None:
        self._subject, self._named = subject, layer
        self._source = model_graph(subject.model, subject.tensor.shape)
        self._passes: dict[tuple[str, ...], tuple[TwoPasses, ForwardPass]] = {}
        self.description = self._source.description
        if subject.card.task in ("classify", "segment"):
            # Targets are read from the scores, so the pass that gives those comes first.
            self._forward(subject.card.output, next(self._shortlists(subject.card.output)))

    def of(self, target: Target) -> AtLayer:
        """At the last layer whose cells reach the target, trying the likeliest layers first."""
        batch, tried = self._source.image.shape[0], []
        for layers in self._shortlists(target.output):
            passes, done = self._forward(target.output, layers)
            gradients = passes.backward(done, target.seed(done.scores))
            for layer, *arrays in reversed(list(zip(layers, done.values, gradients, strict=True))):
                tried.append(AtLayer(layer, *(layer.planes(array, batch) for array in arrays)))
                if self._reaches(tried[-1].gradient, target):
                    return tried[-1]
        return next((each for each in tried if each.gradient.any()), tried[0])

    def _reaches(self, gradient: Floats, target: Target) -> bool:
        if target.kind != "box":
            return bool(gradient.any())
        # A head's last layers feed a box from one cell, which shows nothing of the object.
        inside = cells_within(self._subject, target.box, gradient.shape[1:])
        feeding = np.asarray(gradient.any(axis=0))
        return bool(feeding[inside].mean() > 0.5 and feeding.sum() >= _SMALLEST_USEFUL_SIDE**2)

    def _shortlists(self, output: str) -> Iterator[Sequence[FeatureMap]]:
        maps = feature_maps(self._source, self._subject, output)
        if self._named:
            yield [maps.of(find_tensor(self._source.graph, self._named), self._named)]
            return
        layers = [e for e in maps.found if min(e.height, e.width) >= _SMALLEST_USEFUL_SIDE]
        if not (layers := layers or maps.found):
            raise UnsupportedError(
                "No layer of this model is a map of the image, so the Grad-CAM family cannot "
                "explain it. Use saliency, integrated-gradients or occlusion."
            )
        task = self._subject.card.task
        if task == "segment":  # The end of the bottleneck, before a decoder redraws the mask.
            yield [min(reversed(layers), key=lambda layer: layer.height * layer.width)]
        elif task == "detect":  # A transformer's last block, or else the neck and the heads.
            yield layers[-_LAYERS_IN_A_BLOCK if layers[-1].channel_axis > 1 else len(layers) // 2 :]
        else:  # After the last attention, only a class token reaches the answer.
            yield layers[-_LAYERS_IN_A_BLOCK if layers[-1].prefix_tokens else -1 :]
        yield layers

    def _forward(self, output: str, layers: Sequence[FeatureMap]) -> tuple[TwoPasses, ForwardPass]:
        names = [layer.name for layer in layers]
        if (key := (output, *names)) not in self._passes:
            passes = two_passes(self._source, output, names, crowded())
            done = passes.forward(self._subject.tensor)
            if self._source.exact:  # Otherwise the answer must be the file's own, as in Classify.
                self._subject.remember(output, done.scores)
            self._passes[key] = passes, done
        return self._passes[key]
