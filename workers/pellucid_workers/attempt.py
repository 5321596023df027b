"""One attempt at a job: its lease, its progress, and giving it up."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import NoReturn

from pellucid.errors import CancelledError, PellucidError
from pellucid.logs import log
from pellucid.retries import retrying
from pellucid.settings import Settings
from pellucid.store import Store
from pellucid.store.jobs import JobRecord

OUTAGE_SECONDS = 60  # How long a worker holds on to a job or a result while Redis is away.
MAX_PREVIEW_BYTES = 128 * 1024
_REPORT_SECONDS = 0.2
_PREVIEW_SECONDS = 2
_BEATS_PER_LEASE = 5


class Attempt:
    def __init__(self, job: JobRecord, store: Store, settings: Settings) -> None:
        self._job = job
        self._store = store
        self._beat_seconds = settings.lease_seconds / _BEATS_PER_LEASE
        self._started = self._beaten = self._reported = self._previewed = time.monotonic()
        self._counts = True

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    def progress(
        self, fraction: float, note: str = "", preview: Callable[[], bytes] | None = None
    ) -> None:
        now = time.monotonic()
        if now >= self._reported + _REPORT_SECONDS:
            self._reported = now
            fields: dict[str, bytes | str | float] = {"progress": float(fraction), "note": note}
            if preview and now >= self._previewed + _PREVIEW_SECONDS:
                self._previewed = now
                if len(picture := preview()) <= MAX_PREVIEW_BYTES:
                    fields["preview"] = picture
            self._beat(**fields)
        if not self._counts:
            raise CancelledError("The job was cancelled, or was given to another worker.")

    def keep_lease(self) -> None:
        if time.monotonic() >= self._beaten + self._beat_seconds:
            self._beat()

    def abandon(self, cause: str) -> str:
        if again := retrying(OUTAGE_SECONDS)(self._store.jobs.abandon, self._job, cause):
            self._store.queues.publish(*again)
        return "abandoned"

    def end_process(self, cause: str, excused: bool = False) -> NoReturn:
        """Nothing else stops a step that is under way. Celery starts another process."""
        log.warning("job ended with its process", extra={"job": self._job.id, "cause": cause})
        with contextlib.suppress(PellucidError):
            if again := self._store.jobs.abandon(self._job, cause, excused):
                self._store.queues.publish(*again)
        os._exit(1)

    def _beat(self, **fields: bytes | str | float) -> None:
        with contextlib.suppress(PellucidError):  # The work goes on while Redis is away.
            self._counts = self._store.jobs.beat(self._job, **fields)
            self._beaten = time.monotonic()
