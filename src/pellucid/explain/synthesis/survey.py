"""A model's layers by name, by depth and by stage."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pellucid.autodiff import Tensor, walk
from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.explain.choice import find_tensor
from pellucid.explain.graphs import ModelGraph, cached, model_graph
from pellucid.explain.layers import FeatureMap, FeatureMaps
from pellucid.vision import Model
from pellucid.vision.geometry import Size
from pellucid.vision.inspection import input_shape

_FEWEST_LAYERS = 3
_POOLS = ("MaxPool", "AveragePool")


@dataclass(frozen=True)
class Survey:
    """Layers at the model's own input `size`. `main` is the network's spine, from the input on."""

    size: Size
    main: Sequence[FeatureMap]
    named: dict[str, FeatureMap]
    nbytes: int = 1 << 16

    def at_depth(self, depth: float) -> FeatureMap:
        if not self.main:
            raise UnsupportedError(
                "No layer of this model is a map of the image, so none can be chosen by depth. "
                "Name one that `pellucid inspect` lists."
            )
        return self.main[round(depth * (len(self.main) - 1))]

    def choose(self, depth: float | None, default: float) -> list[FeatureMap]:
        """The layers that were named, or else the one at a depth."""
        return list(self.named.values()) or [self.at_depth(default if depth is None else depth)]

    def stages(self, coarsest: int) -> list[list[FeatureMap]]:
        """Runs of main layers of one resolution, down to a stride of `coarsest`."""
        runs = itertools.groupby(self.main, lambda layer: self.size[0] / layer.height)
        fine = [list(run) for stride, run in runs if stride <= coarsest * math.sqrt(2)]
        return fine or [[self.at_depth(0)]]


def native_graph(model: Model) -> tuple[ModelGraph, Size]:
    """The whole model at its own input size, or a usual one if it has none."""
    model.card.require_scaling()
    shape, height = input_shape(model), model.card.layout.index("H")
    return model_graph(model, (1, *shape[1:])), (shape[height], shape[height + 1])


def survey(model: Model, names: Sequence[str] = ()) -> Survey:
    """`names` are tensors or nodes. Empty ones are passed over."""
    names = tuple(filter(None, names))

    def build() -> Survey:
        source, size = native_graph(model)
        output = source.graph[model.card.output or model.network.outputs[0].name]
        maps = FeatureMaps(output, source.image, size)
        named = {name: _as_map(maps, find_tensor(source.graph, name), name) for name in names}
        # A name with a colon was made up for part of a lowered operator, and is not in the file.
        learned = [m for m in maps.found if m.operator not in _POOLS and not _made_up(m)]
        spine = _unavoidable(output, source.image)
        main = [layer for layer in learned if source.graph[layer.name] in spine]
        return Survey(size, main if len(main) >= _FEWEST_LAYERS else learned, named)

    return cached(
        (model.network.key, "survey", input_shape(model), model.card.output, names), build
    )


def check_channels(channels: Sequence[int], count: int, layer: str) -> None:
    if max(channels) >= count:
        raise InvalidInputError(
            f"{layer!r} has no channel {max(channels)}. Choose from 0 to {count - 1}."
        )


def _made_up(layer: FeatureMap) -> bool:
    return f"/{layer.operator}:" in layer.name


def _as_map(maps: FeatureMaps, tensor: Tensor, name: str) -> FeatureMap:
    if tensor.value is not None or tensor.node.op == "Input":
        raise InvalidInputError(f"{name!r} is no layer's output. `pellucid inspect` lists those.")
    if tensor.ndim > 1 and tensor.size == tensor.shape[0] * tensor.shape[1]:  # A dense layer.
        return FeatureMap(tensor.name, tensor.node.op, tensor.shape[1], 1, 1, 0, 1)
    return maps.of(tensor, name)


def _unavoidable(output: Tensor, image: Tensor) -> set[Tensor]:
    """The tensors on every path from the image to the output: blocks' ends, not their insides."""
    nodes, varying = walk([output]), {image}
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    found, waiting = set(), {output}
    for node in reversed(nodes):
        if not waiting.isdisjoint(node.outputs):
            if len(waiting) == 1:
                found.update(waiting)
            waiting.difference_update(node.outputs)
            waiting.update(varying.intersection(node.operands))
    return found
