"""Models saved at onnxruntime's highest optimisation level, put back in the plain layout.

Their tensors are shaped as usual, but stored in blocks of channels as wide as this processor's
vectors. Elementwise operators cannot tell, so only those that read the layout need undoing.
"""

import functools
from dataclasses import replace

import numpy as np

from pellucid.autodiff import runtime
from pellucid.autodiff.arrays import channels_first, channels_last, pad
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.lowering.fused import fused_conv
from pellucid.autodiff.lowering.windows import pool
from pellucid.autodiff.tensor import Tensor, constant, op

DOMAIN = "com.microsoft.nchwc"


@functools.cache
def _block() -> int:
    four_channels = runtime.Spec(np.dtype(np.float32), (1, 4, 1, 1))
    try:
        return runtime.run(f"{DOMAIN}.ReorderInput", [four_channels], 1, {})[0].shape[1]
    except ValueError:
        raise NotImplementedError("it was optimised for another processor") from None


def unblocked(call: Call) -> Call:
    """To broadcast, such a model reshapes a tensor to its true (N, C / block, H, W, block)."""
    shape = call[1].value if call.operator == "Reshape" else None
    if shape is None or len(shape) != 5 or shape[[0, 2, 3]].any() or shape[4] != _block():
        return call
    return Call("Unsqueeze", [call[0], constant([4])], {})


def _reorder_input(call: Call) -> Tensor:
    x = channels_first(call[0]) if call.get("channels_last") else call[0]
    return pad(x, [0, 0, 0], [-x.shape[1] % _block(), 0, 0])


def _reorder_output(call: Call) -> Tensor:
    y = call[0].slice(1, 0, call.get("channels"))
    return channels_last(y) if call.get("channels_last") else y


def _conv(call: Call) -> Tensor:
    filters, channels, *kernel = call[1].shape
    inner = _block() if channels >= _block() else 1
    stored = call[1].reshape(filters // _block(), channels // inner, -1, inner, _block())
    weights = stored.transpose(0, 4, 1, 3, 2).reshape(filters, channels, *kernel)
    return fused_conv(replace(call, inputs=[call[0], weights, *call.inputs[2:]]))


def _upsample(call: Call) -> Tensor:
    options = {"coordinate_transformation_mode": "asymmetric", **call.attributes}
    return op("Resize", call[0], None, options.pop("scales"), nearest_mode="floor", **options)


LOWERINGS: dict[str, Lowering] = {
    f"{DOMAIN}.ReorderInput": _reorder_input,
    f"{DOMAIN}.ReorderOutput": _reorder_output,
    f"{DOMAIN}.Conv": _conv,
    f"{DOMAIN}.Upsample": _upsample,
    f"{DOMAIN}.MaxPool": lambda call: pool(replace(call, operator="MaxPool")),
    f"{DOMAIN}.AveragePool": lambda call: pool(replace(call, operator="AveragePool")),
    f"{DOMAIN}.GlobalMaxPool": lambda call: op("GlobalMaxPool", call[0]),
    f"{DOMAIN}.GlobalAveragePool": lambda call: op("GlobalAveragePool", call[0]),
    "com.microsoft.NhwcMaxPool": lambda call: channels_last(
        pool(Call("MaxPool", [channels_first(call[0])], call.attributes))[0]
    ),
}
