"""One worker process: it claims a job, runs its handler, and commits the result."""

import contextlib
import gc
import importlib
import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Sequence

import psutil
from google.protobuf import any_pb2

from pellucid.client import client_of_services
from pellucid.errors import CancelledError, OverloadedError, PellucidError, UnavailableError
from pellucid.handlers.methods import method_at
from pellucid.handlers.served import ServedContext
from pellucid.handlers.shelf import PRUNE_SECONDS
from pellucid.logs import Caller, caller, log, presentable
from pellucid.retries import retrying
from pellucid.settings import Settings
from pellucid.store.jobs import JobRecord
from pellucid.store.queues import PRESENCE_SECONDS
from pellucid_workers.attempt import OUTAGE_SECONDS, Attempt

_WATCH_SECONDS = 0.2


class Worker:
    def __init__(self, settings: Settings, queues: Sequence[str]) -> None:
        self._context = ServedContext(settings, client_of_services(settings))
        self._store = self._context.store
        self._settings = settings
        self._queues = queues
        self._attempt: Attempt | None = None
        if "quick" in queues:
            importlib.import_module("pellucid.explain.explanation")  # Not during the first job.
        self._drained_at = math.inf
        gc.freeze()
        for duty in (self._watch, self._announce):
            threading.Thread(target=duty, daemon=True).start()

    def run(self, job_id: str) -> None:
        try:
            job = retrying(OUTAGE_SECONDS)(self._store.jobs.claim, job_id)
            if job is None:  # The message was a duplicate, or the job was cancelled.
                return
            caller.set(Caller(job.order.request_id, job.order.may_change_models))
            self._attempt = attempt = Attempt(job, self._store, self._settings)
            facts = {"job": job.id, "attempt": job.attempts}
            log.info("job started", extra=facts)
            outcome = self._see_through(job, attempt)
            log.info(f"job {outcome}", extra={**facts, "seconds": round(attempt.age, 4)})
        except PellucidError as error:
            log.warning("a job is left to recovery", extra={"job": job_id, "cause": str(error)})
        finally:
            self._attempt = None
            caller.set(Caller())

    def _see_through(self, job: JobRecord, attempt: Attempt) -> str:
        """Returns what became of this attempt, for the log."""
        patiently = retrying(OUTAGE_SECONDS, (UnavailableError,))
        try:
            result, digests = patiently(self._store.blobs.pack, self._compute(job, attempt))
        except CancelledError:
            return "stopped"
        except MemoryError:
            return attempt.abandon("it ran out of memory. Try a smaller input.")
        except (UnavailableError, OverloadedError) as error:
            time.sleep(job.attempts)
            return attempt.abandon(f"it could not go on. {error}")
        except Exception as error:
            committed = patiently(self._store.jobs.fail, job, presentable(error))
            return "failed" if committed else "superseded"
        committed = patiently(self._store.jobs.succeed, job, result, digests)
        return "succeeded" if committed else "superseded"

    def _compute(self, job: JobRecord, attempt: Attempt) -> bytes:
        method = method_at(job.order.method)
        request = method.request.FromString(self._store.blobs.unpack(job.request))
        handler = method.handler(self._context.pinned_to(job.order.models))
        result = any_pb2.Any()
        result.Pack(getattr(handler, method.attribute)(request, attempt.progress))
        return result.SerializeToString()

    def drain(self) -> None:
        """Give the job under way some time to end, then hand it back to the queue."""
        self._drained_at = time.monotonic() + self._settings.drain_seconds

    def _watch(self) -> None:
        """Keeps the lease through a long step, and ends the process if a job passes a limit."""
        process, settings, parent = psutil.Process(), self._settings, os.getppid()
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
            if (attempt := self._attempt) is None:
                continue
            attempt.keep_lease()
            if time.monotonic() > self._drained_at:
                attempt.end_process("its worker was shut down.", excused=True)
            if process.memory_info().rss > settings.worker_memory_mb * 2**20:
                attempt.end_process(
                    f"it needed more than {settings.worker_memory_mb:,} MB. Try a smaller input, "
                    "or raise PELLUCID_WORKER_MEMORY_MB."
                )
            if attempt.age > settings.job_seconds:
                attempt.end_process(
                    f"it ran for more than {settings.job_seconds:g} s. Try a smaller input, or "
                    "raise PELLUCID_JOB_SECONDS."
                )
        os._exit(1)  # The Celery process above this one was killed.

    def _announce(self) -> None:
        name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        pruned = time.monotonic()
        while True:
            with contextlib.suppress(PellucidError, OSError):
                self._store.queues.announce(name, self._queues)
                if time.monotonic() > pruned + PRUNE_SECONDS:
                    pruned = time.monotonic()
                    self._context.shelf.prune()
            time.sleep(PRESENCE_SECONDS / 3)
