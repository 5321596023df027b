"""Drives mixed jobs through real processes while harming them, then checks every result."""

import itertools
import os
import signal

import numpy as np

from pellucid import Client
from pellucid.api import QUEUES
from pellucid.errors import InvalidInputError
from pellucid.retries import retrying
from pellucid.store.connection import PREFIX
from tests.samples import classifier_file, photo_bytes
from tests.stacks import eventually

SETTINGS = {"lease_seconds": 2, "sweep_seconds": 0.2}
PHOTOS = 5
MIX = (
    ("gradcam", {}),
    ("saliency", {}),
    ("gradcam", {"target": "unicorn"}),  # Must fail, once, with its own reason.
    ("integrated-gradients", {"steps": 8}),
    ("occlusion", {}),
)
SLOW = ("smoothgrad", {"samples": 1000})  # Something is always under way when a fault strikes.
WORKERS = ("worker-1", "worker-2")


class Harness:
    def __init__(self, cluster, patience=90):
        self.cluster = cluster
        self.patience = patience
        self.jobs = []
        cluster.service("vision")
        cluster.service("explain")
        for name in WORKERS:
            cluster.worker("quick", "long", name=name)
        cluster.await_services("vision", "explain")
        self.client = cluster.client()
        self._model = classifier_file(cluster.home, size=96)
        self.client.add_model(self._model, "tiny")
        cluster.kill("vision")
        self._kinds = itertools.cycle(itertools.product(range(PHOTOS), MIX))

    def run(self, faults, jobs):
        """Each fault strikes in the middle of its share of the jobs."""
        share = jobs // len(faults)
        for number, fault in enumerate(faults, 1):
            self._submit(share // 4)
            getattr(self, fault)()
            self._submit(number * jobs // len(faults) - len(self.jobs))
            eventually(self._all_ended, self.patience)
        self.check()

    def kill_pool_child(self):
        self.cluster.pool_child(self._busy_worker()).kill()

    def kill_worker(self):
        self.cluster.kill(name := self._busy_worker())
        self.cluster.revive(name)

    def kill_service(self):
        self._busy_worker()
        self.cluster.kill("explain")
        self.cluster.revive("explain")

    def kill_redis(self):
        self._busy_worker()
        self.cluster.kill("redis")
        self.cluster.revive("redis")
        self.cluster.await_redis()

    def freeze_worker(self):
        process = self.cluster.pool_child(self._busy_worker())
        process.send_signal(signal.SIGSTOP)
        slow = self.jobs[-1][0]
        try:
            eventually(
                lambda: slow.refresh().metadata.attempts > 1 or slow.state == "SUCCEEDED",
                self.patience,
            )
        finally:
            process.send_signal(signal.SIGCONT)

    def delete_messages(self):
        workers = [self.cluster.children[name].pid for name in WORKERS]
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        self._submit(5)  # Each stopped worker may already have asked for one.
        assert self.cluster.store.redis.delete(*(f"{PREFIX}broker:{queue}" for queue in QUEUES))
        for pid in workers:
            os.kill(pid, signal.SIGCONT)

    def check(self):
        store, local, expected = self.cluster.store, Client.local(), {}
        assert len({job.id for job, _ in self.jobs}) == len(self.jobs)
        assert {job.id for job in self.client.list_jobs()} == {job.id for job, _ in self.jobs}
        for job, (photo, (method, options)) in self.jobs:
            assert store.redis.xlen(f"{PREFIX}job:{job.id}:done") == 1
            if "target" in options:
                assert isinstance(job.refresh().error, InvalidInputError)
                continue
            if (photo, method) not in expected:
                why = local.explain(str(self._model), photo_bytes(photo), method, **options)
                expected[photo, method] = why.wait().values
            wanted = expected[photo, method]
            np.testing.assert_allclose(job.wait().values, wanted, atol=1e-4 * abs(wanted).max())
        events = store.jobs.counts()
        ended = sum(n for (_, event), n in events.items() if event in ("succeeded", "failed"))
        assert ended == len(self.jobs)

    def _submit(self, count, kind=None):
        for _ in range(count):
            photo, (method, options) = chosen = kind or next(self._kinds)
            request_id = f"job-{len(self.jobs)}"
            job = retrying(self.patience)(
                self.client.explain,
                "tiny",
                photo_bytes(photo),
                method,
                request_id=request_id,
                **options,
            )
            self.jobs.append((job, chosen))

    def _busy_worker(self):
        """Starts a slow job, and names the worker that took it."""
        self._submit(1, (0, SLOW))
        job_id = self.jobs[-1][0].id

        def taker():
            for name in WORKERS:
                lines = self.cluster.children[name].log.read_text().splitlines()
                if any(job_id in line and "job started" in line for line in lines):
                    return name
            return None

        return eventually(taker, self.patience)

    def _all_ended(self):
        return not any(sum(self.cluster.store.jobs.load(queue)[:2]) for queue in QUEUES)
