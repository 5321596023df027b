import os
import subprocess
import sys

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from pellucid.api import SERVICES
from pellucid.errors import (
    InvalidInputError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)
from pellucid.handlers.methods import methods_of
from pellucid.listening import authenticate, check_exposure
from pellucid.settings import Settings, load_settings
from tests.clusters import Cluster
from tests.samples import classifier_file, photo_bytes, refusal
from tests.stacks import variables

USE, ADMIN = "use-4f1c9a7e2b6d8035", "admin-90be3c5d71a2f846"


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    blobs = {"ca": authority.cert_pem}
    for name, issued in {
        "server": authority.issue_cert("127.0.0.1"),
        "client": authority.issue_cert("client.test"),
        "stranger": trustme.CA().issue_cert("client.test"),
    }.items():
        blobs |= {name: issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return {name: folder / name for name in blobs}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, pems):
    """The vision service has TLS, and the explain service mutual TLS."""
    secured = {"token": USE, "admin_token": ADMIN, "log_level": "DEBUG"}
    secured |= {"tls_cert": pems["server"], "tls_key": pems["server_key"]}
    with Cluster(tmp_path_factory.mktemp("secure")) as running:
        running.service("vision", **secured)
        running.service("explain", tls_client_ca=pems["ca"], **secured)
        running.await_services("vision", "explain")
        yield running


@pytest.fixture(scope="module")
def connect(cluster, pems):
    def client(token):
        address = cluster.address("vision")
        return cluster.client(token=token, tls_ca=pems["ca"], vision_address=address)

    client(ADMIN).add_model(classifier_file(cluster.home), "tiny")
    return client


def test_every_call_needs_a_token_but_health_does_not(cluster, pems):
    credentials = grpc.ssl_channel_credentials(pems["ca"].read_bytes())
    names = [name for name, service in SERVICES.items() if service.host in ("vision", None)]
    with grpc.secure_channel(cluster.address("vision"), credentials) as channel:
        for path in (path for name in names for path in methods_of(name)):
            with pytest.raises(grpc.RpcError) as caught:
                list(channel.stream_stream(path)(iter([b""])))
            assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED, path
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.SERVING


def test_one_token_uses_models_and_the_other_changes_them(connect, cluster, tmp_path):
    for wrong in (USE[:-1], USE + "x", USE.upper()):
        refusal(UnauthenticatedError, connect(wrong).classify, "tiny", photo_bytes())
    user = connect(USE)
    assert user.classify("tiny", photo_bytes()).predictions
    refusal(PermissionDeniedError, user.add_model, classifier_file(tmp_path, 1), "tiny")
    refusal(PermissionDeniedError, user.remove_model, "tiny")
    refusal(PermissionDeniedError, user.optimize, "tiny", [photo_bytes(n) for n in range(40)])
    assert [model.version for model in user.list_models()] == [1]
    logs = cluster.logs()
    assert "UNAUTHENTICATED" in logs
    assert USE[4:-1] not in logs
    assert ADMIN not in logs


def test_plain_text_and_an_untrusted_server_are_refused(cluster, pems):
    for settings in ({}, {"tls_ca": pems["stranger"]}):
        refusal(UnavailableError, cluster.client(token=USE, **settings).status, "vision")


def test_mutual_tls_admits_just_the_authoritys_clients(cluster, pems):
    def client(name):
        own = {"tls_client_cert": pems[name], "tls_client_key": pems[f"{name}_key"]} if name else {}
        return cluster.client(token=USE, tls_ca=pems["ca"], **own)

    assert client("client").status("explain").queues
    for name in (None, "stranger"):
        refusal(UnavailableError, client(name).status, "explain")


@pytest.mark.parametrize("service", ["vision", "console"])
def test_a_service_will_not_listen_beyond_loopback_without_a_token(tmp_path, service):
    environment = os.environ | variables(home=tmp_path, listen="0.0.0.0")
    command = [sys.executable, "-m", "pellucid_services", service]
    refused = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: Listening on 0.0.0.0 reaches beyond this machine")


@pytest.mark.parametrize(
    "settings",
    [
        Settings(listen="::"),
        Settings(listen="0.0.0.0", token="short"),
        Settings(listen="0.0.0.0", token=USE, admin_token="short"),
        Settings(listen="localhost.example"),
        Settings(tls_cert="cert.pem"),
        Settings(tls_client_ca="ca.pem"),
    ],
)
def test_unsafe_settings_are_refused(settings):
    refusal(InvalidInputError, check_exposure, settings)


def test_a_use_token_alone_changes_nothing():
    assert authenticate(Settings(token=USE), f"Bearer {USE}") is False
    refusal(UnauthenticatedError, authenticate, Settings(token=USE), "Bearer ")


def test_secrets_stay_out_of_errors(monkeypatch):
    assert USE not in repr(Settings(token=USE, redis_url=f"redis://:{USE}@redis"))
    monkeypatch.setenv("PELLUCID_TOKEN", f"{USE} with a space")
    assert USE not in refusal(InvalidInputError, load_settings)
