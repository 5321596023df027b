"""Convolutions and pools, with their geometry spelled out so that no rule need work it out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pellucid.autodiff.arrays import pad
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.runtime import UNKNOWN
from pellucid.autodiff.tensor import Tensor, apply, constant, op


def geometry(call: Call, kernel: Sequence[int]) -> dict[str, Any]:
    """Explicit `kernel_shape`, `strides`, `dilations` and `pads`."""
    rank = len(kernel)
    strides = np.array(call.get("strides") or [1] * rank)
    dilations = np.array(call.get("dilations") or [1] * rank)
    pads = call.get("pads") or [0] * 2 * rank
    auto_pad = call.get("auto_pad", "NOTSET")
    size = np.array(call[0].shape[2:])
    extent = (np.array(kernel) - 1) * dilations + 1
    excess = None
    if call.operator == "ConvTranspose":
        full = strides * (size - 1) + extent + call.get("output_padding", 0)
        if wanted := call.get("output_shape"):
            excess = full - wanted[-rank:]
        elif auto_pad.startswith("SAME"):
            excess = np.maximum(full - size * strides, 0)
    elif auto_pad.startswith("SAME"):
        excess = np.maximum((-(-size // strides) - 1) * strides + extent - size, 0)
    if excess is not None:
        half = np.maximum(excess, 0) // 2
        before = half if auto_pad == "SAME_UPPER" else np.maximum(excess, 0) - half
        pads = [*before.tolist(), *(excess - before).tolist()]
    elif auto_pad == "VALID":
        pads = [0] * 2 * rank
    return {
        "kernel_shape": list(kernel),
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": pads,
    }


def _checked(y: Tensor) -> Tensor:
    if min(y.shape[2:]) < 1 and all(x.is_static for x in y.node.operands):
        raise ValueError("the input is smaller than the kernel")
    return y


def conv(call: Call) -> Tensor:
    x, weights, group = call[0], call[1], call.get("group", 1)
    if x.shape[1] not in (UNKNOWN, weights.shape[1] * group):
        raise ValueError(f"it needs {weights.shape[1] * group} channels")
    return _checked(op("Conv", *call.inputs[:3], group=group, **geometry(call, weights.shape[2:])))


def _conv_transpose(call: Call) -> Tensor:
    window = geometry(call, call[1].shape[2:])
    rank = call[0].ndim - 2
    before, after = window["pads"][:rank], np.array(window["pads"][rank:])
    # An `output_shape` larger than the kernel reaches is output padding by another name.
    window["output_padding"] = (call.get("output_padding", 0) + np.maximum(-after, 0)).tolist()
    window["pads"] = [*before, *np.maximum(after, 0).tolist()]
    return op("ConvTranspose", *call.inputs, group=call.get("group", 1), **window)


def pool(call: Call) -> Sequence[Tensor]:
    window = geometry(call, call.get("kernel_shape"))
    kept = ("ceil_mode", "count_include_pad", "storage_order")
    window |= {name: call.get(name) for name in kept if call.get(name)}
    outputs = apply(call.operator, [call[0]], window, call.count)
    _checked(outputs[0])
    return outputs


def _max_unpool(call: Call) -> Tensor:
    (y,) = call.unchanged()
    if (size := call.optional(2)) and size.value is not None:  # Inference does not read it.
        y.node.specs = [y.spec._replace(shape=tuple(size.value.tolist()))]
    return y


def _lp_pool(call: Call) -> Tensor:
    x, p = call[0], float(call.get("p", 2))
    kernel = call.get("kernel_shape", x.shape[2:])
    window = geometry(call, kernel)
    powers = op("Pow", op("Abs", x), constant(p))
    if call.get("ceil_mode"):
        count = np.array(pool(Call("MaxPool", [x], call.attributes))[0].shape[2:])
        reach = (count - 1) * window["strides"] + (np.array(kernel) - 1) * window["dilations"] + 1
        beyond = reach - x.shape[2:] - np.reshape(window["pads"], (2, -1)).sum(0)
        powers = pad(powers, [0] * len(kernel), np.maximum(beyond, 0).tolist())
    sums = op("Conv", powers, np.ones((x.shape[1], 1, *kernel)), group=x.shape[1], **window)
    return op("Pow", op("Max", sums, np.finfo(np.float32).tiny), constant(1 / p))


LOWERINGS: dict[str, Lowering] = {
    "Conv": conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": pool,
    "AveragePool": pool,
    "MaxUnpool": _max_unpool,
    "LpPool": _lp_pool,
    "GlobalLpPool": _lp_pool,
}
