"""The Open Inference Protocol (KServe v2), with Triton's extensions for clients."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import (
    CancelledError,
    DeadlineExceededError,
    InvalidInputError,
    LimitExceededError,
    PellucidError,
    UnavailableError,
    UnsupportedError,
    suggest,
)
from pellucid.handlers.context import Handler
from pellucid.handlers.inference_tensors import BYTES, datatype_of, read_tensor, write_tensors
from pellucid.progress import Progress
from pellucid.threads import budget
from pellucid.v1 import catalog_pb2
from pellucid.v1 import inference_pb2 as pb
from pellucid.vision.card import MAX_INPUT_EDGE
from pellucid.vision.model import Model
from pellucid.vision.network import Network, TensorSpec

MAX_BATCH = 128
MAX_OUTPUT_BYTES = 60 * 2**20
MAX_CLASSIFICATIONS = 100_000
_PLATFORM = "onnxruntime_onnx"
Tensors = list[NDArray[Any]]


class InferenceHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["GRPCInferenceService"]

    def server_live(
        self, request: pb.ServerLiveRequest, progress: Progress
    ) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=True)

    def server_ready(
        self, request: pb.ServerReadyRequest, progress: Progress
    ) -> pb.ServerReadyResponse:
        try:
            self.context.list_models()
        except UnavailableError:
            return pb.ServerReadyResponse(ready=False)
        return pb.ServerReadyResponse(ready=True)

    def model_ready(
        self, request: pb.ModelReadyRequest, progress: Progress
    ) -> pb.ModelReadyResponse:
        try:
            return pb.ModelReadyResponse(
                ready=bool(self._load(request.name, request.version)[0].session)
            )
        except PellucidError:
            return pb.ModelReadyResponse(ready=False)

    def server_metadata(
        self, request: pb.ServerMetadataRequest, progress: Progress
    ) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(
            name="pellucid",
            version=importlib.metadata.version("pellucid"),
            extensions=["classification", "model_configuration", "model_repository"],
        )

    def model_metadata(
        self, request: pb.ModelMetadataRequest, progress: Progress
    ) -> pb.ModelMetadataResponse:
        model, name, _ = self._load(request.name, request.version)
        versions = [str(each.version) for each in self._catalog() if each.name == name]
        response = pb.ModelMetadataResponse(name=name, versions=versions, platform=_PLATFORM)
        network = model.network
        for specs, described in (
            (network.inputs, response.inputs),
            (network.outputs, response.outputs),
        ):
            for spec in specs:
                described.add(name=spec.name, datatype=datatype_of(spec.dtype), shape=_dims(spec))
        return response

    def model_config(
        self, request: pb.ModelConfigRequest, progress: Progress
    ) -> pb.ModelConfigResponse:
        model, name, _ = self._load(request.name, request.version)
        network, batched = model.network, _is_batched(model.network)
        config = pb.ModelConfiguration(
            name=name, platform=_PLATFORM, backend="onnxruntime", max_batch_size=MAX_BATCH * batched
        )
        for specs, described in (network.inputs, config.input), (network.outputs, config.output):
            for spec in specs:
                data_type = "TYPE_" + datatype_of(spec.dtype).replace(BYTES, "STRING")
                described.add(name=spec.name, data_type=data_type, dims=_dims(spec)[batched:])
        if batched:
            layout = pb.ModelConfiguration.Format.Value(f"FORMAT_{model.card.layout}")
            config.input[network.inputs.index(network.image)].format = layout
        return pb.ModelConfigResponse(config=config)

    def repository_index(
        self, request: pb.RepositoryIndexRequest, progress: Progress
    ) -> pb.RepositoryIndexResponse:
        response = pb.RepositoryIndexResponse()
        for each in self._catalog():
            response.models.add(name=each.name, version=str(each.version), state="READY")
        return response

    def model_infer(
        self, request: pb.ModelInferRequest, progress: Progress
    ) -> pb.ModelInferResponse:
        model, name, version = self._load(request.model_name, request.model_version)
        names = _output_names(request, model.network)
        feeds = _read_inputs(request, model.network)
        image = feeds[model.card.input]
        if encoded := image.dtype == object:
            outputs = _run_on_images(model, image.ravel().tolist(), names, progress)
        else:
            with budget():
                progress(0)  # The caller may have given up during the wait for a core.
                outputs = model.session.run(feeds, names)
        for position, wanted in enumerate(request.outputs):
            if "classification" in wanted.parameters:
                rows = (
                    len(image.ravel() if encoded else image)
                    if encoded or _is_batched(model.network)
                    else None
                )
                outputs[position] = _classified(model, wanted, outputs[position], rows)
        _check_size(sum(output.nbytes for output in outputs))
        response = pb.ModelInferResponse(model_name=name, model_version=version, id=request.id)
        raw = (
            bool(request.raw_input_contents) or request.parameters["binary_data_output"].bool_param
        )
        write_tensors(response, names, outputs, raw)
        return response

    def model_stream_infer(
        self, requests: Iterator[pb.ModelInferRequest], progress: Progress
    ) -> Iterator[pb.ModelStreamInferResponse]:
        def answer(request: pb.ModelInferRequest) -> pb.ModelStreamInferResponse:
            try:
                return pb.ModelStreamInferResponse(
                    infer_response=self.model_infer(request, progress)
                )
            except (CancelledError, DeadlineExceededError):
                raise
            except PellucidError as error:
                failed = pb.ModelInferResponse(id=request.id)
                return pb.ModelStreamInferResponse(error_message=str(error), infer_response=failed)

        return budget().stream(answer, requests)

    def _load(self, name: str, version: str) -> tuple[Model, str, str]:
        loaded = self.context.vision_model(f"{name}@{version}" if version else name)
        name, _, version = loaded.name.partition("@")
        return loaded.model, name, version

    def _catalog(self) -> list[catalog_pb2.Model]:
        return [
            each for each in self.context.list_models() if each.family == catalog_pb2.FAMILY_VISION
        ]


def _dims(spec: TensorSpec) -> list[int]:
    return [size or -1 for size in ((None,) if spec.shape is None else spec.shape)]


def _is_batched(network: Network) -> bool:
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
                f"model takes {datatype_of(spec.dtype)} {_dims(spec)}. Send that, or "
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


def _classified(model: Model, wanted: Any, output: NDArray[Any], rows: int | None) -> NDArray[Any]:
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
