"""Job records. The record, not the broker's message, says what becomes of a job."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from pellucid.api import JobState, Queue
from pellucid.errors import NotFoundError, OverloadedError, PellucidError
from pellucid.settings import Settings
from pellucid.store.catalog import Manifest
from pellucid.store.connection import PREFIX, Connection, Scripts

_BINARY_FIELDS = ("request", "result", "preview", "order")


class Order(msgspec.Struct, frozen=True):
    """What was asked, and by whom."""

    method: str
    fingerprint: str
    models: dict[str, Manifest]  # By the text that the request names each with.
    request_id: str
    may_change_models: bool


class JobRecord(msgspec.Struct, frozen=True):
    id: str
    queue: Queue
    state: JobState
    order: Order
    created: float
    attempts: int
    request: bytes = b""  # This and `result` are packed by `Blobs.pack`.
    result: bytes = b""
    progress: float = 0
    note: str = ""
    preview: bytes = b""
    reason: str = ""
    error: str = ""
    ended: float | None = None

    @property
    def attempt(self) -> str:
        """Names the latest attempt, as `is_current` in jobs.lua expects."""
        return f"{self.created:.6f} {self.attempts}"


class Publication(NamedTuple):
    """A message that is due to the broker."""

    job_id: str
    queue: str
    published: float


class Load(NamedTuple):
    queued: int
    running: int
    oldest_seconds: float


class Jobs:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._run = Scripts(connection, "jobs", settings)
        self._settings = settings

    def create(
        self, job_id: str, queue: Queue, order: Order, request: bytes, digests: Iterable[str]
    ) -> tuple[bool, JobRecord]:
        """Whether the job is new, and its record. An id that is taken keeps its job."""
        limit = self._settings.max_queued_jobs
        fields = ("order", msgspec.json.encode(order), "request", request)
        outcome = self._run("create", job_id, queue, limit, " ".join(digests), *fields)
        if outcome is None:
            raise OverloadedError(
                f"The {queue} queue already holds {limit:,} jobs. Try again later, or add workers."
            )
        return bool(outcome[0]), _decode(outcome[1])

    def find(self, job_id: str) -> JobRecord | None:
        fields = self._run("find", _checked(job_id))
        return _decode(fields) if fields else None

    def get(self, job_id: str) -> JobRecord:
        if record := self.find(job_id):
            return record
        raise self._unknown(job_id)

    def wait(self, job_id: str, seconds: float) -> JobRecord:
        """The record, once the job has ended or a short time has passed."""
        done = {f"{PREFIX}job:{_checked(job_id)}:done": 0}
        self._connection.xread(done, block=max(1, round(seconds * 1000)))  # type: ignore[arg-type]
        return self.get(job_id)

    def page(self, size: int, state: str, before: str) -> tuple[list[JobRecord], str]:
        """The newest records, and the `before` that gives the next page."""
        token, found = self._run("page", before or "+inf", size, state)
        return [_decode(fields) for fields in found], token.decode()

    def cancel(self, job_id: str) -> None:
        if not self._run("cancel", _checked(job_id)):
            raise self._unknown(job_id)

    def delete(self, job_id: str) -> None:
        if not self._run("delete", _checked(job_id)):
            raise self._unknown(job_id)

    def claim(self, job_id: str) -> JobRecord | None:
        """Begin the next attempt, unless the job is held, has ended or is gone."""
        fields = self._run("claim", job_id, self._settings.lease_seconds)
        return _decode(fields) if fields else None

    def beat(self, job: JobRecord, **fields: bytes | str | float) -> bool:
        """Renew the lease. False if the attempt no longer counts, and should stop."""
        lease = self._settings.lease_seconds
        return bool(self._run("beat", job.id, job.attempt, lease, *_flat(fields)))

    def succeed(self, job: JobRecord, result: bytes, digests: Iterable[str]) -> bool:
        return self._commit(job, "SUCCEEDED", digests, result=result, progress=1, note="")

    def fail(self, job: JobRecord, error: PellucidError) -> bool:
        message = str(error).encode(errors="replace")
        return self._commit(job, "FAILED", (), reason=error.reason, error=message)

    def abandon(self, job: JobRecord, cause: str, excused: bool = False) -> Publication | None:
        """Give an attempt up. The job is queued again if it has attempts left."""
        again = self._run("abandon", job.id, job.attempt, cause, int(excused))
        return _publication(again) if again else None

    def recover(self, fronts: Mapping[Queue, float | None]) -> Iterator[Publication]:
        """Queue again the jobs whose lease ran out or whose message was lost."""
        for queue, front in fronts.items():
            again = self._run("recover", queue, front or "", self._settings.lease_seconds)
            yield from map(_publication, again)

    def expire(self) -> None:
        while self._run("expire", self._settings.result_seconds):
            pass

    def load(self, queue: Queue) -> Load:
        queued, running, oldest = self._run("load", queue)
        return Load(queued, running, float(oldest))

    def counts(self) -> dict[tuple[str, ...], int]:
        """How often each (queue, event) has happened."""
        return {tuple(key.split()): int(n) for key, n in _paired(self._run("counts")).items()}

    def _commit(
        self, job: JobRecord, state: JobState, digests: Iterable[str], **fields: bytes | str | float
    ) -> bool:
        used = " ".join(digests)
        return bool(self._run("commit", job.id, job.attempt, state, used, *_flat(fields)))

    def _unknown(self, job_id: str) -> NotFoundError:
        return NotFoundError(
            f"There is no job {job_id[:100]!r}. A job is kept for "
            f"{self._settings.result_seconds / 3600:.3g} hours after it ends. "
            "`pellucid jobs list` shows those that are kept."
        )


def _checked(job_id: str) -> str:
    """Keeps a caller's text from naming any key but a job's."""
    return job_id if job_id.isalnum() and len(job_id) <= 64 else "none"


def _flat(fields: Mapping[str, bytes | str | float]) -> Iterable[Any]:
    return itertools.chain.from_iterable(fields.items())


def _paired(flat: list[bytes]) -> dict[str, bytes]:
    return dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))


def _decode(flat: list[bytes]) -> JobRecord:
    fields: dict[str, Any] = {
        name: value if name in _BINARY_FIELDS else value.decode()
        for name, value in _paired(flat).items()
    }
    fields["order"] = msgspec.json.decode(fields["order"])
    return msgspec.convert(fields, JobRecord, strict=False)


def _publication(fields: list[bytes]) -> Publication:
    return Publication(fields[0].decode(), fields[1].decode(), float(fields[2]))
