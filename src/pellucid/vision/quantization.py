"""A float graph into a static int8 one, by onnxruntime's quantiser."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper, version_converter
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from pellucid.errors import InvalidInputError, PellucidError, UnsupportedError
from pellucid.vision.session import CPU
from pellucid.vision.surgery import attributes, cut, opset_of, reads

_PER_CHANNEL_OPSET = 13
_WEIGHTED = ("Conv", "Gemm", "MatMul")
# Those with int8 kernels. Quantising others would only lose precision.
_QUANTIZED = (
    *_WEIGHTED,
    *("Add", "Mul", "Concat", "Relu", "Clip", "LeakyRelu", "Sigmoid"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Split", "Slice"),
)
_ALREADY = {"QuantizeLinear", "DynamicQuantizeLinear", "ConvInteger", "QLinearConv"}


def quantize(
    model: onnx.ModelProto, samples: Iterable[Mapping[str, NDArray[Any]]], scratch: Path
) -> onnx.ModelProto:
    """Weights per channel and activations by their range on `samples`, in QDQ form."""
    if _ALREADY.intersection(node.op_type for node in model.graph.node):
        raise InvalidInputError("This model is already quantised. Optimise its float version.")
    feeds = iter(samples)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, NDArray[Any]] | None:
            sample = next(feeds, None)
            return sample and {name: _widened(value) for name, value in sample.items()}  # type: ignore[return-value]

    try:
        prepared = _prepared(model, scratch / "prepared.onnx")
        kept_in_float = _last_layers(prepared.graph)
        quantization.quantize_static(
            prepared,
            scratch / "int8.onnx",
            Reader(),
            op_types_to_quantize=list(_QUANTIZED),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            nodes_to_exclude=list(kept_in_float),
            extra_options={"TensorQuantOverrides": _weight_scales(prepared.graph, kept_in_float)},
        )
    except (PellucidError, OSError, MemoryError):
        raise
    except Exception as error:  # The converter and the quantiser raise whatever they run into.
        raise UnsupportedError(
            f"onnxruntime cannot quantise this model: {str(error)[:300]}. Export it at opset "
            f"{_PER_CHANNEL_OPSET} or later, or keep using it as it is."
        ) from error
    return onnx.load(scratch / "int8.onnx")


def _prepared(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """In float32, at an opset with per-channel scales, with constants and batch norms folded."""
    model = cut(model, [output.name for output in model.graph.output])
    _widen_halves(model.graph)
    if opset_of(model) < _PER_CHANNEL_OPSET:
        model = version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    model.ir_version = max(model.ir_version, 7)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    ort.InferenceSession(model.SerializeToString(), options, [CPU])
    folded = onnx.load(path)
    domains = {"", *(node.domain for node in folded.graph.node)}
    used = [each for each in folded.opset_import if each.domain in domains]
    del folded.opset_import[:]
    folded.opset_import.extend(used)
    for node in folded.graph.node:  # The quantiser knows nodes by name, which many files leave out.
        node.name = f"{node.op_type}:{node.output[0]}"
    add_pre_process_metadata(folded)  # Or the quantiser logs advice to do all this.
    return folded


def _last_layers(graph: onnx.GraphProto) -> set[str]:
    """The nodes that no later layer with weights depends on.

    They make the scores and boxes, for which 256 levels are too few, and cost little.
    """
    feeds_weights: set[str] = set()
    last = set()
    for node in reversed(graph.node):
        inner = bool(feeds_weights.intersection(node.output))
        if inner or node.op_type in _WEIGHTED:
            feeds_weights.update(reads(node))
        if not inner:
            last.add(node.name)
    if not any(node.op_type in _WEIGHTED and node.name not in last for node in graph.node):
        raise InvalidInputError("This model has no hidden layers to quantise. Use it as it is.")
    return last


def _weight_scales(graph: onnx.GraphProto, skipped: set[str]) -> dict[str, list[dict[str, Any]]]:
    """Scales under which the answers are the same on every x86 processor.

    Without VNNI, two neighbouring products are added in 16 bits, which overflow unless the two
    weights sum to 128 at most. The usual cure halves every weight's range. Fitting the range to
    the largest such sum keeps nearly all 8 bits.
    """
    weights = {tensor.name: tensor for tensor in graph.initializer}
    scales = {}
    for node in graph.node:
        if node.op_type not in _WEIGHTED or node.name in skipped or node.input[1] not in weights:
            continue
        values = numpy_helper.to_array(weights[node.input[1]])
        axis = 0 if node.op_type == "Conv" or attributes(node).get("transB") else values.ndim - 1
        # One row an output, in the order the kernels read it: input channels innermost.
        rows = (
            np.moveaxis(values, 1, -1) if node.op_type == "Conv" else np.moveaxis(values, axis, 0)
        )
        rows = rows.reshape(len(rows), -1)
        pairs = np.add.reduceat(rows, np.arange(0, rows.shape[1], 2), axis=1)
        reach = np.maximum(np.abs(rows).max(axis=1), np.abs(pairs).max(axis=1))
        scales[node.input[1]] = [
            {"axis": axis, "scale": np.array(scale), "zero_point": np.array(0, np.int8)}
            for scale in np.maximum(reach / 127, np.float32(1e-12))
        ]
    return scales


def _widen_halves(graph: onnx.GraphProto) -> None:
    """Make a float16 graph float32, since the int8 kernels start from that."""
    options = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(option.t for option in options)):
        if tensor.data_type == TensorProto.FLOAT16:
            values = _widened(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for option in options:
        if option.name == "to" and option.i == TensorProto.FLOAT16:
            option.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.float32) if values.dtype == np.float16 else values
