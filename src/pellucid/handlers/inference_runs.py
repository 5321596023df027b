"""One `ModelInfer` request: checked against the graph, run, and written as a response."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import (
    InvalidInputError,
    LimitExceededError,
    UnsupportedError,
    suggest,
)
from pellucid.handlers.inference_tensors import BYTES, datatype_of, read_tensor, write_tensors
from pellucid.progress import Progress
from pellucid.threads import budget
from pellucid.v1 import inference_pb2 as pb
from pellucid.vision.card import MAX_INPUT_EDGE
from pellucid.vision.model import Model
from pellucid.vision.network import Network, TensorSpec

MAX_BATCH = 128
MAX_OUTPUT_BYTES = 60 * 2**20
MAX_CLASSIFICATIONS = 100_000
Tensors = list[NDArray[Any]]


def infer(model: Model, request: pb.ModelInferRequest, progress: Progress) -> pb.ModelInferResponse:
    names = _output_names(request, model.network)
    feeds = _read_inputs(request, model.network)
    image = feeds[model.card.input]
    if image.dtype == object:
        rows = image.size
        outputs = _run_on_images(model, image.ravel().tolist(), names, progress)
    else:
        rows = len(image) if is_batched(model.network) else 0
        with contextlib.nullcontext() if model.session.is_brief(feeds) else budget():
            progress(0)  # The caller may have given up during the wait for a core.
            outputs = model.session.run(feeds, names)
    for position, wanted in enumerate(request.outputs):
        if "classification" in wanted.parameters:
            outputs[position] = _classified(model, wanted, outputs[position], rows)
    _check_size(sum(output.nbytes for output in outputs))
    response = pb.ModelInferResponse(id=request.id)
    raw = bool(request.raw_input_contents) or request.parameters["binary_data_output"].bool_param
    write_tensors(response, names, outputs, raw)
    return response


def dims(spec: TensorSpec) -> list[int]:
    """A shape as the protocol writes it, with -1 for an open size."""
    return [size or -1 for size in ((None,) if spec.shape is None else spec.shape)]


def is_batched(network: Network) -> bool:
    return all(spec.shape and spec.shape[0] is None for spec in (*network.inputs, *network.outputs))


def _output_names(request: pb.ModelInferRequest, network: Network) -> list[str]:
    known = [spec.name for spec in network.outputs]
    names = [wanted.name for wanted in request.outputs]
    for wanted in request.outputs:
        _refuse_shared_memory(wanted)
        if wanted.name not in known:
            raise InvalidInputError(
                f"The model has no output {wanted.name!r}. {suggest(wanted.name, known)}"
            )
    if len(set(names)) < len(names):
        raise InvalidInputError("An output is asked for twice. Name each once.")
    return names or known


def _read_inputs(request: pb.ModelInferRequest, network: Network) -> dict[str, NDArray[Any]]:
    specs, raws = {spec.name: spec for spec in network.inputs}, request.raw_input_contents
    if raws and len(raws) != len(request.inputs):
        raise InvalidInputError("Give raw contents for every input, or typed contents for all.")
    feeds = {}
    for position, tensor in enumerate(request.inputs):
        _refuse_shared_memory(tensor)
        if (spec := specs.get(tensor.name)) is None:
            raise InvalidInputError(
                f"The model has no input {tensor.name!r}. {suggest(tensor.name, specs)}"
            )
        if tensor.name in feeds:
            raise InvalidInputError(f"The input {tensor.name!r} is given twice. Give it once.")
        encoded = tensor.datatype == BYTES and spec is network.image
        images = np.prod(tensor.shape, dtype=float) if encoded else max(tensor.shape[:1], default=0)
        if images > MAX_BATCH or max(tensor.shape, default=0) > MAX_INPUT_EDGE:
            raise LimitExceededError(
                f"A request holds at most {MAX_BATCH} images of {MAX_INPUT_EDGE} pixels an edge, "
                f"and the shape of {tensor.name!r} is past that. Send fewer, or smaller."
            )
        values = feeds[tensor.name] = read_tensor(tensor, raws[position] if raws else None)
        if not encoded and not _fits(values, spec):
            raise InvalidInputError(
                f"The input {tensor.name!r} is {tensor.datatype} {list(values.shape)}, but the "
                f"model takes {datatype_of(spec.dtype)} {dims(spec)}. Send that, or "
                "images as BYTES."
            )
    if network.image.name not in feeds:
        raise InvalidInputError(f"The input {network.image.name!r} is missing. Add it.")
    return feeds


def _fits(values: NDArray[Any], spec: TensorSpec) -> bool:
    declared = values.shape if spec.shape is None else spec.shape
    if values.dtype != spec.dtype or values.ndim != len(declared):
        return False
    return all(size in (None, given) for size, given in zip(declared, values.shape, strict=True))


def _refuse_shared_memory(tensor: Any) -> None:
    if "shared_memory_region" in tensor.parameters:
        raise UnsupportedError("Shared memory is not served. Send the tensor in the request.")


def _run_on_images(
    model: Model, images: list[bytes], names: Sequence[str], progress: Progress
) -> Tensors:
    """Each image through the model's card and its graph, with the outputs joined as a batch."""
    model.card.require_scaling()

    def run(position: int) -> Tensors:
        progress(position / len(images))
        try:
            outputs = model.run(model.prepare(images[position]).tensor)
        except (InvalidInputError, LimitExceededError) as error:
            raise type(error)(f"Element {position} of {model.card.input!r}: {error}") from None
        _check_size(len(images) * sum(outputs[name].nbytes for name in names))
        return [outputs[name] for name in names]

    if len(images) == 1:
        with budget():
            return run(0)
    joined = []
    for name, rows in zip(
        names, zip(*budget().map(run, range(len(images))), strict=True), strict=True
    ):
        if {row.shape for row in rows} != {(1, *rows[0].shape[1:])}:
            raise InvalidInputError(
                f"The output {name!r} differs in shape between these images, or has no batch axis, "
                "so they cannot be answered together. Send one image a request."
            )
        joined.append(np.concatenate(rows))
    return joined


def _classified(model: Model, wanted: Any, output: NDArray[Any], rows: int) -> NDArray[Any]:
    """Triton's `value:index:label` texts: for each of `rows`, or for the whole of a lone output."""
    parameter = wanted.parameters["classification"]
    count = parameter.int64_param or parameter.uint64_param
    if count < 1 or output.dtype == object or output.size % (rows or 1):
        raise InvalidInputError("`classification` takes a count above 0, on an output of scores.")
    scores = output.reshape(rows or 1, -1).astype(np.float64)
    if len(scores) * min(count, scores.shape[1]) > MAX_CLASSIFICATIONS:
        raise LimitExceededError(f"The limit is {MAX_CLASSIFICATIONS:,} classes. Ask for fewer.")
    card = model.card
    labels = (
        card.labels if wanted.name == card.output and len(card.labels) == scores.shape[1] else ()
    )
    texts = [
        [f"{row[index]:f}:{index}" + (f":{labels[index]}" if labels else "") for index in best]
        for row, best in zip(
            scores, np.argsort(-scores, kind="stable")[:, :count].tolist(), strict=True
        )
    ]
    return np.array(texts if rows else texts[0], object)


def _check_size(nbytes: int) -> None:
    if nbytes > MAX_OUTPUT_BYTES:
        raise LimitExceededError(
            f"The outputs take {nbytes >> 20} MiB, and the limit is {MAX_OUTPUT_BYTES >> 20}. Send "
            "fewer or smaller images, or ask for fewer outputs."
        )
