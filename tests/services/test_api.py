"""What any gRPC client sees of the running services."""

import base64
import json
import shutil
import subprocess
import urllib.request

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status
from prometheus_client.parser import text_string_to_metric_families

from pellucid import demo
from pellucid.api import HOSTS, SERVICES
from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.logs import Caller, caller
from pellucid.v1.catalog_pb2 import GetModelRequest
from pellucid.v1.catalog_pb2_grpc import CatalogServiceStub
from tests.samples import classifier_file, photo_bytes, refusal
from tests.stacks import eventually


@pytest.fixture(scope="module", autouse=True)
def models(client, tmp_path_factory):
    client.add_model(demo.FUEL_GAUGE, "api-gauge")
    client.add_model(classifier_file(tmp_path_factory.mktemp("api")), "api-tiny")


@pytest.mark.parametrize("host", HOSTS)
def test_health_and_reflection(stack, host):
    ours = {name for name, service in SERVICES.items() if service.host in (host, None)}
    with grpc.insecure_channel(stack.address(host)) as channel:
        for name in ("", *ours):
            reply = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=name)
            )
            assert reply.status == reply.SERVING
        listed = set(ProtoReflectionDescriptorDatabase(channel).get_services())
    assert ours - {"inference.GRPCInferenceService"} <= listed


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_describes_every_port_and_runs_a_job(stack):
    def grpcurl(host, *arguments, body=None):
        data = ["-d", json.dumps(body)] if body else []
        command = ["grpcurl", "-plaintext", *data, stack.address(host), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    for host in HOSTS:
        assert "rpc WaitOperation" in grpcurl(host, "describe")
    body = {"model": "api-tiny", "images": [{"data": base64.b64encode(photo_bytes()).decode()}]}
    job = json.loads(grpcurl("explain", "pellucid.v1.ExplainService/Explain", body=body))
    wait = "google.longrunning.Operations/WaitOperation"
    done = json.loads(grpcurl("explain", wait, body={"name": job["name"]}))
    assert (done["metadata"]["state"], done["response"]["model"]) == ("SUCCEEDED", "api-tiny@1")


def test_an_error_has_its_code_and_a_stable_reason(stack):
    with grpc.insecure_channel(stack.address("query")) as channel:
        with pytest.raises(grpc.RpcError) as caught:
            CatalogServiceStub(channel).GetModel(GetModelRequest(model="api-gage"))
        info = error_details_pb2.ErrorInfo()
        rpc_status.from_call(caught.value).details[0].Unpack(info)
        assert (caught.value.code(), info.reason) == (grpc.StatusCode.NOT_FOUND, "NOT_FOUND")
        assert "Did you mean 'api-gauge'" in caught.value.details()
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/pellucid.v1.QueryService/Query")(b"\xff\xff\xff")
        assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_service_opens_no_path_or_url(client):
    for model in (str(demo.FUEL_GAUGE), "hf:timm/resnet18.a1_in1k", "file:///x", "x.bif", "../x"):
        assert "opens no path" in refusal(InvalidInputError, client.query, model)
        assert "opens no path" in refusal(InvalidInputError, client.explain, model, photo_bytes())


def test_a_model_of_the_other_family_is_refused(client):
    assert "is a vision model" in refusal(InvalidInputError, client.query, "api-tiny")
    message = refusal(InvalidInputError, client.classify, "api-gauge", photo_bytes())
    assert "is a probabilistic model" in message


def test_an_error_about_a_huge_name_still_arrives(client):
    refusal(NotFoundError, client.job, "\u732b" * 100_000)
    assert len(refusal(InvalidInputError, client.query, "api-gauge", {"\u732b" * 9999: "x"})) < 2000


def test_the_query_service_loads_no_onnx(stack, client):
    client.query("api-gauge")
    libraries = " ".join(region.path for region in stack.child("query").memory_maps())
    assert "llvmlite" in libraries
    assert "onnx" not in libraries


def test_a_request_id_follows_a_job_into_its_worker(stack, client):
    token = caller.set(Caller("trace-me"))
    job = client.explain("api-tiny", photo_bytes())
    caller.reset(token)
    job.wait()

    def traced(log):
        lines = [json.loads(line) for line in stack.log(log).splitlines() if "trace-me" in line]
        return [(line["message"], line["job"]) for line in lines]

    assert traced("explain") == [("job accepted", job.id)]
    eventually(lambda: len(traced("worker-quick")) == 2)
    assert traced("worker-quick") == [("job started", job.id), ("job succeeded", job.id)]


def test_metrics(stack, client):
    def read(host):
        url = f"http://127.0.0.1:{stack.settings.metrics_port + HOSTS.index(host)}/metrics"
        families = text_string_to_metric_families(urllib.request.urlopen(url).read().decode())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = read("query")
    client.query("api-gauge")
    refusal(NotFoundError, client.query, "absent")
    client.explain("api-tiny", photo_bytes()).wait()
    grown = {key: value - before.get(key, 0) for key, value in read("query").items()}
    method = "/pellucid.v1.QueryService/Query"
    assert grown["pellucid_call_seconds_count", method] == 1
    assert grown["pellucid_call_errors_total", "NOT_FOUND", method] == 1
    assert grown["pellucid_model_cache_hits_total",] == 1
    queues = read("explain")
    assert queues["pellucid_queue_workers", "quick"] == 1
    assert queues["pellucid_jobs_total", "succeeded", "quick"] >= 1
    assert (
        queues["pellucid_queue_depth", "quick"]
        == queues["pellucid_queue_age_seconds", "quick"]
        == 0
    )
