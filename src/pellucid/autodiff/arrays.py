"""Array idioms that several rules and lowerings share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import helper

from pellucid.autodiff.runtime import Array
from pellucid.autodiff.tensor import Operand, Tensor, apply, constant, op

BLOCK = 8
"""onnxruntime's blocked layout groups this many channels, or a multiple, into a vector."""


def known(tensor: Tensor, what: str) -> Array:
    """The value of an argument that must not depend on the model's input."""
    if tensor.value is None:
        raise NotImplementedError(f"its {what} must be constant")
    return tensor.value


def cast(x: Tensor, dtype: Any = np.float32) -> Tensor:
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return x if x.dtype == dtype else op("Cast", x, to=to)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else op("Concat", *parts, axis=axis)


def plus(x: Tensor, *terms: Tensor | None) -> Tensor:
    """`x` and those of the optional terms that are present."""
    return sum((term for term in terms if term), x)


def shape_of(x: Tensor) -> Tensor:
    return constant(x.shape, np.int64) if x.is_static else op("Shape", x)


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    return x.reshape(*like.shape) if like.is_static else op("Reshape", x, shape_of(like))


def expand_like(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape == like.shape and x.is_static else op("Expand", x, shape_of(like))


def zeros(shape: Operand) -> Tensor:
    """Left for onnxruntime to fill, so that they take no room in the file."""
    return apply("ConstantOfShape", [shape], {}, fold=False)[0]


def pad(x: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    """Pad the last axes with zeros. A negative amount cuts."""
    for axis, start, end in zip(range(x.ndim - len(before), x.ndim), before, after, strict=True):
        if min(start, end) < 0:
            x = x.slice(axis, max(-start, 0), x.shape[axis] + min(end, 0))
    rest = [0] * (x.ndim - len(before))
    amounts = [max(n, 0) for n in (*rest, *before, *rest, *after)]
    if not any(amounts):
        return x
    if x.value is not None:
        return constant(np.pad(x.value, np.reshape(amounts, (2, -1)).T))
    return op("Pad", x, amounts)


def per_channel(x: Tensor, rank: int, axis: int = 1) -> Tensor:
    """A vector, shaped to broadcast along one axis of a tensor of `rank` axes."""
    return x.reshape(-1, *[1] * (rank - 1 - axis % rank))


def channel_sums(x: Tensor) -> Tensor:
    return x.sum([0, *range(2, x.ndim)])


def swap(x: Tensor, first: int = -1, second: int = -2) -> Tensor:
    perm = list(range(x.ndim))
    perm[first], perm[second] = perm[second], perm[first]
    return x.transpose(*perm)


def channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1)


def to_depth(x: Tensor, block: int, mode: str) -> Tensor:
    """The inverse of DepthToSpace."""
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    perm = (0, 1, 3, 5, 2, 4) if mode == "CRD" else (0, 3, 5, 1, 2, 4)
    return blocks.transpose(*perm).reshape(batch, -1, height // block, width // block)


def ramp(x: Tensor, slope: float, offset: float) -> Tensor:
    """`slope * x + offset`, clipped to [0, 1].

    onnxruntime keeps activations in a blocked layout between convolutions, but only through Add,
    Mul and a few activations, this one among them. A comparison would cost two changes of layout.
    """
    return op("HardSigmoid", x, alpha=slope, beta=offset)


def scaled(x: Tensor, factor: ArrayLike, shift: ArrayLike = 0.0) -> Tensor:
    """`factor * x + shift` for each channel, as a convolution, which keeps the blocked layout."""
    channels = x.shape[1]
    weights = np.broadcast_to(factor, channels).reshape(-1, *[1] * (x.ndim - 1))
    return op("Conv", x, weights, np.broadcast_to(shift, channels), group=channels)


STEEP = 2.0**100


def positive(x: Tensor) -> Tensor:
    """1 where x > 0, else 0."""
    return ramp(x, STEEP, 0.0)


def indicator(comparison: str, a: Operand, b: Operand) -> Tensor:
    return cast(op(comparison, a, b))
