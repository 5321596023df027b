"""A service that is busy, cut off from Redis, or told to stop."""

import contextlib
import queue
import urllib.request

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from pellucid.errors import (
    DeadlineExceededError,
    InvalidInputError,
    LimitExceededError,
    OverloadedError,
    PellucidError,
    UnavailableError,
)
from pellucid.handlers.checking import Checker
from pellucid.settings import Settings
from tests.clusters import Cluster
from tests.samples import classifier_file, photo_bytes, refusal
from tests.stacks import eventually, free_ports

LIMIT = 2


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("load")
    with Cluster(home, max_calls=LIMIT, metrics_port=free_ports(3), drain_seconds=60) as running:
        running.service("vision")
        running.await_services("vision")
        running.client(vision_address=running.address("vision")).add_model(
            classifier_file(home), "tiny"
        )
        yield running


@pytest.fixture
def client(cluster):
    client = cluster.client(vision_address=cluster.address("vision"))
    eventually(lambda: answers(client.classify, "tiny", photo_bytes()))
    return client


def answers(call, *arguments):
    with contextlib.suppress(PellucidError):
        return call(*arguments)


@contextlib.contextmanager
def open_stream(client):
    """A call that stays under way. Yields a function that classifies one more photo on it."""
    photos = queue.Queue()
    results = client.classify_stream("tiny", iter(photos.get, None))

    def classify():
        photos.put(photo_bytes())
        return next(results)

    classify()
    try:
        yield classify
    finally:
        photos.put(None)
        assert list(results) == []


def health(cluster):
    with grpc.insecure_channel(cluster.address("vision")) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return reply.status == reply.SERVING


def test_calls_past_the_limit_are_refused_while_health_and_the_rest_go_on(cluster, client):
    with open_stream(client) as one, open_stream(client) as other:
        for _ in range(10 * LIMIT):
            assert "busy" in refusal(OverloadedError, client.classify, "tiny", photo_bytes())
        assert health(cluster)
        assert one().predictions == other().predictions
    assert eventually(lambda: answers(client.classify, "tiny", photo_bytes()))


def test_an_oversized_message_is_refused(client):
    photo = client.attach(bytes(65 * 2**20), inline_bytes=2**30)
    refusal(LimitExceededError, client.classify, "tiny", photo)


def test_work_stops_when_its_deadline_passes(cluster, client):
    stored = client.attach(photo_bytes(height=1500, width=2000), inline_bytes=0)
    hurried = cluster.client(timeout=1)
    url = f"http://127.0.0.1:{cluster.settings.metrics_port}/metrics"

    def stopped():  # On a busy machine, a deadline can pass before any work has begun.
        with pytest.raises((DeadlineExceededError, OverloadedError)):
            hurried.classify_batch("tiny", [stored] * 256)
        return b"pellucid_calls_stopped_total 0.0" not in urllib.request.urlopen(url).read()

    eventually(stopped)


def test_loaded_models_answer_while_redis_is_down(cluster, client):
    expected = client.classify("tiny", photo_bytes()).predictions
    cluster.kill("redis")
    assert "Redis" in refusal(UnavailableError, client.get_model, "tiny")
    refusal(UnavailableError, client.classify, "never-seen", photo_bytes())
    for _ in range(200):  # Long enough for the name to be looked up again.
        assert client.classify("tiny", photo_bytes()).predictions == expected
    assert health(cluster)
    cluster.revive("redis")
    assert eventually(lambda: answers(client.get_model, "tiny")).version == 1


def test_sigterm_lets_calls_under_way_finish(cluster, client):
    with open_stream(client) as classify:
        cluster.children["vision"].ask_to_stop()
        eventually(lambda: not answers(client.classify, "tiny", photo_bytes()))
        assert classify().predictions
    eventually(lambda: cluster.children["vision"].exit_code() == 0)
    cluster.kill("vision")
    cluster.revive("vision")


def test_a_model_is_added_though_the_process_kept_ready_for_it_was_killed(cluster, client):
    service = psutil.Process(cluster.children["vision"].pid)
    (ready,) = (child for child in service.children() if Checker.__module__ in child.cmdline())
    ready.kill()
    eventually(lambda: ready.status() == psutil.STATUS_ZOMBIE)
    assert client.add_model(classifier_file(cluster.home, 1), "other").version == 1


@pytest.mark.parametrize(
    ("cap", "kind", "cause"),
    [
        ({"check_memory_mb": 100}, InvalidInputError, "PELLUCID_CHECK_MEMORY_MB"),
        ({"check_seconds": 0.01}, LimitExceededError, "PELLUCID_CHECK_SECONDS"),
    ],
)
def test_a_model_is_first_loaded_under_caps(tmp_path, cap, kind, cause):
    path = classifier_file(tmp_path)
    assert cause in refusal(kind, Checker(Settings(**cap)).check, "vision", path, {})
