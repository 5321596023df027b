"""Graphs made from a model, kept in bounded memory because each takes a second to build."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

from pellucid.autodiff import Graph, Tensor, canonical, is_straight_through, save_model, walk
from pellucid.cache import SizedCache
from pellucid.explain.logits import hides_logits, logit_proto
from pellucid.vision import Model
from pellucid.vision.session import Session

CACHE_BYTES = 1 << 30
_HALF_PRECISION = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
Arrays = Mapping[str, NDArray[Any]]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Built = TypeVar("Built", bound=Sized)
_cache: SizedCache[Hashable, Sized] = SizedCache(CACHE_BYTES, lambda value: value.nbytes)


def cached(key: Hashable, build: Callable[[], Built]) -> Built:
    return cast("Built", _cache.get(key, build))


class Program(Session):
    """A session that computes the tensors that `build` gives, by name.

    Weights reach onnxruntime through a file, and `build` is called again for a second session:
    both so that no further copy of the weights is held.
    """

    def __init__(self, build: Callable[[], Mapping[str, Tensor]]) -> None:
        self._build = build
        self._unopened = [outputs := build()]
        nodes = walk(outputs.values())
        self._input_names = [node.output.name for node in nodes if node.op == "Input"]
        self._output_names = list(outputs)
        weights = sum(node.output.size for node in nodes if node.op == "Constant")
        working = sum(max(node.output.size, 0) for node in nodes if node.op != "Constant")
        super().__init__(b"", lazy=True)
        # Each of two sessions holds the weights, and about a quarter of the tensors at a time.
        self.nbytes = 2 * 4 * (weights + working // 4)

    def __call__(self, feeds: Arrays) -> dict[str, NDArray[Any]]:
        """Every output. Feeds that the graph does not use are ignored."""
        results = self.run({name: feeds[name] for name in self._input_names}, self._output_names)
        return dict(zip(self._output_names, results, strict=True))

    def _open(self, threads: int) -> ort.InferenceSession:
        with tempfile.TemporaryDirectory(prefix="pellucid-", ignore_cleanup_errors=True) as folder:
            self._model = Path(folder) / "graph.onnx"
            save_model(self._unopened.pop() if self._unopened else self._build(), self._model)
            return super()._open(threads)


@dataclass(frozen=True, eq=False)
class ModelGraph:
    """A model at one input size, in float32, ending in its logits. `description` is for users."""

    key: Hashable
    graph: Graph
    image: Tensor
    other_feeds: Arrays
    description: str

    def feeds(self, tensor: NDArray[np.float32]) -> Arrays:
        """The inputs for one image, repeated where the file is fixed at a larger batch."""
        if (batch := self.image.shape[0]) > 1:
            tensor = tensor.repeat(batch, axis=0)
        return {**self.other_feeds, self.image.name: tensor}


# A graph lives for as long as something in the cache was built from it.
_graphs: weakref.WeakValueDictionary[Hashable, ModelGraph] = weakref.WeakValueDictionary()
_reading = threading.Lock()


def model_graph(model: Model, input_shape: tuple[int, ...]) -> ModelGraph:
    key = (*_identity(model), input_shape)
    if (found := _graphs.get(key)) is None:
        with _reading:
            found = _graphs[key] = _graphs.get(key) or _read(model, input_shape, key)
    return found


def _read(model: Model, input_shape: tuple[int, ...], key: Hashable) -> ModelGraph:
    card, proto = model.card, logit_proto(model)
    feeds = model.feeds(np.zeros((card.batch or 1, *input_shape[1:]), np.float32))
    graph = canonical(proto, {name: feed.shape for name, feed in feeds.items()})
    others = {name: feed.astype(graph[name].dtype) for name, feed in feeds.items()}
    del others[card.input]
    if any(map(is_straight_through, graph.outputs)):
        description = "this file's quantised graph, with straight-through gradients"
    elif any(weight.data_type in _HALF_PRECISION for weight in proto.graph.initializer):
        description = "this file's half-precision graph, in float32"
    else:
        description = "this file's graph, in float32"
    return ModelGraph(key, graph, graph[card.input], others, description)


def logit_session(model: Model) -> Session:
    """The file's own operators, less its last activation."""
    key = (*_identity(model), "logits")
    return cached(key, lambda: Session(logit_proto(model).SerializeToString()))


def _identity(model: Model) -> tuple[Hashable, ...]:
    card = model.card
    return model.network.key, hides_logits(card) and (card.output, card.output_layout)
