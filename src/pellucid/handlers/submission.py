"""From a job's request to its record, and from its record to the operation that callers see."""

import hashlib
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.longrunning.operations_proto_pb2 import Operation
from google.protobuf.message import Message

from pellucid.errors import ConflictError, require_extra
from pellucid.handlers.methods import Method
from pellucid.handlers.served import ServedContext
from pellucid.logs import caller, log
from pellucid.status import from_item_error, to_status
from pellucid.store import Store
from pellucid.store.blobs import IN_REDIS_BYTES
from pellucid.store.jobs import JobRecord, Order
from pellucid.v1.common_pb2 import File, ItemError
from pellucid.v1.jobs_pb2 import JobMetadata

_FILES_AT_ONCE = 8
_ID_DIGITS = 20


def submit(context: ServedContext, method: Method, request: Any) -> Operation:
    store = context.store
    request_id = request.request_id or secrets.token_hex(16)
    job_id = _digest(request_id.encode())[:_ID_DIGITS]
    fingerprint = _digest(method.path.encode() + request.SerializeToString(deterministic=True))
    record = store.jobs.find(job_id) or _accept(context, method, request, job_id, fingerprint)
    if record.order.fingerprint != fingerprint:
        raise ConflictError(
            f"The request id {request_id[:100]!r} was used for a different request, the job "
            f"{job_id}. Give each request its own id."
        )
    return operation_of(record, store)


def operation_of(record: JobRecord, store: Store | None) -> Operation:
    """Without a store, the result and the preview are left out."""
    metadata = JobMetadata(
        id=record.id,
        state=JobMetadata.State.Value(record.state),
        kind=record.order.method.rpartition("/")[2],
        models=[manifest.reference for manifest in record.order.models.values()],
        queue=record.queue,
        progress=record.progress,
        note=record.note,
        attempts=record.attempts,
        preview=record.preview if store else b"",
    )
    metadata.create_time.FromMicroseconds(round(record.created * 1e6))
    if record.ended:
        metadata.end_time.FromMicroseconds(round(record.ended * 1e6))
    operation = Operation(name=record.id, done=record.ended is not None)
    operation.metadata.Pack(metadata)
    if record.reason:
        error = from_item_error(ItemError(reason=record.reason, message=record.error))
        operation.error.CopyFrom(to_status(error))
    elif record.result and store:
        operation.response.ParseFromString(store.blobs.unpack(record.result))
    return operation


def _accept(
    context: ServedContext, method: Method, request: Any, job_id: str, fingerprint: str
) -> JobRecord:
    store = context.store
    store.blobs.require_space()
    queue = getattr(method.handler(context), f"admit_{method.attribute}")(request)
    if queue == "fit":  # No worker takes this queue without the extra.
        require_extra("pomegranate", "pomegranate")
    models = {
        reference: store.catalog.find(reference)
        for field, reference in request.ListFields()
        if field.name.rpartition("_")[2] == "model" and isinstance(reference, str)
    }
    digests = {digest for manifest in models.values() for digest in manifest.files.values()}
    files = [f for f in _files(request) if f.digest or len(f.data) > IN_REDIS_BYTES // 2]

    def keep(file: File) -> str:
        if not file.digest:
            return store.blobs.put(file.data)
        store.blobs.require(file.digest)
        return file.digest

    # Each file waits for the disk, and side by side they share the waits.
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        for file, digest in zip(files, list(pool.map(keep, files)), strict=True):
            file.digest = digest
            digests.add(digest)
    packed, blobs = store.blobs.pack(request.SerializeToString())
    order = Order(method.path, fingerprint, models, *caller.get())
    is_new, record = store.jobs.create(job_id, queue, order, packed, [*digests, *blobs])
    if is_new:
        store.queues.publish(job_id, queue, record.created)
        log.info("job accepted", extra={"job": job_id, "method": method.path})
    return record


def _files(message: Message) -> Iterator[File]:
    if isinstance(message, File):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None and not field.message_type.GetOptions().map_entry:
            for child in value if field.is_repeated else [value]:
                yield from _files(child)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
