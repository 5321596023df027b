"""Quantised operators, simulated in float32.

A quantised activation becomes a float tensor of the same whole numbers. Gradients pass straight
through its rounding and its saturation, or a logit past the calibrated range would have none.
The exceptions are a range from 0, and from 0 to 6: quantisers fold ReLU and ReLU6 into those.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from pellucid.autodiff.arrays import (
    cast,
    channels_first,
    channels_last,
    concat,
    known,
    per_channel,
    plus,
    swap,
)
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.lowering.opsets import upgrade
from pellucid.autodiff.lowering.windows import conv, pool
from pellucid.autodiff.tensor import Tensor, constant, op, stop_gradient


def _floats(x: Tensor) -> Tensor:
    return cast(x) if x.value is None else constant(x.value, np.float32)


def match_types(call: Call) -> None:
    """Bytes that meet a quantised activation, as in Pad or Concat, become floats too."""
    if call.operator != "Where" and any(x.dtype == np.float32 for x in call.operands[:1]):
        call.inputs = [
            x and (_floats(x) if x.dtype in (np.uint8, np.int8) else x) for x in call.inputs
        ]


def _spread(parameter: Tensor, x: Tensor, axis: int, block: int) -> Tensor:
    """A scale or zero point, shaped to broadcast against `x`."""
    parameter = _floats(parameter)
    if parameter.size == 1:
        return parameter.reshape()
    if block:
        return op("Gather", parameter, np.arange(x.shape[axis]) // block, axis=axis)
    return per_channel(parameter, x.ndim, axis) if parameter.ndim == 1 else parameter


def _centred(q: Tensor, zero: Tensor | None, axis: int = 1, block: int = 0) -> Tensor:
    if zero is None or (zero.value is not None and not zero.value.any()):
        return _floats(q)
    return _floats(q) - _spread(zero, q, axis, block)


def _real(q: Tensor, scale: Tensor, zero: Tensor | None, axis: int = 1, block: int = 0) -> Tensor:
    return _centred(q, zero, axis, block) * _spread(scale, q, axis, block)


def _levels(x: Tensor, scale: Tensor, zero: Tensor | None, axis: int = 1, block: int = 0) -> Tensor:
    zero = zero or constant(0, np.uint8)
    if zero.dtype.kind == "f":
        raise NotImplementedError("activations are quantised to floats; use integers or float16")
    limits = ml_dtypes.iinfo(zero.dtype)
    offset = _spread(zero, x, axis, block)
    low, high = float(limits.min) - offset, float(limits.max) - offset
    scaled = x / _spread(scale, x, axis, block)
    if offset.ndim:
        clipped = scaled + stop_gradient(op("Min", op("Max", scaled, low), high) - scaled)
    elif low.value != 0:
        clipped = op("StraightThroughClip", scaled, low, high)
    elif (top := (high * scale).value) is not None and np.allclose(top, 6, rtol=0.01):
        clipped = op("Clip", scaled, low, high)
    else:
        clipped = op("StraightThroughClip", op("Clip", scaled, low), None, high)
    return op("StraightThroughRound", clipped) + offset


def _quantize(call: Call) -> Tensor:
    dtype = helper.tensor_dtype_to_np_dtype(call.get("output_dtype") or TensorProto.UINT8)
    zero = call.optional(2) or constant(0, dtype)
    return _levels(call[0], call[1], zero, call.get("axis", 1), call.get("block_size", 0))


def _dequantize(call: Call) -> Tensor:
    return _real(call[0], call[1], call.optional(2), call.get("axis", 1), call.get("block_size", 0))


def _dynamic_quantize(call: Call) -> Sequence[Tensor]:
    fixed = stop_gradient(call[0])
    low = op("Min", op("ReduceMin", fixed, keepdims=0), 0)
    high = op("Max", op("ReduceMax", fixed, keepdims=0), 0)
    scale = op("Where", op("Equal", high, low), 1, (high - low) / 255)
    zero = op("Round", -low / scale)
    levels = op("StraightThroughRound", call[0] / scale) + zero
    return [op("StraightThroughClip", levels, 0, 255), scale, zero]


def _conv_integer(call: Call) -> Tensor:
    x, weights = _centred(call[0], call.optional(2)), _centred(call[1], call.optional(3), axis=0)
    return conv(Call("Conv", [x, weights], call.attributes))


def _in_its_layout(call: Call, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    return channels_last(compute(channels_first(x))) if call.get("channels_last") else compute(x)


def _qlinear_conv(call: Call) -> Tensor:
    weights = _real(call[3], call[4], call[5], axis=0)
    bias = (given := call.optional(8)) and _floats(given) * call[1] * call[4]
    y = _in_its_layout(
        call, _operand(call, 0), lambda x: conv(Call("Conv", [x, weights, bias], call.attributes))
    )
    return _levels(y, call[6], call[7])


def _operand(call: Call, first: int, axis: int = 1) -> Tensor:
    """The real values of an input that is followed by its scale and zero point."""
    return _real(call[first], call[first + 1], call.optional(first + 2), axis)


def _binary(operator: str) -> Lowering:
    return lambda call: _levels(
        op(operator, _operand(call, 0, -2), _operand(call, 3, -1)), call[6], call.optional(7)
    )


def _unary(compute: Callable[[Call, Tensor], Tensor]) -> Lowering:
    def lower(call: Call) -> Tensor:
        y = _in_its_layout(call, _operand(call, 0), lambda x: compute(call, x))
        return _levels(y, call[3], call.optional(4))

    return lower


def _softmax(call: Call, x: Tensor) -> Tensor:
    plain = Call("Softmax", [x], {"axis": call.get("axis", -1)})
    return upgrade(plain, call.get("opset")).unchanged()[0]


def _qlinear_concat(call: Call) -> Tensor:
    parts = [_operand(call, first) for first in range(2, len(call.inputs), 3)]
    return _levels(concat(parts, call.get("axis")), call[0], call[1])


def _qgemm(call: Call) -> Tensor:
    a, b = _operand(call, 0), _operand(call, 3, axis=0 if call.get("transB") else 1)
    y = (swap(a) if call.get("transA") else a) @ (swap(b) if call.get("transB") else b)
    if bias := call.optional(6):
        y = y + _floats(bias) * call[1] * call[4]
    y = y * call.get("alpha", 1.0)
    return _levels(y, call[7], call.optional(8)) if call.optional(7) else y


def _matmul_integer(call: Call) -> Tensor:
    return _centred(call[0], call.optional(2), -2) @ _centred(call[1], call.optional(3), -1)


def _matmul_to_float(call: Call) -> Tensor:
    a = _real(call[0], call[2], call.optional(4), -1)
    return plus(a @ _real(call[1], call[3], call.optional(5), -1), call.optional(6))


def _dynamic_matmul(call: Call) -> Tensor:
    levels, scale, zero = _dynamic_quantize(call)
    return plus(_real(levels, scale, zero) @ _operand(call, 1, -1), call.optional(4))


def _matmul_n_bits(call: Call) -> Tensor:
    rows, columns, bits = call.get("N"), call.get("K"), call.get("bits", 4)
    if call.optional(4):
        raise NotImplementedError("its weights are reordered by group")

    def unpacked(packed: Tensor) -> Tensor:
        octets = known(packed, "weights").reshape(rows, -1, 1)
        fields = octets >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
        return constant(fields.reshape(rows, -1), np.float32)

    scale, zero = call[2].reshape(rows, -1), call.optional(3) or constant(2.0 ** (bits - 1))
    if zero.ndim:
        zero = zero.reshape(rows, -1) if zero.dtype.kind == "f" else unpacked(zero)
    weights = _real(unpacked(call[1]).slice(1, 0, columns), scale, zero, 1, call.get("block_size"))
    return plus(call[0] @ swap(weights), call.optional(5))


LOWERINGS: dict[str, Lowering] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
    "ConvInteger": _conv_integer,
    "MatMulInteger": _matmul_integer,
    "QLinearConv": _qlinear_conv,
    "QLinearMatMul": _binary("MatMul"),
    "com.microsoft.QuantizeLinear": _quantize,
    "com.microsoft.DequantizeLinear": _dequantize,
    "com.microsoft.QLinearConv": _qlinear_conv,
    "com.microsoft.QLinearAdd": _binary("Add"),
    "com.microsoft.QLinearMul": _binary("Mul"),
    "com.microsoft.QLinearConcat": _qlinear_concat,
    "com.microsoft.QLinearSigmoid": _unary(lambda _, x: op("Sigmoid", x)),
    "com.microsoft.QLinearLeakyRelu": _unary(lambda c, x: op("LeakyRelu", x, **c.attributes)),
    "com.microsoft.QLinearSoftmax": _unary(_softmax),
    "com.microsoft.QLinearGlobalAveragePool": _unary(lambda _, x: op("GlobalAveragePool", x)),
    "com.microsoft.QLinearAveragePool": _unary(
        lambda call, x: pool(replace(call, operator="AveragePool", inputs=[x]))[0]
    ),
    "com.microsoft.QGemm": _qgemm,
    "com.microsoft.MatMulIntegerToFloat": _matmul_to_float,
    "com.microsoft.DynamicQuantizeMatMul": _dynamic_matmul,
    "com.microsoft.MatMulNBits": _matmul_n_bits,
}
