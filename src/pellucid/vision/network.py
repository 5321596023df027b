"""An ONNX file: what its graph says about itself, and the session that runs it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.vision.card import FinalOp, Layout
from pellucid.vision.files import MAX_GRAPH_BYTES, external_files, read_graph
from pellucid.vision.session import Session
from pellucid.vision.surgery import Shape
from pellucid.vision.tuning import TunedSession

Outputs = dict[str, NDArray[Any]]

_FINAL_OPS: dict[str, FinalOp] = {
    "Softmax": "softmax",
    "QLinearSoftmax": "softmax",
    "LogSoftmax": "log_softmax",
    "Sigmoid": "sigmoid",
    "QLinearSigmoid": "sigmoid",
}
# These move, resample or store values, and leave probabilities as probabilities.
TRANSPARENT_OPS = frozenset(
    {"Identity", "Cast", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose"}
    | {"QuantizeLinear", "DequantizeLinear", "Resize", "Upsample", "Slice", "Gather", "Clip"}
)
_PIXEL_MASK = "pixel_mask"


@dataclass(frozen=True)
class TensorSpec:
    """A graph's input or output. A size that the graph leaves open is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


class Network:
    """What every card of one file shares."""

    def __init__(self, path: Path) -> None:
        proto = read_graph(path)
        stats = [file.stat() for file in (path, *external_files(proto, path.parent).values())]
        graph = proto.graph
        weights = {tensor.name for tensor in graph.initializer}
        producers = {name: node for node in graph.node for name in node.output}

        self.path = path.absolute()
        self.key = f"{self.path}:" + ",".join(f"{s.st_size}@{s.st_mtime_ns}" for s in stats)
        self._file_bytes = sum(stat.st_size for stat in stats)
        self.nbytes = 4 * self._file_bytes  # With its tuned sessions.
        self.inputs = [_spec(value) for value in graph.input if value.name not in weights]
        self.outputs = [
            _spec(value) for value in graph.output if value.type.HasField("tensor_type")
        ]
        self.metadata = {entry.key: entry.value for entry in proto.metadata_props}
        self.operators = frozenset(node.op_type for node in graph.node)
        self.final_ops = {spec.name: _final_op(spec.name, producers) for spec in self.outputs}
        self.image = self._image_input()
        self._session: Session | None = None
        self._lock = threading.Lock()
        self._probed: dict[Shape, dict[str, Shape]] = {}

    @property
    def session(self) -> Session:
        with self._lock:
            self._session = self._session or TunedSession(self.path, self.proto)
            return self._session

    def proto(self) -> onnx.ModelProto:
        """A fresh copy of the graph, with its external data read in."""
        proto = read_graph(self.path)
        try:
            onnx.load_external_data_for_model(proto, str(self.path.parent))
        except (onnx.checker.ValidationError, ValueError) as error:
            raise InvalidInputError(
                f"The model's external data cannot be read: {error} Save the model again."
            ) from None
        return proto

    def require_rewritable(self) -> None:
        """A rewritten graph holds its weights, so it must fit in one file."""
        if self._file_bytes > MAX_GRAPH_BYTES:
            raise LimitExceededError(
                f"With its external data this model is over {MAX_GRAPH_BYTES >> 30} GiB, so it can "
                "be run, but not inspected, scanned or optimised. Use a smaller one."
            )

    def feeds(self, tensor: NDArray[Any]) -> Outputs:
        """The graph's inputs for a batch of images, repeated to fill one of a fixed size."""
        if self._batch and len(tensor) < self._batch:
            tensor = np.resize(tensor, (self._batch, *tensor.shape[1:]))
        feeds = {self.image.name: tensor}
        for spec in self.inputs:
            if spec is not self.image:  # DETR's mask of padding, of which there is none.
                stated = spec.shape or (None, None, None)
                whole = (len(tensor), *tensor.shape[2:])
                shape = [fixed or size for fixed, size in zip(stated, whole, strict=True)]
                feeds[spec.name] = np.ones(shape, spec.dtype)
        return feeds

    def run(self, tensor: NDArray[Any]) -> Outputs:
        """Every output for a batch of any size, whatever size the graph is fixed at."""
        names = [spec.name for spec in self.outputs]
        fixed = self._batch
        if fixed is None or fixed == len(tensor):
            return dict(zip(names, self.session.run(self.feeds(tensor), names), strict=True))
        parts = [
            self.session.run(self.feeds(tensor[start : start + fixed]), names)
            for start in range(0, len(tensor), fixed)
        ]
        joined = (np.concatenate(rows)[: len(tensor)] for rows in zip(*parts, strict=True))
        return dict(zip(names, joined, strict=True))

    def output_shapes(self, layout: Layout, channels: int, size: Shape) -> dict[str, Shape]:
        """Each output's shape for one image: as declared, or else as seen on a blank one."""
        declared = {
            spec.name: (1, *filter(None, spec.shape[1:]))
            for spec in self.outputs
            if spec.shape and all(spec.shape[1:]) and spec.shape[0] == self._batch
        }
        if len(declared) == len(self.outputs):
            return declared
        shape = (1, channels, *size) if layout == "NCHW" else (1, *size, channels)
        if (shapes := self._probed.get(shape)) is None:
            outputs = self.run(np.zeros(shape, self.image.dtype))
            shapes = {name: output.shape for name, output in outputs.items()}
            self._probed = {shape: shapes}
        return shapes

    @property
    def _batch(self) -> int | None:
        return self.image.shape[0] if self.image.shape else None

    def _image_input(self) -> TensorSpec:
        described = describe_shapes({spec.name: spec.shape for spec in self.inputs})
        images = [spec for spec in self.inputs if spec.name != _PIXEL_MASK]
        if any(len(spec.shape or ()) == 5 for spec in images):
            raise UnsupportedError(
                f"This model takes 5-D input ({described}). Video and voxel models are not "
                "supported: use a model of single images."
            )
        if len(images) != 1 or len(images[0].shape or "NCHW") != 4 or not self.outputs:
            raise UnsupportedError(
                f"This is not a model of one image: it takes {described or 'nothing'}. Export it "
                "with one input, [batch, channels, height, width] or channels last, and tensors "
                "as outputs."
            )
        return images[0]


def _spec(value: onnx.ValueInfoProto) -> TensorSpec:
    tensor = value.type.tensor_type
    if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise UnsupportedError(f"{value.name!r} is not a tensor. Export the model with tensors.")
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return TensorSpec(value.name, dtype, shape if tensor.HasField("shape") else None)


def _final_op(name: str, producers: Mapping[str, onnx.NodeProto]) -> FinalOp:
    def maker(value: str) -> onnx.NodeProto:
        node = producers.get(value, onnx.NodeProto())
        for _ in producers:  # Bounded, since a damaged graph can hold a cycle.
            if node.op_type not in TRANSPARENT_OPS or not node.input:
                break
            node = producers.get(node.input[0], onnx.NodeProto())
        return node

    node = maker(name)
    operands = [maker(value).op_type for value in node.input]
    if node.op_type == "Div" and operands == ["Exp", "ReduceSum"]:
        return "softmax"
    if node.op_type == "Log" and operands == ["Softmax"]:
        return "log_softmax"
    return _FINAL_OPS.get(node.op_type, "none")


def describe_shapes(shapes: Mapping[str, tuple[int | None, ...] | None]) -> str:
    return ", ".join(
        f"{name} [{', '.join(str(size or '?') for size in shape or ())}]"
        for name, shape in shapes.items()
    )
