"""Jobs that harm their worker."""

import pytest

from pellucid.errors import PellucidError
from tests.clusters import Cluster
from tests.samples import await_state, classifier_file, endless_job, photo_bytes, refusal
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
    assert "after 3 attempts" in refusal(PellucidError, job.wait, 90)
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
    cluster.worker("long", lease_seconds=60, **limit)
    job = endless_job(cluster.client(), "tiny")
    assert cause in refusal(PellucidError, job.wait, 90)
    assert (job.state, job.metadata.attempts) == ("FAILED", 3)
    cluster.kill("worker")


def test_on_sigterm_a_worker_finishes_a_short_job_and_hands_back_a_long_one(cluster):
    client = cluster.client()
    cluster.worker("long", name="patient", drain_seconds=300, lease_seconds=60)
    short = client.explain_all("tiny", [photo_bytes()] * 3, "smoothgrad", samples=1000)
    eventually(lambda: short.refresh().state != "QUEUED")
    cluster.children["patient"].ask_to_stop()
    assert (len(short.wait(90).maps), short.metadata.attempts) == (3, 1)
    eventually(lambda: cluster.children["patient"].exit_code() == 0)

    cluster.worker("long", name="hasty", drain_seconds=0.1, lease_seconds=600)
    long = await_state(endless_job(client, "tiny"), "RUNNING")
    cluster.children["hasty"].ask_to_stop()
    assert "shut down" in await_state(long, "QUEUED").metadata.note
    eventually(lambda: cluster.children["hasty"].exit_code() is not None)
