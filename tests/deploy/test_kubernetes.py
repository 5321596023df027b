import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from pellucid.listening import check_exposure
from pellucid.settings import Settings
from tests.stacks import settings_of

pytestmark = pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
KUBERNETES = "1.34"


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy") / "kubernetes"
    shutil.copytree(Path(__file__).parents[2] / "deploy" / "kubernetes", folder)
    (folder / "secrets.env").write_text("REDIS_PASSWORD=made-for-this-test\n")
    built = subprocess.run(["kubectl", "kustomize", folder], stdout=subprocess.PIPE, check=True)
    return list(yaml.safe_load_all(built.stdout))


def test_every_resource_fits_its_schema(resources):
    for resource in resources:
        assert kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(resources[-1] | {"speck": {}}, KUBERNETES, strict=True)


def test_pods_have_probes_limits_and_real_settings(resources):
    by_kind = {(item["kind"], item["metadata"]["name"].split("-")[0]): item for item in resources}
    for item in (item for item in resources if item["kind"] == "Deployment"):
        name, pod = item["metadata"]["name"], item["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert container["envFrom"][0]["configMapRef"]["name"].startswith("settings-")
        if name in ("vision", "explain", "query"):
            port = by_kind["Service", name]["spec"]["ports"][0]["port"]
            assert container["readinessProbe"]["grpc"]["port"] == port
    given = by_kind["ConfigMap", "settings"]["data"]
    assert given.keys() <= set(Settings.__struct_encode_fields__)
    check_exposure(settings_of(given | {"PELLUCID_TOKEN": "x" * 16}))
