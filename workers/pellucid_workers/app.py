"""The Celery app. It delivers ids; the job records decide what runs."""

import functools
import os
import signal
import warnings
from typing import TYPE_CHECKING, Any

import billiard
from celery import signals
from celery.exceptions import SecurityWarning

from pellucid.logs import configure_logs
from pellucid.settings import load_settings
from pellucid.store.queues import TASK, celery_app

if TYPE_CHECKING:
    from pellucid_workers.worker import Worker

warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
_DRAIN_SIGNAL = signal.SIGURG  # Nothing else sends it, and a process not yet set up ignores it.
settings = load_settings()
app = celery_app(settings)
app.conf.update(
    include=[__name__],
    # With these two, a busy worker reserves no job that an idle one could take.
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_enable_remote_control=False,
    worker_pool_start_method="spawn",  # Sessions and channels do not survive a fork.
    worker_proc_alive_timeout=120,
    worker_redirect_stdouts=False,
)


@functools.cache
def _worker() -> "Worker":
    from pellucid_workers.worker import Worker

    return Worker(settings, os.environ["PELLUCID_WORKER_QUEUES"].split(","))


@signals.setup_logging.connect
def _set_up_logs(**_: Any) -> None:
    configure_logs(settings, "worker")


@signals.worker_process_init.connect
def _start(**_: Any) -> None:
    configure_logs(settings, "worker")
    worker = _worker()
    signal.signal(_DRAIN_SIGNAL, lambda *_: worker.drain())


@signals.worker_shutting_down.connect
def _drain_pool(**_: Any) -> None:
    for child in billiard.active_children():
        os.kill(child.pid, _DRAIN_SIGNAL)


@app.task(name=TASK)
def run_job(job_id: str) -> None:
    _worker().run(job_id)
