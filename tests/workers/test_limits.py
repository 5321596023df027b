"""Jobs that harm their worker."""

import pytest

from pellucid.errors import PellucidError
from tests.clusters import Cluster
from tests.samples import classifier_file, endless_job, photo_bytes, refusal
from tests.stacks import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("limits")
    with Cluster(home, lease_seconds=2, sweep_seconds=0.2) as running:
        running.service("vision")
        running.service("explain")
        running.await_services("vision", "explain")
        running.client().add_model(classifier_file(home), "tiny")
        yield running


def test_a_job_that_keeps_crashing_its_worker_fails_and_blocks_no_other(cluster):
    client = cluster.client()
    cluster.worker("quick", "long")
    job = endless_job(client, "tiny")
    for attempt in (1, 2, 3):
        eventually(lambda: job.refresh().metadata.attempts == attempt)  # noqa: B023
        cluster.pool_child().kill()
    assert "after 3 attempts" in refusal(PellucidError, job.wait)
    assert client.explain("tiny", photo_bytes()).wait().method == "gradcam"
    cluster.kill("worker")


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ({"worker_memory_mb": 50}, "needed more than 50 MB"),
        pytest.param({"job_seconds": 0.3}, "ran for more than", marks=pytest.mark.thorough),
    ],
)
def test_a_job_that_exhausts_its_worker_fails_with_the_reason(cluster, limit, cause):
    cluster.worker("long", **limit)
    job = endless_job(cluster.client(), "tiny")
    assert cause in refusal(PellucidError, job.wait)
    assert (job.state, job.metadata.attempts) == ("FAILED", 3)
    cluster.kill("worker")


def test_a_worker_finishes_its_job_on_sigterm(cluster):
    cluster.worker("long")
    job = cluster.client().explain_all("tiny", [photo_bytes()] * 3, "smoothgrad", samples=1000)
    eventually(lambda: job.refresh().state != "QUEUED")
    cluster.children["worker"].ask_to_stop()
    assert len(job.wait().maps) == 3
    assert job.metadata.attempts == 1
    eventually(lambda: cluster.children["worker"].exit_code() == 0)
    cluster.kill("worker")
