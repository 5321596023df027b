import msgspec
import pytest

from pellucid.store import Store
from tests.clusters import Cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("store")) as running:
        running.store.redis.config_set("appendfsync", "no")
        yield running


@pytest.fixture(scope="package")
def fresh_store(cluster, tmp_path_factory):
    """Makes an empty store, with any settings changed."""

    def make(**changes):
        cluster.store.redis.flushall()
        changes.setdefault("blob_url", tmp_path_factory.mktemp("blobs").as_uri())
        return Store(msgspec.structs.replace(cluster.settings, **changes))

    return make
