"""What one operator gives: its types by ONNX's inference, its values by NumPy or onnxruntime."""

import functools
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import cachetools
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 22
IR_VERSION = 10
UNKNOWN = -1
"""The length of an axis that depends on the data, as after non-maximum suppression."""

Array = NDArray[Any]
Shape = tuple[int, ...]

# Inference reads the values of inputs such as shapes, axes and pads, which are short.
_LONGEST_ARGUMENT = 64


class Spec(NamedTuple):
    """A tensor's type. The shape is None where not even the rank is known."""

    dtype: np.dtype[Any]
    shape: Shape | None
    value: Array | None = None

    @classmethod
    def of(cls, value: Array) -> "Spec":
        return cls(value.dtype, value.shape, value)


UNTYPED = Spec(np.dtype(np.float32), None)
"""What inference says nothing of. It counts as float, so that a missing rule is noticed."""


@functools.cache
def schema(operator: str, opset: int = OPSET) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(operator, opset)
    except onnx.defs.SchemaError:
        return None


def node_proto(
    operator: str, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
) -> onnx.NodeProto:
    """`operator` is a standard name, or `domain.Name`."""
    domain, _, name = operator.rpartition(".")
    proto = helper.make_node(name, inputs, outputs, domain=domain or None)
    declared: Any = found.attributes if (found := schema(operator)) else {}
    for key, value in attributes.items():
        kind: Any = int(declared[key].type) if key in declared else None
        if kind == onnx.AttributeProto.FLOAT:
            value = float(value)
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        proto.attribute.append(helper.make_attribute(key, value, attr_type=kind))
    return proto


def value_info(name: str, spec: Spec) -> onnx.ValueInfoProto:
    shape = None if spec.shape is None else [None if n == UNKNOWN else n for n in spec.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(spec.dtype), shape)


def spec_of(type_proto: onnx.TypeProto | None) -> Spec:
    if type_proto is None or not type_proto.tensor_type.elem_type:
        return UNTYPED
    tensor = type_proto.tensor_type
    dims = tuple(d.dim_value if d.HasField("dim_value") else UNKNOWN for d in tensor.shape.dim)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return Spec(dtype, dims if tensor.HasField("shape") else None)


def model_proto(graph: onnx.GraphProto) -> onnx.ModelProto:
    domains = sorted({node.domain for node in graph.node} - {""})
    opsets = [helper.make_opsetid("", OPSET), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="pellucid"
    )


def _lone_node(
    operator: str, inputs: Sequence[Spec | None], count: int, attributes: Mapping[str, Any]
) -> tuple[onnx.NodeProto, dict[str, Spec]]:
    names = [f"x{i}" if spec else "" for i, spec in enumerate(inputs)]
    proto = node_proto(operator, names, [f"y{i}" for i in range(count)], attributes)
    return proto, {name: spec for name, spec in zip(names, inputs, strict=True) if spec}


def _signature(
    operator: str, inputs: Sequence[Spec | None], count: int, attributes: Mapping[str, Any]
) -> Hashable:
    types = [(*x[:2], _is_argument(x.value) and x.value.tobytes()) if x else None for x in inputs]
    return operator, count, repr(attributes), *types


def _is_argument(value: Array | None) -> TypeGuard[Array]:
    return value is not None and value.size <= _LONGEST_ARGUMENT


# Networks repeat their blocks, and a model is differentiated many times.
@cachetools.cached(cachetools.LRUCache(8192), _signature, threading.Lock())
def infer(
    operator: str, inputs: Sequence[Spec | None], count: int, attributes: Mapping[str, Any]
) -> list[Spec]:
    """The outputs' types. Raises ValueError where the inputs do not fit the operator."""
    found = schema(operator)
    if found is None or any(isinstance(a, onnx.GraphProto) for a in attributes.values()):
        return [UNTYPED] * count
    try:
        proto, given = _lone_node(operator, inputs, count, attributes)
        types = {name: value_info(name, spec).type for name, spec in given.items()}
        values = {
            name: numpy_helper.from_array(spec.value)
            for name, spec in given.items()
            if _is_argument(spec.value)
        }
        inferred = onnx.shape_inference.infer_node_outputs(found, proto, types, values)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, TypeError) as error:
        raise ValueError(str(error)) from None
    return [spec_of(inferred.get(name)) for name in proto.output]


def run(
    operator: str, inputs: Sequence[Spec | None], count: int, attributes: Mapping[str, Any]
) -> list[Array]:
    """The outputs' values by onnxruntime, with zeros for inputs that have no value."""
    proto, given = _lone_node(operator, inputs, count, attributes)
    graph = helper.make_graph(
        [proto],
        operator,
        [value_info(name, spec) for name, spec in given.items()],
        [helper.make_empty_tensor_value_info(name) for name in proto.output],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    feeds = {
        name: np.zeros(spec.shape or (), spec.dtype) if spec.value is None else spec.value
        for name, spec in given.items()
    }
    try:
        session = onnxruntime.InferenceSession(
            model_proto(graph).SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return session.run(None, feeds)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise ValueError(str(error)) from None


def slices(
    rank: int, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> tuple[slice, ...]:
    """The arguments of a Slice node, as a NumPy index."""
    index = [slice(None)] * rank
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(int(starts[i]), int(ends[i]), 1 if steps is None else int(steps[i]))
    return tuple(index)


RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")

# Exporters write thousands of these on shapes, and a session for each would take seconds.
_BY_NUMPY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Equal": np.equal,
    "Where": np.where,
    "Cast": lambda x, **_: x,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Slice": lambda x, *bounds: x[slices(x.ndim, *bounds)],
    "Transpose": lambda x, perm=None: x.transpose(perm),
}


def evaluate(
    operator: str,
    inputs: Sequence[Spec | None],
    outputs: Sequence[Spec],
    attributes: Mapping[str, Any],
) -> list[Array]:
    """The outputs' values, where every input has one."""
    values: list[Any] = [spec and spec.value for spec in inputs]
    if operator in RESHAPES:
        return [values[0].reshape(outputs[0].shape)]
    if operator not in _BY_NUMPY:
        return run(operator, inputs, len(outputs), attributes)
    with np.errstate(all="ignore"):
        result = _BY_NUMPY[operator](*values, **attributes)
        return [np.asarray(result).astype(outputs[0].dtype, copy=False)]
