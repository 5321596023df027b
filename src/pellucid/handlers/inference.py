"""The Open Inference Protocol (KServe v2), with Triton's extensions for clients."""

import importlib.metadata
from collections.abc import Iterator

from pellucid.errors import (
    CancelledError,
    DeadlineExceededError,
    PellucidError,
    UnavailableError,
)
from pellucid.handlers.context import Handler
from pellucid.handlers.inference_runs import MAX_BATCH, dims, infer, is_batched
from pellucid.handlers.inference_tensors import BYTES, datatype_of
from pellucid.progress import Progress
from pellucid.threads import budget
from pellucid.v1 import catalog_pb2
from pellucid.v1 import inference_pb2 as pb
from pellucid.vision.model import Model

_PLATFORM = "onnxruntime_onnx"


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
                described.add(name=spec.name, datatype=datatype_of(spec.dtype), shape=dims(spec))
        return response

    def model_config(
        self, request: pb.ModelConfigRequest, progress: Progress
    ) -> pb.ModelConfigResponse:
        model, name, _ = self._load(request.name, request.version)
        network, batched = model.network, is_batched(model.network)
        config = pb.ModelConfiguration(
            name=name, platform=_PLATFORM, backend="onnxruntime", max_batch_size=MAX_BATCH * batched
        )
        for specs, described in (network.inputs, config.input), (network.outputs, config.output):
            for spec in specs:
                data_type = "TYPE_" + datatype_of(spec.dtype).replace(BYTES, "STRING")
                described.add(name=spec.name, data_type=data_type, dims=dims(spec)[batched:])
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
        response = infer(model, request, progress)
        response.model_name, response.model_version = name, version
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
