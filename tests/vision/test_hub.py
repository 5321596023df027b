import hashlib
import http.server
import json
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

from pellucid.errors import InvalidInputError, NotFoundError, UnavailableError, UnsupportedError
from pellucid.vision import load_model
from pellucid.vision.files import model_files
from pellucid.vision.resnet import build_resnet, is_plain_resnet
from pellucid.vision.session import Session
from tests.vision.tiny_models import classifier, photo

PROCESSOR = {"do_normalize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 32}


class Hub(http.server.BaseHTTPRequestHandler):
    """The two calls of the hub's API that are used, serving the folders under `root`."""

    def do_GET(self):
        parts = self.path.partition("?")[0].strip("/").split("/")
        is_listing = parts[0] == "api"
        repo = self.server.root.joinpath(*(parts[2:4] if is_listing else parts[:2]))
        path = repo if is_listing else repo.joinpath(*parts[4:])
        if not path.exists():
            self.send_error(404)
            return
        files = (file for file in repo.rglob("*") if file.is_file())
        listing = [
            {"type": "file", "path": str(f.relative_to(repo)), "size": 1, "oid": "0"} for f in files
        ]
        body = json.dumps(listing).encode() if is_listing else path.read_bytes()
        self.send_response(200)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on the loopback interface. Gives the folder of its one repository, acme/net."""
    import huggingface_hub

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.root = tmp_path / "hub"
    (server.root / "acme/net/onnx").mkdir(parents=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    api = huggingface_hub.HfApi(f"http://127.0.0.1:{server.server_port}", token=False)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", api.list_repo_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", api.hf_hub_download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    monkeypatch.setenv("PELLUCID_HOME", str(tmp_path / "home"))
    yield server.root / "acme/net"
    server.shutdown()
    server.server_close()


def test_a_repo_that_holds_onnx_is_used_as_it_is_and_kept(hub):
    onnx.save(
        classifier(card=None),
        hub / "onnx/model.onnx",
        save_as_external_data=True,
        location="model.data",
    )
    onnx.save(classifier(card=None, seed=1), hub / "onnx/other.onnx")
    (hub / "config.json").write_text(json.dumps({"id2label": dict(enumerate("wxyz"))}))
    (hub / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    expected = load_model(hub / "onnx/model.onnx", "signed").classify(photo())

    assert load_model("hf:acme/net").classify(photo()) == expected
    assert expected[0].label in "wxyz"
    assert load_model("hf:acme/net@main/onnx/other.onnx").classify(photo()) != expected
    hub.rename(hub.with_name("gone"))
    assert set(model_files("hf:acme/net")) == {
        "model.onnx",
        "model.data",
        "config.json",
        "preprocessor_config.json",
    }


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("hf:resnet", InvalidInputError, "hf:owner/repo"),
        ("hf:acme/../net", InvalidInputError, "hf:owner/repo"),
        ("hf:acme/absent", NotFoundError, "HF_TOKEN"),
        ("hf:acme/net", UnsupportedError, "no ONNX file"),
    ],
)
def test_what_the_hub_cannot_give_is_explained(hub, source, error, words):
    with pytest.raises(error, match=words):
        load_model(source)


@pytest.mark.parametrize("name", ["resnet18", "resnet26"])
def test_a_built_resnet_matches_timms(name):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=7, zero_init_last=False, channels=(8, 16, 24, 32))
    batch = torch.randn(4, 3, 65, 50)
    network(batch)  # Moves the batch statistics off their trivial start.
    expected = network.eval()(batch).detach().numpy()
    graph = build_resnet({key: value.numpy() for key, value in network.state_dict().items()})
    onnx.checker.check_model(graph, full_check=True)
    (logits,) = Session(graph.SerializeToString()).run({"input": batch.numpy()})
    np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_only_plain_resnets_are_built():
    assert is_plain_resnet({"architecture": "resnet50"})
    for other in ("resnet50d", "resnet50_gn", "seresnet50", "resnetv2_50", "resnext50_32x4d"):
        assert not is_plain_resnet({"architecture": other})
    assert not is_plain_resnet({"architecture": "resnet50", "model_args": {"output_stride": 8}})


def test_a_hub_resnet_needs_no_pytorch(tmp_path, monkeypatch):
    monkeypatch.setenv("PELLUCID_HOME", str(tmp_path))
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from importlib.resources import files; from pellucid.vision import load_model\n"
        "model = load_model('hf:timm/resnet18.a1_in1k')\n"
        "print(model.classify(files('pellucid') / 'demo/cat.jpg')[0].label)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if UnavailableError.__name__ in result.stderr:
        pytest.skip("the hub cannot be reached")
    assert "cat" in result.stdout, result.stderr
