"""A channel that calls the handlers in this process, with no service and no Redis."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.longrunning.operations_proto_pb2 import Operation

from pellucid.api import Host
from pellucid.client.channel import Channel
from pellucid.errors import CancelledError, PellucidError
from pellucid.handlers.local import LocalContext
from pellucid.handlers.methods import method_at
from pellucid.progress import Progress, silent
from pellucid.settings import Settings
from pellucid.status import to_status
from pellucid.v1.common_pb2 import File
from pellucid.v1.jobs_pb2 import JobMetadata

if TYPE_CHECKING:
    from pellucid.client import Client


class InProcessChannel(Channel):
    """A job runs when it is waited for, on the waiting thread, and to its end."""

    def __init__(self, settings: Settings, client_for: Callable[[str], "Client"]) -> None:
        self._context = LocalContext(settings, client_for)
        self._waiting: dict[str, Callable[[Progress], Any]] = {}

    def unary_unary(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
        def call(request: Any) -> Any:
            method = method_at(path)
            handler = method.handler(self._context)
            run = getattr(handler, method.attribute)
            if not method.is_job:
                return run(request, silent)
            queue = getattr(handler, f"admit_{method.attribute}")(request)
            operation = Operation(name=secrets.token_hex(10))
            kind = path.rpartition("/")[2]
            operation.metadata.Pack(
                JobMetadata(id=operation.name, state=JobMetadata.QUEUED, kind=kind, queue=queue)
            )
            self._waiting[operation.name] = lambda progress: run(request, progress)
            return operation

        return call

    def at(self, host: Host) -> Channel:
        return self

    def store(self, content: Path | bytes, progress: Progress) -> File:
        if isinstance(content, bytes):
            return File(data=content)
        return File(digest=str(content.resolve()))

    def fetch(self, digest: str) -> bytes:
        return Path(digest).read_bytes()

    def follow(self, operation: Operation, timeout: float | None, progress: Progress) -> Operation:
        run = self._waiting.pop(operation.name, None)
        try:
            if run is None:
                raise CancelledError("The job was cancelled.")
            operation.response.Pack(run(progress))
        except PellucidError as error:
            _end(operation, error)
        else:
            _end(operation, None)
        return operation

    def refresh(self, operation: Operation) -> Operation:
        return operation

    def cancel(self, operation: Operation) -> None:
        if self._waiting.pop(operation.name, None):
            _end(operation, CancelledError("The job was cancelled."))

    def close(self) -> None:
        self._waiting.clear()


def _end(operation: Operation, error: PellucidError | None) -> None:
    metadata = JobMetadata.FromString(operation.metadata.value)
    if error is None:
        metadata.state, metadata.progress = JobMetadata.SUCCEEDED, 1
    else:
        cancelled = isinstance(error, CancelledError)
        metadata.state = JobMetadata.CANCELLED if cancelled else JobMetadata.FAILED
        operation.error.CopyFrom(to_status(error))
    operation.metadata.Pack(metadata)
    operation.done = True
