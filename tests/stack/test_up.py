import contextlib
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import urllib.request

import psutil
import pytest
import trustme
from PIL import Image

from pellucid import demo
from pellucid.errors import UnavailableError
from tests.samples import classifier_file, photo_bytes
from tests.stacks import PELLUCID, RunningStack, eventually, free_ports, variables


def up(environment, *arguments):
    command = [*PELLUCID, "up", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def descendants(stack):
    return psutil.Process(stack.process.pid).children(recursive=True)


def all_gone(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return eventually(lambda: not any(map(lives, processes)))


def test_just_loopback_is_listened_on_and_redis_has_no_port(stack):
    listening = {
        (connection.laddr.ip.removeprefix("::ffff:"), connection.laddr.port)
        for process in descendants(stack)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {("127.0.0.1", stack.port + offset) for offset in range(7)}


def test_a_second_up_on_one_home_is_refused(stack):
    refused = up(stack.env, "--port", free_ports(4))
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: Pellucid is already running")
    assert stack.client().status().queues


def test_a_taken_port_is_refused(tmp_path):
    port = free_ports(4)
    with socket.create_server(("127.0.0.1", port + 2)):
        refused = up(variables(home=tmp_path), "--port", port)
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"Error: Port {port + 2}, for the query service")


def test_an_absent_redis_is_a_clear_error(tmp_path):
    port = free_ports(5)
    refused = up(variables(home=tmp_path, port=port, redis_url=f"redis://127.0.0.1:{port + 4}"))
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: Redis cannot be reached")


def test_tls_works_under_the_certificates_name_and_another_is_a_clear_error(tmp_path):
    authority, port = trustme.CA(), free_ports(7)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("localhost")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    tls = {"tls_ca": ca, "tls_cert": pem, "tls_key": pem}
    with RunningStack(tmp_path / "home", port, address=f"localhost:{port}", **tls) as stack:
        trusting = ssl.create_default_context(cafile=ca)
        url = f"https://localhost:{port + 3}/api/CatalogService/ListModels"
        request = urllib.request.Request(url, b"{}", {"x-pellucid-console": "1"})
        assert json.load(urllib.request.urlopen(request, context=trusting))["models"] == []
    refused = up(stack.env | variables(address=f"127.0.0.1:{port}"))
    assert f"Error: The TLS handshake with 127.0.0.1:{port} failed" in refused.stderr


def test_children_restart_state_survives_and_nothing_is_left_behind(tmp_path):
    home = tmp_path / ("a long home, 100% of it " * 4)
    with RunningStack(home) as stack:
        client = stack.client()
        client.add_model(classifier_file(tmp_path), "tiny")
        job = client.explain("tiny", photo_bytes())
        values = job.wait().values
        for word in ("vision", "redis-server"):
            stack.child(word).kill()

        def recovered():
            with contextlib.suppress(UnavailableError):
                return client.classify("tiny", photo_bytes())

        eventually(recovered)
        processes = descendants(stack)
        stack.process.kill()
        assert all_gone(processes)
    with RunningStack(home) as stack:
        client = stack.client()
        assert client.classify("tiny", photo_bytes()).model == "tiny@1"
        assert (client.explained(client.job(job.id).wait()).maps[0].values == values).all()
        processes = descendants(stack)
    assert stack.process.returncode == 0
    assert all_gone(processes)


def test_the_demo_runs_and_contacts_no_other_host(tmp_path):
    trace = tmp_path / "trace"
    watch = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmmsg",
        "-o",
        trace,
    ]
    watched = bool(shutil.which("strace"))
    command = [*PELLUCID, "demo", "--model", classifier_file(tmp_path), "--json"]
    environment = os.environ | variables(home=tmp_path / "home", port=free_ports(4))
    shown = subprocess.run(
        watch * watched + command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, check=True
    )
    findings = json.loads(shown.stdout)
    assert list(findings["tank_empty"].values()) == pytest.approx([0.1, 0.257, 0.111], abs=5e-4)
    assert Image.open(tmp_path / "demo-gradcam.png").size == Image.open(demo.CAT).size
    if not watched:
        pytest.skip("the demo ran, but strace is not installed to watch it")
    hosts = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text())
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
