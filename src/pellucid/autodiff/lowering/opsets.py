"""Nodes of any opset, restated in ours.

onnx.version_converter would copy every weight twice, and fails a whole model for one node that
the gradient may not even need.
"""

from dataclasses import replace

import numpy as np

from pellucid.autodiff import runtime
from pellucid.autodiff.lowering.call import Call
from pellucid.autodiff.tensor import constant, op

_RENAMED = {"Scatter": "ScatterElements", "DynamicSlice": "Slice"}
_INPUT_NAMES = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}


def upgrade(call: Call, opset: int) -> Call:
    operator = _RENAMED.get(call.operator, call.operator)
    call = replace(call, operator=operator, inputs=[*call.inputs], attributes={**call.attributes})
    if operator == "Upsample" or (operator == "Resize" and opset < 11):
        return _early_resize(call)
    if operator in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13:
        return _early_softmax(call)
    if operator == "RoiAlign" and opset < 16:
        call.attributes["coordinate_transformation_mode"] = "output_half_pixel"
    if operator == "DFT" and opset < 20:
        call.attributes.setdefault("axis", 1)
    _move_attributes_to_inputs(call)
    return call


def _move_attributes_to_inputs(call: Call) -> None:
    """Most changes between opsets turn an attribute into an input of the same name."""
    if (found := runtime.schema(call.operator)) is None:
        return
    positions = {parameter.name: i for i, parameter in enumerate(found.inputs)}
    for name in list(call.attributes):
        position = positions.get(_INPUT_NAMES.get((call.operator, name), name))
        if position is not None:
            value = call.attributes.pop(name)
            call.inputs += [None] * (position + 1 - len(call.inputs))
            if isinstance(value, float):
                call.inputs[position] = constant(value, call[0].dtype)
            else:
                call.inputs[position] = constant([value] if name == "k" else value, np.int64)


def _early_resize(call: Call) -> Call:
    scales = call.optional(1) or constant(call.get("scales"), np.float32)
    shrinks = scales.value is not None and (scales.value < 1).any()
    attributes = {
        "mode": call.get("mode", "nearest").replace("bilinear", "linear"),
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "ceil" if shrinks else "floor",
    }
    return Call("Resize", [call[0], None, scales], attributes)


def _early_softmax(call: Call) -> Call:
    """It once worked on all the axes from `axis` on, flattened."""
    x = call[0]
    axis = call.get("axis", 1) % x.ndim
    if all(n == 1 for n in x.shape[axis + 1 :]):
        return Call(call.operator, [x], {"axis": axis})
    flat = op(call.operator, op("Flatten", x, axis=axis), axis=1)
    return Call("Reshape", [flat, constant(x.shape)], {})
