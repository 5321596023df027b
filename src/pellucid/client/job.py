"""A handle on work that goes on after the call that asked for it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from google.longrunning.operations_proto_pb2 import Operation

from pellucid.client.channel import Channel
from pellucid.errors import DeadlineExceededError
from pellucid.progress import Progress, silent
from pellucid.status import from_status
from pellucid.v1.jobs_pb2 import JobMetadata

Result = TypeVar("Result", covariant=True)


class Job(Generic[Result]):
    def __init__(
        self, channel: Channel, operation: Operation, unpack: Callable[[Any], Result]
    ) -> None:
        self._channel = channel
        self._operation = operation
        self._unpack = unpack

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.metadata.kind}, {self.state}>"

    @property
    def id(self) -> str:
        return self._operation.name

    @property
    def metadata(self) -> JobMetadata:
        """The job as it was last seen. `refresh` and `wait` look again."""
        return JobMetadata.FromString(self._operation.metadata.value)

    @property
    def state(self) -> str:
        """QUEUED, RUNNING, SUCCEEDED, FAILED or CANCELLED, as last seen."""
        return JobMetadata.State.Name(self.metadata.state)

    @property
    def error(self) -> Exception | None:
        """Why the job did not succeed, as last seen."""
        return from_status(self._operation.error) if self._operation.HasField("error") else None

    def refresh(self) -> "Job[Result]":
        self._operation = self._channel.refresh(self._operation)
        return self

    def settle(self, timeout: float | None = None, progress: Progress = silent) -> bool:
        """Wait for the job to end, however it ends. False if the time ran out."""
        if not self._operation.done:
            self._operation = self._channel.follow(self._operation, timeout, progress)
        return self._operation.done

    def wait(self, timeout: float | None = None, progress: Progress = silent) -> Result:
        """The job's result, or its error raised. The job goes on if the time runs out."""
        if not self.settle(timeout, progress):
            raise DeadlineExceededError(
                f"The job {self.id} is still {self.state}. Wait for it again, or cancel it."
            )
        if not self._operation.WhichOneof("result"):  # Listed jobs come without their results.
            self.refresh()
        if error := self.error:
            raise error
        return self._unpack(self._operation.response)

    def cancel(self) -> None:
        """Stop the job, unless it has ended."""
        self._channel.cancel(self._operation)
        self.refresh()
