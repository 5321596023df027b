import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from pellucid import Client
from pellucid.errors import (
    CancelledError,
    ConflictError,
    DeadlineExceededError,
    InvalidInputError,
    NotFoundError,
)
from tests.samples import await_state, classifier_file, endless_job, photo_bytes, refusal
from tests.stacks import eventually

MODEL = "jobs-tiny"


@pytest.fixture(scope="module", autouse=True)
def model_file(client, tmp_path_factory):
    path = classifier_file(tmp_path_factory.mktemp("jobs"))
    client.add_model(path, MODEL)
    return path


def test_a_worker_gives_the_answer_that_this_process_does(client, model_file):
    photo = photo_bytes(height=600, width=800)  # Large enough to go by the blob store.
    job = client.explain(MODEL, photo, "saliency")
    local = Client.local().explain(str(model_file), photo, "saliency").wait()
    np.testing.assert_allclose(job.wait().values, local.values, rtol=1e-5)
    about = job.metadata
    assert (job.state, about.kind, about.models, about.attempts, about.progress) == (
        "SUCCEEDED", "Explain", [f"{MODEL}@1"], 1, 1,
    )  # fmt: skip
    assert job.wait().overlay().size == (800, 600)


def test_a_repeated_request_id_is_the_same_job(client):
    def submit(_):
        return client.explain(MODEL, photo_bytes(), request_id="order-17").id

    with ThreadPoolExecutor(4) as pool:
        (job_id,) = set(pool.map(submit, range(8)))
    client.job(job_id).wait()
    assert (submit(0), client.job(job_id).metadata.attempts) == (job_id, 1)
    message = refusal(ConflictError, client.explain, MODEL, photo_bytes(1), request_id="order-17")
    assert job_id in message


def test_a_job_fails_with_its_reason(client):
    job = client.explain(MODEL, photo_bytes(), target="unicorn")
    assert "unicorn" in refusal(InvalidInputError, job.wait)
    assert (job.state, job.metadata.attempts) == ("FAILED", 1)


def test_a_long_job_does_not_hold_up_a_quick_one_and_can_be_cancelled(client):
    running = await_state(endless_job(client, MODEL), "RUNNING")
    queued = endless_job(client, MODEL)
    eventually(lambda: running.refresh().metadata.progress > 0)
    assert client.explain(MODEL, photo_bytes()).wait().values.shape == (32, 32)
    assert "still RUNNING" in refusal(DeadlineExceededError, running.wait, 0.01)
    for job in (queued, running):
        job.cancel()
        refusal(CancelledError, job.wait)
    assert (queued.state, queued.metadata.attempts) == ("CANCELLED", 0)
    following = client.explain(MODEL, photo_bytes(), "smoothgrad", samples=1000)
    assert (following.metadata.queue, following.wait().method) == ("long", "smoothgrad")


def test_a_job_outlives_its_model(client, tmp_path):
    client.add_model(classifier_file(tmp_path, 5), "short-lived")
    blocker = await_state(endless_job(client, MODEL), "RUNNING")
    job = client.explain_all("short-lived", [photo_bytes()], "smoothgrad", samples=1000)
    client.remove_model("short-lived")
    client.add_model(classifier_file(tmp_path, 6), "short-lived")
    assert job.refresh().state == "QUEUED"
    blocker.cancel()
    assert job.wait().message.model == "short-lived@1"


def test_a_deleted_job_is_gone(client):
    job = client.explain(MODEL, photo_bytes())
    client.delete_job(job.id)
    refusal(NotFoundError, client.job, job.id)


def test_the_jobs_commands(stack_cli, client, tmp_path):
    photo = tmp_path / "photo.png"
    photo.write_bytes(photo_bytes())

    def printed(*arguments, **options):
        return json.loads(stack_cli(*arguments, "--json", **options).stdout.splitlines()[0])

    job_id = printed("explain", MODEL, photo, "--detach")["id"]
    assert printed("jobs", "wait", job_id)["state"] == "SUCCEEDED"
    assert printed("jobs", "list", "--state", "succeeded")["id"] == job_id
    assert "SUCCEEDED" in stack_cli("jobs", "show", job_id).stdout
    saved = ("-o", tmp_path / "why.png", "--values", tmp_path / "why.npy")
    assert printed("jobs", "fetch", job_id, *saved)["id"] == job_id
    assert Image.open(tmp_path / "why.png").size == (64, 48)
    assert np.load(tmp_path / "why.npy").shape == (32, 32)
    endless = endless_job(client, MODEL).id
    assert printed("jobs", "cancel", endless)["state"] == "CANCELLED"
    assert printed("jobs", "wait", endless, ok=False)["state"] == "CANCELLED"
    assert "no job" in stack_cli("jobs", "show", "nothing", ok=False).stderr
    queues = {queue["name"]: queue["workers"] for queue in printed("status")["queues"]}
    assert queues["quick"] == queues["long"] == 1


def test_a_file_cannot_be_detached_and_status_fails_without_a_stack(cli, model_file, tmp_path):
    (tmp_path / "photo.png").write_bytes(photo_bytes())
    refused = cli("explain", model_file, tmp_path / "photo.png", "--detach", ok=False)
    assert "needs a catalog model" in refused.stderr
    assert "cannot be reached" in cli("status", ok=False).stdout
