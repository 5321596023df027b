"""A process's own copies of the catalog's models."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from pellucid import demo
from pellucid.handlers.served import ServedContext
from pellucid.handlers.shelf import Shelf
from pellucid.v1.catalog_pb2 import FAMILY_PROBABILISTIC
from tests.clusters import Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("shelf")) as running:
        context = ServedContext(running.settings, None)
        context.add_model("gauge", FAMILY_PROBABILISTIC, {"gauge.bif": demo.FUEL_GAUGE})
        yield running


@pytest.fixture
def shelf(cluster):
    return Shelf(cluster.store, cluster.settings)


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 10)])
def test_a_damaged_copy_is_fetched_again(cluster, shelf, damage):
    (copy,) = cluster.home.glob("cache/catalog/*/gauge.bif")
    damage(copy)
    loaded = shelf.by_name("gauge", "probabilistic")
    assert loaded.path.read_bytes() == demo.FUEL_GAUGE.read_bytes()


def test_what_a_killed_job_left_is_pruned(cluster, shelf):
    left, in_use = (cluster.store.blobs.scratch / name for name in ("left", "in-use"))
    for folder in (left, in_use):
        folder.mkdir()
        (folder / "table.csv").touch()
    os.utime(left, (0, 0))
    shelf.prune()
    assert list(cluster.store.blobs.scratch.iterdir()) == [in_use]


def test_a_frozen_redis_holds_up_just_one_call(cluster, shelf, monkeypatch):
    monkeypatch.setattr("pellucid.handlers.shelf.FRESH_SECONDS", 0)
    loaded, redis = shelf.by_name("gauge", "probabilistic"), cluster.children["redis"].pid
    with ThreadPoolExecutor(4) as pool:
        os.kill(redis, signal.SIGSTOP)
        try:
            calls = [pool.submit(shelf.by_name, "gauge", "probabilistic") for _ in range(4)]
            answered = as_completed(calls)
            assert [next(answered).result() for _ in range(3)] == [loaded] * 3
            assert sum(call.running() for call in calls) == 1
        finally:
            os.kill(redis, signal.SIGCONT)
