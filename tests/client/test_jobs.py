"""Waiting for jobs, in this process and while the services are away."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.longrunning.operations_proto_pb2 import Operation

from pellucid import Client
from pellucid.client import Job
from pellucid.client.remote import RemoteChannel
from pellucid.errors import CancelledError, UnavailableError
from pellucid.settings import Settings
from tests.samples import classifier_file, endless_job, photo_bytes, refusal
from tests.stacks import free_ports


@pytest.fixture
def model(tmp_path):
    return str(classifier_file(tmp_path))


def test_a_local_job_can_be_waited_for_again_after_ctrl_c(model):
    def interrupt(*_):
        raise KeyboardInterrupt

    job = Client.local().explain(model, photo_bytes(), "smoothgrad")
    with pytest.raises(KeyboardInterrupt):
        job.wait(progress=interrupt)
    assert job.wait().method == "smoothgrad"


def test_every_thread_that_waits_for_a_local_job_gets_its_result(model):
    job = Client.local().explain(model, photo_bytes(), "smoothgrad")
    with ThreadPoolExecutor(3) as pool:
        assert {why.method for why in pool.map(lambda _: job.wait(), range(3))} == {"smoothgrad"}


def test_a_local_job_under_way_can_be_cancelled(model):
    job, started = endless_job(Client.local(), model), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(job.wait, progress=lambda *_: started.set())
        started.wait()
        job.cancel()
        refusal(CancelledError, waiting.result)
    assert job.state == "CANCELLED"


def test_a_wait_keeps_to_its_timeout_while_the_services_are_away(monkeypatch):
    monkeypatch.setattr("pellucid.client.remote.OUTAGE_SECONDS", 1e9)
    channel = RemoteChannel(Settings(address=f"127.0.0.1:{free_ports(3)}"), None)
    refusal(UnavailableError, Job(channel, Operation(name="a"), print).wait, 0.05)
