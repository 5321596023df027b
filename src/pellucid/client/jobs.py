"""Calls on jobs of any kind."""

from collections.abc import Iterator
from typing import Any

from google.longrunning import operations_proto_pb2 as pb
from google.longrunning.operations_pb2_grpc import OperationsStub
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from pellucid.api import Host
from pellucid.client.calls import Calls
from pellucid.client.job import Job
from pellucid.client.notebook import draw_in_notebooks
from pellucid.v1.jobs_pb2 import GetStatusRequest, GetStatusResponse
from pellucid.v1.jobs_pb2_grpc import StatusServiceStub


class JobCalls(Calls):
    def job(self, job_id: str) -> Job[Message]:
        """A job by its id. Its result is the response message of the call that made it."""
        operation = self._stub(OperationsStub).GetOperation(pb.GetOperationRequest(name=job_id))
        return Job(self._channel, operation, _unpack)

    def list_jobs(self, state: str = "") -> Iterator[Job[Message]]:
        """The jobs that are kept, newest first; with `state`, those in that state."""
        request = pb.ListOperationsRequest(filter=state)
        while True:
            page = self._stub(OperationsStub).ListOperations(request)
            yield from (Job(self._channel, operation, _unpack) for operation in page.operations)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def delete_job(self, job_id: str) -> None:
        """Forget a job and its result now, cancelling it if it has not ended."""
        self._stub(OperationsStub).DeleteOperation(pb.DeleteOperationRequest(name=job_id))

    def status(self, host: Host | None = None) -> GetStatusResponse:
        """The jobs and workers of each queue, as the service `host` or any other sees them."""
        return self._stub(StatusServiceStub, host).GetStatus(GetStatusRequest())


def _unpack(packed: Any) -> Message:
    descriptor = descriptor_pool.Default().FindMessageTypeByName(packed.TypeName())
    kind = message_factory.GetMessageClass(descriptor)
    draw_in_notebooks(kind)
    return kind.FromString(packed.value)
