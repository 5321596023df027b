"""google.longrunning.Operations and StatusService."""

import re
import time

from google.longrunning import operations_proto_pb2 as pb
from google.protobuf.empty_pb2 import Empty

from pellucid.api import JOB_STATES, QUEUES
from pellucid.errors import InvalidInputError, suggest
from pellucid.handlers.stored import StoreHandler, page_size
from pellucid.handlers.submission import operation_of
from pellucid.progress import Progress
from pellucid.v1 import jobs_pb2

MAX_WAIT_SECONDS = 60
_WAKE_SECONDS = 1  # How soon a wait notices that its caller has gone.


class OperationsHandler(StoreHandler):
    service = pb.DESCRIPTOR.services_by_name["Operations"]

    def get_operation(self, request: pb.GetOperationRequest, progress: Progress) -> pb.Operation:
        store = self.served.store
        return operation_of(store.jobs.get(request.name), store)

    def wait_operation(self, request: pb.WaitOperationRequest, progress: Progress) -> pb.Operation:
        store = self.served.store
        asked = request.timeout.seconds + request.timeout.nanos / 1e9
        end = time.monotonic() + min(asked or MAX_WAIT_SECONDS, MAX_WAIT_SECONDS)
        while True:
            record = store.jobs.wait(request.name, min(end - time.monotonic(), _WAKE_SECONDS))
            if record.ended or time.monotonic() >= end or self.served.draining.is_set():
                return operation_of(record, store)
            progress(record.progress)

    def list_operations(
        self, request: pb.ListOperationsRequest, progress: Progress
    ) -> pb.ListOperationsResponse:
        state = request.filter.strip().upper()
        if state and state not in JOB_STATES:
            raise InvalidInputError(
                f"The filter must be a job's state. {suggest(state, JOB_STATES)}"
            )
        if not re.fullmatch(r"([0-9]{1,12}\.[0-9]{6})?", request.page_token):
            raise InvalidInputError("The page token is not valid. Use the last page's, or none.")
        size = page_size(request.page_size)
        records, token = self.served.store.jobs.page(size, state, request.page_token)
        return pb.ListOperationsResponse(
            operations=[operation_of(record, None) for record in records], next_page_token=token
        )

    def cancel_operation(self, request: pb.CancelOperationRequest, progress: Progress) -> Empty:
        self.served.store.jobs.cancel(request.name)
        return Empty()

    def delete_operation(self, request: pb.DeleteOperationRequest, progress: Progress) -> Empty:
        self.served.store.jobs.delete(request.name)
        return Empty()


class StatusHandler(StoreHandler):
    service = jobs_pb2.DESCRIPTOR.services_by_name["StatusService"]

    def get_status(
        self, request: jobs_pb2.GetStatusRequest, progress: Progress
    ) -> jobs_pb2.GetStatusResponse:
        store = self.served.store
        return jobs_pb2.GetStatusResponse(
            queues=[
                jobs_pb2.QueueStatus(
                    name=queue,
                    workers=len(store.queues.workers(queue)),
                    **store.jobs.load(queue)._asdict(),
                )
                for queue in QUEUES
            ]
        )
