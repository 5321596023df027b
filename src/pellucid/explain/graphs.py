"""Graphs made from a model, kept in bounded memory because each takes a second to build."""

import functools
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

from pellucid.autodiff import Graph, Tensor, canonical, is_straight_through, save_model, tuned, walk
from pellucid.autodiff.writing import Tuner
from pellucid.cache import SizedCache
from pellucid.explain.logits import hides_scores, logit_proto
from pellucid.settings import load_settings
from pellucid.threads import budget
from pellucid.vision import Model
from pellucid.vision.session import CPU, Session, return_freed_memory

# Measured on ResNets: tuned kernels are larger, and few of a run's tensors are alive at once.
_WEIGHT_GROWTH, _LIVE_SHARE = 1.6, 1 / 8
_MOST_WORKING_BYTES = 300 << 20
_HALF_PRECISION = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
_EXACT = "this file's graph, in float32"
Arrays = Mapping[str, NDArray[Any]]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Built = TypeVar("Built", bound=Sized)


@functools.cache
def _cache() -> SizedCache[Hashable, Sized]:
    return SizedCache(load_settings().graph_cache_mb << 20, lambda value: value.nbytes)


def cached(key: Hashable, build: Callable[[], Built]) -> Built:
    return cast("Built", _cache().get(key, build))


def crowded() -> bool:
    """Whether other threads are computing, so that runs will overlap."""
    with budget():
        return not budget().alone


class Program(Session):
    """A session that computes some tensors, by name. It opens when first run.

    Its runs take turns on every core or, `side_by_side`, overlap on a core each. It is one or the
    other, and its weights reach onnxruntime through a file, so that it holds them just once.
    """

    def __init__(
        self, outputs: Mapping[str, Tensor], side_by_side: bool = False, tune: Tuner = tuned
    ) -> None:
        super().__init__(b"", lazy=True)
        self._tune = tune if self.provider == CPU else list
        nodes = walk(outputs.values())
        self._unopened = dict(outputs)
        self._output_names = list(outputs)
        self._input_names = [node.output.name for node in nodes if node.op == "Input"]
        sizes = [(node.op == "Constant", 4 * max(node.output.size, 0)) for node in nodes]
        weights = _WEIGHT_GROWTH * sum(size for is_weight, size in sizes if is_weight)
        working = _LIVE_SHARE * sum(size for is_weight, size in sizes if not is_weight)
        cores = budget().cores
        lanes = cores if side_by_side and cores * working <= _MOST_WORKING_BYTES else 1
        self._threads, self._lanes = cores // lanes, threading.Semaphore(lanes)
        self.nbytes = int(weights + lanes * working)

    def __call__(self, feeds: Arrays) -> dict[str, NDArray[Any]]:
        """Every output. Feeds that the graph does not use are ignored."""
        with budget(), self._lanes:
            results = self.run(
                {name: feeds[name] for name in self._input_names}, self._output_names
            )
        return dict(zip(self._output_names, results, strict=True))

    def runtime(self, threads: int) -> ort.InferenceSession:
        return super().runtime(self._threads)

    def _open(self, threads: int) -> ort.InferenceSession:
        with tempfile.TemporaryDirectory(prefix="pellucid-", ignore_cleanup_errors=True) as folder:
            self._model = Path(folder) / "graph.onnx"
            save_model(self._unopened, self._model, tune=self._tune)
            return_freed_memory()
            runtime = super()._open(threads)
        self._unopened = {}
        return_freed_memory()
        return runtime


@dataclass(frozen=True, eq=False)
class ModelGraph:
    """A model at one input size, in float32, ending in its logits.

    It is not `exact` where the file computes in fewer bits. `description` says so to users.
    """

    graph: Graph
    image: Tensor
    other_feeds: Arrays
    description: str
    exact: bool
    nbytes: int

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
            found = _graphs[key] = _graphs.get(key) or _read(model, input_shape)
    return found


def _read(model: Model, input_shape: tuple[int, ...]) -> ModelGraph:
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
        description = _EXACT
    weights = (node.output.value for node in walk(graph.outputs))
    nbytes = sum(weight.nbytes for weight in weights if weight is not None)
    return ModelGraph(graph, graph[card.input], others, description, description == _EXACT, nbytes)


def logit_session(model: Model) -> Session:
    """The file's own operators, less its last activation."""

    def build() -> Session:
        graph = logit_proto(model).SerializeToString() if hides_scores(model) else model.path
        return Session(graph, lazy=True)

    return cached((*_identity(model), "logits"), build)


def _identity(model: Model) -> tuple[Hashable, ...]:
    card = model.card
    return model.network.key, hides_scores(model) and (card.task, card.output, card.output_layout)
