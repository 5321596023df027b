"""Two of everything, sharing nothing but Redis and an S3-compatible server."""

import secrets
import shutil
import urllib.request

import numpy as np
import pytest

from pellucid import demo
from pellucid.api import HOSTS
from pellucid.errors import NotFoundError, UnavailableError
from pellucid.store.connection import redis_url
from tests.clusters import Cluster
from tests.samples import classifier_file, photo_bytes, refusal
from tests.stacks import eventually, free_ports

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="seaweedfs is not installed")


def start_s3(cluster, monkeypatch):
    first = free_ports(8)
    ports = [
        f"-{part}.port{kind}={first + 2 * n + m}"
        for n, part in enumerate(("master", "volume", "filer", "s3"))
        for m, kind in enumerate(("", ".grpc"))
    ]
    (folder := cluster.home / "s3").mkdir()
    for name, value in {
        "AWS_ENDPOINT": f"http://127.0.0.1:{first + 6}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "test",  # SeaweedFS makes these its one account.
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
    }.items():
        monkeypatch.setenv(name, value)
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3", "-volume.max=20"]
    options += ["-master.volumeSizeLimitMB=16", "-master.telemetry=false", "-s3.port.iceberg=0"]
    cluster.spawn("s3", ["weed", "server", *options, *ports])
    cluster.await_port(first + 6)
    bucket = f"http://127.0.0.1:{first + 4}/buckets/pellucid/"  # A folder of its filer.
    urllib.request.urlopen(urllib.request.Request(bucket, method="POST"))


def test_replicas_see_each_others_models_and_jobs(tmp_path, monkeypatch):
    with Cluster(tmp_path) as cluster:
        start_s3(cluster, monkeypatch)
        shared = {"redis_url": redis_url(cluster.settings), "blob_url": "s3://pellucid/blobs"}
        ports = {"a": cluster.port, "b": cluster.port + 3}
        for side, port in ports.items():
            for host in HOSTS:
                name = f"{host}-{side}"
                cluster.service(host, name, home=tmp_path / name, port=port, **shared)
            name = f"worker-{side}"
            cluster.worker("quick", name=name, home=tmp_path / name, **shared)
        for port in ports.values():
            cluster.await_services(*HOSTS, port=port)
        a, b = (cluster.client(f"127.0.0.1:{port}") for port in ports.values())

        a.add_model(demo.FUEL_GAUGE, "gauge")
        assert b.query("gauge", {"Gauge": "empty"})["Tank"]["empty"] == pytest.approx(9 / 35)
        for version, (adder, user) in enumerate([(a, b), (b, a)], 1):
            adder.add_model(classifier_file(tmp_path, version), "tiny")
            assert user.classify("tiny", photo_bytes()).model == f"tiny@{version}"

        eventually(lambda: a.status().queues[0].workers == 2)
        photo = photo_bytes(height=600, width=800)
        jobs = [client.explain("tiny", photo, "saliency") for client in (a, b) * 10]
        maps = [b.explained(b.job(job.id).wait()).maps[0] for job in jobs]
        for why in maps:
            np.testing.assert_array_equal(why.values, maps[0].values)
        assert maps[0].overlay().size == (800, 600)
        for side in ports:
            assert "job succeeded" in cluster.children[f"worker-{side}"].log.read_text()
        assert not list(tmp_path.glob("*-?/blobs"))

        b.remove_model("gauge")
        refusal(NotFoundError, a.query, "gauge")
        cluster.kill("s3")
        assert a.classify("tiny", photo).predictions
        assert "blob store" in refusal(UnavailableError, a.attach, b"new bytes", 0)
