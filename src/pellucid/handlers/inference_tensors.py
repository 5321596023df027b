"""Tensors as the Open Inference Protocol carries them, to and from numpy."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.v1 import inference_pb2 as pb

BYTES = "BYTES"
_LENGTH = struct.Struct("<I")
_MAX_AXES = 8
Input = pb.ModelInferRequest.InferInputTensor


class _Datatype(NamedTuple):
    dtype: np.dtype[Any]
    field: str  # Of `InferTensorContents`. Empty where the type can only travel raw.


_DATATYPES = {
    name: _Datatype(np.dtype(dtype), field and f"{field}_contents")
    for name, dtype, field in [
        ("BOOL", "?", "bool"),
        ("INT8", "i1", "int"),
        ("INT16", "<i2", "int"),
        ("INT32", "<i4", "int"),
        ("INT64", "<i8", "int64"),
        ("UINT8", "u1", "uint"),
        ("UINT16", "<u2", "uint"),
        ("UINT32", "<u4", "uint"),
        ("UINT64", "<u8", "uint64"),
        ("FP16", "<f2", ""),
        ("FP32", "<f4", "fp32"),
        ("FP64", "<f8", "fp64"),
        (BYTES, "O", "bytes"),
    ]
}
_NAMES = {datatype.dtype: name for name, datatype in _DATATYPES.items()}


def datatype_of(dtype: np.dtype[Any] | str) -> str:
    if name := _NAMES.get(np.dtype(dtype)):
        return name
    raise UnsupportedError(f"The protocol cannot carry {dtype}. Export the model with float32.")


def read_tensor(tensor: Input, raw: bytes | None) -> NDArray[Any]:
    """An input, from its entry in `raw_input_contents` or else from its typed contents."""
    if (datatype := _DATATYPES.get(tensor.datatype)) is None:
        raise InvalidInputError(
            f"{tensor.datatype[:40]!r} is not a datatype. Choose from: {', '.join(_DATATYPES)}."
        )
    shape = tuple(tensor.shape)
    if len(shape) > _MAX_AXES or min(shape, default=1) < 1:
        raise InvalidInputError(
            f"The input {tensor.name!r} needs a shape of up to {_MAX_AXES} sizes, each 1 or more."
        )
    count = math.prod(shape)
    if raw is None:
        values = _typed(tensor, datatype)
    elif tensor.datatype == BYTES:
        values = np.array(_split(raw, count, tensor.name), object)
    elif len(raw) == count * datatype.dtype.itemsize:
        values = np.frombuffer(raw, datatype.dtype)
    else:
        raise InvalidInputError(
            f"The input {tensor.name!r} has {len(raw)} bytes, but {tensor.datatype} of shape "
            f"{list(shape)} takes {count * datatype.dtype.itemsize}. Correct one of them."
        )
    if len(values) != count:
        raise InvalidInputError(
            f"The input {tensor.name!r} has {len(values)} elements, but its shape {list(shape)} "
            f"takes {count}. Send them raw, or in `{datatype.field}`."
        )
    return values.reshape(shape)


def write_tensors(
    response: pb.ModelInferResponse,
    names: Sequence[str],
    tensors: Sequence[NDArray[Any]],
    raw: bool,
) -> None:
    raw = raw or any(tensor.dtype == np.float16 for tensor in tensors)
    for name, tensor in zip(names, tensors, strict=True):
        datatype = datatype_of(tensor.dtype)
        output = response.outputs.add(name=name, datatype=datatype, shape=tensor.shape)
        if datatype == BYTES:
            values = [text.encode() for text in tensor.flat]
            if raw:
                response.raw_output_contents.append(
                    b"".join(_LENGTH.pack(len(value)) + value for value in values)
                )
            else:
                output.contents.bytes_contents.extend(values)
        elif raw:
            response.raw_output_contents.append(tensor.tobytes())
        else:
            getattr(output.contents, _DATATYPES[datatype].field).extend(tensor.ravel().tolist())


def _typed(tensor: Input, datatype: _Datatype) -> NDArray[Any]:
    if not datatype.field:
        raise InvalidInputError(f"{tensor.datatype} has no typed field. Send it raw.")
    try:
        return np.array(getattr(tensor.contents, datatype.field)[:], datatype.dtype)
    except OverflowError:
        raise InvalidInputError(
            f"The input {tensor.name!r} holds a number that {tensor.datatype} cannot. Correct it."
        ) from None


def _split(raw: bytes, count: int, name: str) -> list[bytes]:
    elements: list[bytes] = []
    end = 0
    while len(elements) < count and end + _LENGTH.size <= len(raw):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        elements.append(raw[start:end])
    if end != len(raw) or len(elements) != count:
        raise InvalidInputError(
            f"The input {name!r} is not {count} BYTES element(s). Put each one's length before it, "
            "as 4 little-endian bytes."
        )
    return elements
