"""A channel to the running services, which picks each call's port and raises our errors."""

import copy
import hashlib
import io
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc
from google.longrunning import operations_proto_pb2 as operations
from google.longrunning.operations_pb2_grpc import OperationsStub
from google.rpc import status_pb2

from pellucid.api import CHUNK_BYTES, HOSTS, SERVICES, Host
from pellucid.client.channel import Channel
from pellucid.client.connection import Connections
from pellucid.errors import PellucidError, UnavailableError
from pellucid.logs import caller
from pellucid.progress import Progress, silent
from pellucid.retries import retrying
from pellucid.settings import Settings
from pellucid.status import from_status
from pellucid.v1 import files_pb2
from pellucid.v1.common_pb2 import File
from pellucid.v1.files_pb2_grpc import FileServiceStub
from pellucid.v1.jobs_pb2 import JobMetadata

OUTAGE_SECONDS = 60  # How long a wait for a job outlasts the services being away.
_REPORT_SECONDS = 0.25
_QUIET_WAIT_SECONDS = 20


class RemoteChannel(Channel):
    def __init__(self, settings: Settings, timeout: float | None) -> None:
        self._connections = Connections(settings)
        self._timeout = timeout
        token = settings.admin_token or settings.token
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        named = (host for host in HOSTS if getattr(settings, f"{host}_address"))
        self._use_shared(next(named, "explain"))

    def unary_unary(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        host = self._host_of(path)

        def call(request: Any) -> Any:
            rpc = self._connections.rpc(host, "unary_unary", path, codecs)
            try:
                return rpc(request, self._timeout, self._call_metadata())
            except grpc.RpcError as error:
                raise self._translate(error, host) from None

        return call

    def unary_stream(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        host = self._host_of(path)

        def call(request: Any) -> Iterator[Any]:
            rpc = self._connections.rpc(host, "unary_stream", path, codecs)
            return self._responses(rpc, request, host, [])

        return call

    def stream_stream(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        host = self._host_of(path)

        def call(requests: Iterator[Any]) -> Iterator[Any]:
            rpc = self._connections.rpc(host, "stream_stream", path, codecs)
            failures: list[Exception] = []
            return self._responses(rpc, _guarded(requests, failures), host, failures)

        return call

    def stream_unary(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        call = self.stream_stream(path, **codecs)  # The same on the wire.
        return lambda requests: [*call(requests)].pop()

    def at(self, host: Host) -> "RemoteChannel":
        channel = copy.copy(self)
        channel._use_shared(host)
        return channel

    def on_behalf_of(self, authorization: str) -> "RemoteChannel":
        """This channel, sending another caller's authorization header in place of its own."""
        channel = copy.copy(self)
        channel._metadata = (("authorization", authorization),) if authorization else ()
        channel._use_shared(self._shared)
        return channel

    def store(self, content: Path | bytes, progress: Progress) -> File:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            size = file.seek(0, io.SEEK_END)
            if self._files.FindFile(files_pb2.FindFileRequest(digest=digest, size=size)).found:
                return File(digest=digest)
            file.seek(0)

            def chunks() -> Iterator[files_pb2.UploadFileRequest]:
                while chunk := file.read(CHUNK_BYTES):
                    yield files_pb2.UploadFileRequest(chunk=chunk)
                    progress(file.tell() / size)

            return File(digest=self._files.UploadFile(chunks()).digest)

    def fetch(self, digest: str) -> bytes:
        responses = self._files.DownloadFile(files_pb2.DownloadFileRequest(digest=digest))
        return b"".join(response.chunk for response in responses)

    def follow(
        self, operation: operations.Operation, timeout: float | None, progress: Progress
    ) -> operations.Operation:
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        step = _QUIET_WAIT_SECONDS if progress is silent else _REPORT_SECONDS
        step = min(step, (self._timeout or math.inf) / 2)
        while not operation.done:
            left = max(end - time.monotonic(), 0.001)
            request = operations.WaitOperationRequest(name=operation.name)
            request.timeout.FromMicroseconds(round(min(step, left) * 1e6))
            patiently = retrying(min(OUTAGE_SECONDS, left))
            operation = patiently(self._operations.WaitOperation, request)
            job = JobMetadata.FromString(operation.metadata.value)
            waiting = "waiting for a worker" if job.state == JobMetadata.QUEUED else ""
            preview = (lambda job=job: job.preview) if job.preview else None
            progress(job.progress, job.note or waiting, preview)
            if time.monotonic() >= end:
                break
        return operation

    def refresh(self, operation: operations.Operation) -> operations.Operation:
        return self._operations.GetOperation(operations.GetOperationRequest(name=operation.name))

    def cancel(self, operation: operations.Operation) -> None:
        self._operations.CancelOperation(operations.CancelOperationRequest(name=operation.name))

    def close(self) -> None:
        self._connections.close()

    def _use_shared(self, host: Host) -> None:
        self._shared = host
        self._files: FileServiceStub = FileServiceStub(self)  # type: ignore[call-overload]
        self._operations = OperationsStub(self)

    def _host_of(self, path: str) -> Host:
        service = SERVICES.get(path.split("/")[1])
        return (service and service.host) or self._shared

    def _call_metadata(self) -> tuple[tuple[str, str], ...]:
        request_id = caller.get().request_id
        return (*self._metadata, ("x-request-id", request_id)) if request_id else self._metadata

    def _responses(
        self, rpc: Any, sent: Any, host: Host, failures: list[Exception]
    ) -> Iterator[Any]:
        call = rpc(sent, self._timeout, self._call_metadata())
        try:
            yield from call
        except grpc.RpcError as error:
            if not failures:
                raise self._translate(error, host) from None
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def _translate(self, error: Any, host: Host) -> PellucidError:
        if details := dict(error.trailing_metadata() or ()).get("grpc-status-details-bin"):
            return from_status(status_pb2.Status.FromString(details))
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            address = self._connections.addresses[host]
            return UnavailableError(
                f"The {host} service at {address} cannot be reached. Start it with "
                "`pellucid up`, or check PELLUCID_ADDRESS and the TLS settings."
            )
        return from_status(status_pb2.Status(code=error.code().value[0], message=error.details()))


def _guarded(requests: Iterator[Any], failures: list[Exception]) -> Iterator[Any]:
    """gRPC would log an error raised here and hide it from the caller."""
    try:
        yield from requests
    except Exception as error:
        failures.append(error)
