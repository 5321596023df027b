"""docker-compose.yml, without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis
import yaml

from pellucid import Client, demo
from pellucid.errors import UnauthenticatedError
from pellucid.stack.child import Child
from tests.samples import classifier_file, photo_bytes, refusal
from tests.stacks import eventually, free_ports, settings_of, variables

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]


@pytest.fixture(scope="module")
def secrets_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("compose") / ".env"
    subprocess.run([sys.executable, ROOT / "scripts" / "secrets_file.py", path], check=True)
    assert path.stat().st_mode & 0o777 == 0o600
    return path


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_the_file_is_valid_and_has_no_default_secret(secrets_file):
    def config(env_file):
        command = ["docker-compose", "--env-file", env_file, "config", "--format", "json"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert json.loads(config(secrets_file).stdout)["services"].keys() == SERVICES.keys()
    assert "make secrets" in config(os.devnull).stderr


def test_ports_checks_and_images():
    assert "ports" not in SERVICES["redis"]
    for name, service in SERVICES.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert service["healthcheck"]["test"]
        if name != "redis":
            with_torch = name in ("query", "worker-fit")
            assert service["build"]["target"] == ("pomegranate" if with_torch else "base")
    stages = (ROOT / "deploy" / "Dockerfile").read_text().split("\nFROM ")[2:]
    assert all("\nUSER 10001\n" in stage for stage in stages)


def test_its_commands_and_environment_make_a_working_stack(secrets_file, tmp_path):
    """Host names, ports and volumes are mapped to this machine. Nothing else is changed."""
    secrets = dict(line.split("=") for line in secrets_file.read_text().split())
    port = free_ports(8)
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda match: secrets[match[1]], TEXT)
    text = re.sub(r"\b[a-z]+:(?=(6379|5005\d)\b)", "127.0.0.1:", text)
    text = re.sub(r"\b5005(\d)\b", lambda match: str(port + int(match[1]) - 1), text)
    for there, here in {
        "6379": port + 4,
        "9051": port + 5,
        "0.0.0.0": "127.0.0.1",
        "/data": tmp_path,
        "python,": f"{sys.executable},",
    }.items():
        text = text.replace(there, str(here))
    services = yaml.safe_load(text)["services"]
    services["redis"]["command"] += ["--port", str(port + 4), "--bind", "127.0.0.1"]
    environments = {
        name: os.environ | service["environment"] | variables(home=tmp_path / name, port=port)
        for name, service in services.items()
    }
    children = []

    def healthy(name):
        assert all(child.exit_code() is None for child in children), children[-1].last_words()
        check = services[name]["healthcheck"]["test"][1:]
        return not subprocess.run(check, env=environments[name], capture_output=True).returncode

    try:
        for group in (["redis"], [name for name in services if name != "redis"]):
            children += [Child(n, services[n]["command"], environments[n], tmp_path) for n in group]
            for name in reversed(group):
                eventually(lambda: healthy(name), 300)  # noqa: B023
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", port + 4).ping()
        outside = settings_of(variables(address=f"127.0.0.1:{port}"))
        refusal(UnauthenticatedError, Client(settings=outside).status)
        admin = Client(settings=outside, token=secrets["PELLUCID_ADMIN_TOKEN"])
        admin.add_model(classifier_file(tmp_path), "tiny")
        admin.add_model(demo.FUEL_GAUGE, "gauge")
        user = Client(settings=outside, token=secrets["PELLUCID_TOKEN"])
        best = user.classify("tiny", photo_bytes()).predictions[0]
        for queue, samples in {"quick": 2, "long": 1000}.items():
            job = user.explain("tiny", photo_bytes(), "smoothgrad", samples=samples)
            assert (job.metadata.queue, job.wait().target.label) == (queue, best.label)
        assert user.query("gauge", {"Gauge": "empty"})["Tank"]["empty"] == pytest.approx(9 / 35)
        assert [queue.workers for queue in user.status().queues] == [1, 1, 1]
    finally:
        for child in children:
            child.kill()
    logs = "".join(child.log.read_text() for child in children)
    assert not [secret for secret in secrets.values() if secret in logs]
