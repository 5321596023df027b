"""Standard operators that fold away, or are simpler said by others."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from onnx import helper

from pellucid.autodiff.arrays import cast, known, per_channel, swap, to_depth
from pellucid.autodiff.lowering.call import Call, Lowering, widened
from pellucid.autodiff.runtime import UNKNOWN
from pellucid.autodiff.tensor import Tensor, constant, op


def _constant(call: Call) -> Tensor:
    ((kind, value),) = call.attributes.items()
    if kind == "sparse_value":
        raise NotImplementedError("sparse constants are not read")
    return constant(value, np.int64 if kind.startswith("value_int") else None)


def _shape(call: Call) -> Tensor:
    if (shape := call[0].spec.shape) is not None:
        part = shape[call.get("start") : call.get("end")]
        if UNKNOWN not in part:
            return constant(part, np.int64)
    return call.unchanged()[0]


def _size(call: Call) -> Tensor:
    return constant(call[0].size) if call[0].is_static else call.unchanged()[0]


def _cast(call: Call) -> Tensor:
    return cast(call[0], widened(np.dtype(helper.tensor_dtype_to_np_dtype(call.get("to")))))


def _dropout(call: Call) -> Sequence[Tensor]:
    if (training := call.optional(2)) and known(training, "training mode").any():
        raise NotImplementedError("it is in training mode; export the model for inference")
    return [call[0], op("Expand", constant(True), _shape(Call("Shape", [call[0]], {})))]


def _split(call: Call) -> Sequence[Tensor]:
    x, axis = call[0], call.get("axis", 0)
    if sizes := call.optional(1):
        lengths = known(sizes, "sizes").tolist()
    else:
        count = call.get("num_outputs", call.count)
        lengths = [-(-x.shape[axis] // count)] * count
    edges = [0, *itertools.accumulate(lengths)]
    if sizes and x.shape[axis] not in (UNKNOWN, edges[-1]):
        raise ValueError(f"the parts {lengths} do not add up to the whole")
    return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(edges)]


def _chain(operator: str, call: Call) -> Tensor:
    return functools.reduce(functools.partial(op, operator), call.operands)


def _reduced(call: Call, x: Tensor) -> Tensor:
    return op("ReduceSum", x, *call.inputs[1:], **call.attributes)


def _reduce_mean(call: Call) -> Tensor:
    x, axes = call[0], call.optional(1)
    is_image = len(x.spec.shape or ()) == 4
    if is_image and axes and axes.value is not None and sorted(axes.value % 4) == [2, 3]:
        pooled = op("GlobalAveragePool", x)  # Unlike ReduceMean, it takes the blocked layout.
        return pooled if call.get("keepdims", 1) else op("Flatten", pooled)
    return call.unchanged()[0]


def _batch_norm(call: Call) -> Tensor:
    x, scale, bias, mean, variance = call.operands
    epsilon = call.get("epsilon", 1e-5)
    if call.get("training_mode"):
        axes = [0, *range(2, x.ndim)]
        mean = x.mean(axes)
        centred = x - per_channel(mean, x.ndim)
        variance = (centred * centred).mean(axes)
    if scale.ndim == 1 and all(t.value is not None for t in (scale, bias, mean, variance)):
        return op("BatchNormalization", x, scale, bias, mean, variance, epsilon=epsilon)
    factor = scale / op("Sqrt", variance + epsilon)
    shift = bias - mean * factor
    if scale.ndim == 1:
        factor, shift = per_channel(factor, x.ndim), per_channel(shift, x.ndim)
    return x * factor + shift


def _group_norm(call: Call) -> Tensor:
    x, groups = call[0], call.get("num_groups")
    grouped = x.reshape(x.shape[0], groups, -1)
    ones, epsilon = np.ones(groups), call.get("epsilon", 1e-5)
    normal = op("InstanceNormalization", grouped, ones, 0 * ones, epsilon=epsilon)
    # Before opset 21 the scale and bias were per group.
    normal = normal.reshape(x.shape[0], call[1].size, -1)
    return (normal * call[1].reshape(-1, 1) + call[2].reshape(-1, 1)).reshape(*x.shape)


def rms_norm(x: Tensor, scale: Tensor, call: Call) -> Tensor:
    axes = range(call.get("axis", -1) % x.ndim, x.ndim)
    return x / op("Sqrt", (x * x).mean(axes, keepdims=True) + call.get("epsilon", 1e-5)) * scale


def _lp_norm(call: Call) -> Tensor:
    x, axis = call[0], [call.get("axis", -1)]
    if call.get("p", 2) == 1:
        norm = op("Abs", x).sum(axis, keepdims=True)
    else:
        norm = op("ReduceL2", x, axis)
    return x / op("Where", op("Equal", norm, 0), 1, norm)


def _local_response_norm(call: Call) -> Tensor:
    x, size = call[0], call.get("size")
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], -1)
    window = np.full((1, 1, size, 1), call.get("alpha", 1e-4) / size)
    pads = [(size - 1) // 2, 0, size // 2, 0]
    energy = op("Conv", squares, window, [call.get("bias", 1.0)], pads=pads).reshape(*x.shape)
    return x * op("Pow", energy, constant(-call.get("beta", 0.75)))


def _space_to_depth(call: Call) -> Tensor:
    return to_depth(call[0], call.get("blocksize"), call.get("mode", "DCR"))


def _fourier(call: Call) -> Tensor:
    """As a matrix product: the feature maps that are transformed are a few dozen wide."""
    x, length, given = call[0], call.optional(1), call.optional(2)
    axis = known(given, "axis").item() if given else -2
    count, parts = x.shape[axis], x.shape[-1]
    size = known(length, "length").item() if length else None
    inverse, halved = bool(call.get("inverse")), bool(call.get("onesided"))
    forward, backward = (np.fft.rfft, np.fft.irfft) if halved else (np.fft.fft, np.fft.ifft)
    transform = backward if inverse else forward
    impulses = [np.eye(count), 1j * np.eye(count)][:parts]
    spectra = np.stack([transform(impulse, size) for impulse in impulses], 1)
    matrix = np.stack([spectra.real, spectra.imag][: 1 if inverse and halved else 2], -1)
    rows = swap(x, axis, -2)
    y = rows.reshape(-1, count * parts) @ matrix.reshape(count * parts, -1)
    return swap(y.reshape(*rows.shape[:-2], *matrix.shape[2:]), axis, -2)


def _image_scaler(call: Call) -> Tensor:
    return call[0] * call.get("scale", 1.0) + np.reshape(call.get("bias", 0.0), (-1, 1, 1))


LOWERINGS: dict[str, Lowering] = {
    "Constant": _constant,
    "Shape": _shape,
    "Size": _size,
    "Range": lambda call: op("Range", *(x.reshape() for x in call.operands)),
    "Log1p": lambda call: op("Log", call[0] + 1),
    "Expm1": lambda call: op("Exp", call[0]) - 1,
    "SpaceToDepth": _space_to_depth,
    "DFT": _fourier,
    "Cast": _cast,
    "CastLike": lambda call: cast(call[0], call[1].dtype),
    "Dropout": _dropout,
    "Split": _split,
    "Sum": functools.partial(_chain, "Add"),
    "Mean": lambda call: _chain("Add", call) / len(call.inputs),
    "Max": functools.partial(_chain, "Max"),
    "Min": functools.partial(_chain, "Min"),
    "ReduceMean": _reduce_mean,
    "ReduceL1": lambda call: _reduced(call, op("Abs", call[0])),
    "ReduceSumSquare": lambda call: _reduced(call, call[0] * call[0]),
    "ReduceLogSum": lambda call: op("Log", _reduced(call, call[0])),
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "RMSNormalization": lambda call: rms_norm(call[0], call[1], call),
    "LpNormalization": _lp_norm,
    "LRN": _local_response_norm,
    "ImageScaler": _image_scaler,
}
