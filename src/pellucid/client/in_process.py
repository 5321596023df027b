"""A channel that calls the handlers in this process, with no service and no Redis."""

import functools
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from google.longrunning.operations_proto_pb2 import Operation
from google.protobuf.message import Message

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

_CANCELLED = "The job was cancelled."


class _Work(NamedTuple):
    operation: Operation
    run: Callable[[Progress], Message]
    running: threading.Lock


class InProcessChannel(Channel):
    """A job runs on the first thread that waits for it, and takes no notice of a timeout.

    If that wait is interrupted, the next one starts the job again.
    """

    def __init__(self, settings: Settings, client_for: Callable[[str], "Client"]) -> None:
        self._context = LocalContext(settings, client_for)
        self._unfinished: dict[str, _Work] = {}
        self._ending = threading.Lock()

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
            work = _Work(operation, functools.partial(run, request), threading.Lock())
            self._unfinished[operation.name] = work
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
        def report(
            fraction: float, note: str = "", preview: Callable[[], bytes] | None = None
        ) -> None:
            if operation.done:
                raise CancelledError(_CANCELLED)
            progress(fraction, note, preview)

        if work := self._unfinished.get(operation.name):
            with work.running:
                if not operation.done:
                    try:
                        self._end(operation, work.run(report))
                    except PellucidError as error:
                        self._end(operation, error)
        return operation

    def refresh(self, operation: Operation) -> Operation:
        return operation

    def cancel(self, operation: Operation) -> None:
        self._end(operation, CancelledError(_CANCELLED))

    def close(self) -> None:
        for work in list(self._unfinished.values()):
            self.cancel(work.operation)

    def _end(self, operation: Operation, outcome: Message | PellucidError) -> None:
        """The first outcome stands."""
        with self._ending:
            if operation.done:
                return
            metadata = JobMetadata.FromString(operation.metadata.value)
            if isinstance(outcome, PellucidError):
                cancelled = isinstance(outcome, CancelledError)
                metadata.state = JobMetadata.CANCELLED if cancelled else JobMetadata.FAILED
                operation.error.CopyFrom(to_status(outcome))
            else:
                metadata.state, metadata.progress = JobMetadata.SUCCEEDED, 1
                operation.response.Pack(outcome)
            operation.metadata.Pack(metadata)
            operation.done = True
            del self._unfinished[operation.name]
