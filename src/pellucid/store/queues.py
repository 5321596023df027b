"""The Celery broker, whose messages carry a job's id and nothing else, and who listens to it."""

import json
import ssl
from collections.abc import Iterable
from typing import cast

import redis
from celery import Celery
from kombu.exceptions import OperationalError

from pellucid.api import QUEUES, Queue
from pellucid.logs import log
from pellucid.settings import Settings
from pellucid.store.connection import PREFIX, TIMEOUT_SECONDS, Connection, redis_url

TASK = "pellucid.run_job"
PRESENCE_SECONDS = 10
_BROKER_PREFIX = f"{PREFIX}broker:"


def celery_app(settings: Settings) -> Celery:
    url = (
        redis_url(settings).replace("unix://", "redis+socket://").replace("?db=", "?virtual_host=")
    )
    app = Celery("pellucid", broker=url, set_as_current=False)
    app.conf.update(
        broker_transport_options={
            "ack_emulation": False,  # Our sweep redelivers, so spare Redis two writes a job.
            "global_keyprefix": _BROKER_PREFIX,
            "priority_steps": [0],
            "socket_connect_timeout": 2,
            "socket_timeout": TIMEOUT_SECONDS,
        },
        # kombu's default is to accept any certificate.
        broker_use_ssl=url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_ignore_result=True,
        task_publish_retry=False,
    )
    return app


class Queues:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._app = celery_app(settings)

    def publish(self, job_id: str, queue: str, published: float) -> None:
        """Tell the workers of a job. If that fails, a sweep finds the message missing."""
        try:
            self._app.send_task(TASK, (job_id,), queue=queue, headers={"published": published})
        except (OperationalError, redis.RedisError):
            log.warning("a job's message was not published", extra={"job": job_id})

    def fronts(self) -> dict[Queue, float | None]:
        """When the next message of each queue was published."""
        fronts: dict[Queue, float | None] = {}
        for queue in QUEUES:
            message = cast(bytes | None, self._connection.lindex(_BROKER_PREFIX + queue, -1))
            fronts[queue] = json.loads(message)["headers"]["published"] if message else None
        return fronts

    def announce(self, worker: str, queues: Iterable[str]) -> None:
        """Say that a worker process is alive. It must say so again within PRESENCE_SECONDS."""
        for queue in queues:
            self._connection.zadd(_workers(queue), {worker: self._now() + PRESENCE_SECONDS})

    def workers(self, queue: str) -> list[str]:
        self._connection.zremrangebyscore(_workers(queue), "-inf", self._now())
        names = cast(list[bytes], self._connection.zrange(_workers(queue), 0, -1))
        return [name.decode() for name in names]

    def _now(self) -> int:
        return self._connection.time()[0]


def _workers(queue: str) -> str:
    return f"{PREFIX}workers:{queue}"
