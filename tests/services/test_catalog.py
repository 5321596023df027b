import json
import threading
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from pellucid import Client, demo
from pellucid.errors import InvalidInputError, NotFoundError, UnsupportedError
from pellucid.v1 import catalog_pb2
from pellucid.v1.catalog_pb2_grpc import CatalogServiceStub
from pellucid.v1.common_pb2 import File
from tests.samples import classifier_file, photo_bytes, refusal
from tests.vision import tiny_models


def add_raw(client, files, name="raw"):
    request = catalog_pb2.AddModelRequest(
        name=name, files=[File(name=name, data=data) for name, data in files]
    )
    return client._stub(CatalogServiceStub, "vision").AddModel(request)


def test_versions_are_immutable_and_a_name_means_the_newest(client, tmp_path):
    files = [classifier_file(tmp_path, seed) for seed in (1, 2)]
    answers = [list(Client.local().classify(str(f), photo_bytes()).predictions) for f in files]
    for version, file in enumerate(files, 1):
        assert client.add_model(file, "versions").version == version
        assert list(client.classify("versions", photo_bytes()).predictions) == answers[version - 1]
    assert list(client.classify("versions@1", photo_bytes()).predictions) == answers[0]
    assert client.remove_model("versions@2") == ["versions@2"]
    assert client.classify("versions", photo_bytes()).model == "versions@1"
    assert client.add_model(files[1], "versions").version == 3
    client.remove_model("versions")
    refusal(NotFoundError, client.classify, "versions", photo_bytes())


def test_no_call_fails_while_a_version_replaces_another(client, tmp_path):
    client.add_model(classifier_file(tmp_path, 1), "swapped")
    adding = threading.Thread(
        target=client.add_model, args=(classifier_file(tmp_path, 2), "swapped")
    )
    adding.start()
    seen = []
    while adding.is_alive():
        seen.append(client.classify("swapped", photo_bytes()).model)
        adding.join(0.02)
    seen.append(client.classify("swapped", photo_bytes()).model)
    assert seen == sorted(seen)
    assert set(seen) == {"swapped@1", "swapped@2"}


def test_a_large_file_with_external_data_is_uploaded_in_chunks(client, tmp_path):
    path = tmp_path / "wide.onnx"
    model = tiny_models.classifier(classes=50_000, card={"preset": "unit"})
    onnx.save(model, path, save_as_external_data=True, location="wide.data")
    fractions = []
    added = client.add_model(path, progress=lambda done, *_: fractions.append(done))
    assert (added.name, [file.name for file in added.files]) == (
        "wide",
        ["model.onnx", "wide.data"],
    )
    assert len(fractions) > 4
    assert fractions == sorted(fractions)
    assert client.read(added.files[1]) == (tmp_path / "wide.data").read_bytes()
    local = Client.local().classify(str(path), photo_bytes())
    assert client.classify("wide", photo_bytes()).predictions[0].index == local.predictions[0].index


def test_a_stored_file_that_was_cut_short_is_uploaded_again(stack, client):
    content = bytes(range(251)) * 40
    digest = client.attach(content, inline_bytes=0).digest
    (stored,) = stack.settings.home_path.glob(f"blobs/*/{digest}")
    stored.write_bytes(content[:100])
    assert client.read(client.attach(content, inline_bytes=0)) == content


@pytest.mark.parametrize("location", ["../secret.bin", "ABSOLUTE"])
def test_external_data_cannot_point_outside_the_upload(client, tmp_path, location):
    path = tmp_path / "model.onnx"
    onnx.save(tiny_models.classifier(), path, save_as_external_data=True, location="secret.bin")
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = location.replace("ABSOLUTE", str(tmp_path / "secret.bin"))
    message = refusal(InvalidInputError, add_raw, client, [("m.onnx", model.SerializeToString())])
    assert "points outside" in message


@pytest.mark.parametrize(
    "names",
    [
        ["../m.onnx"],
        ["/m.onnx"],
        ["a/../../m.onnx"],
        [""],
        ["."],
        ["m\0"],
        ["m", "m"],
        ["m", "m/x"],
        [],
    ],
)
def test_hostile_file_names_are_refused(client, names):
    refusal(InvalidInputError, add_raw, client, [(name, b"x") for name in names])


@pytest.mark.parametrize("name", ["a b", "../x", "<script>", "x@1", "x.onnx", "x" * 101, "x\n", ""])
def test_hostile_model_names_are_refused(client, name):
    assert "cannot name a model" in refusal(InvalidInputError, add_raw, client, [], name)


@pytest.mark.parametrize("name", ["broken.bif", "broken.onnx"])
def test_a_model_that_does_not_load_is_not_added(client, stack, tmp_path, name):
    (tmp_path / name).write_text("variable A { type discrete [ 2 ] { a, b }; }")
    message = refusal(InvalidInputError, client.add_model, tmp_path / name)
    assert name in message
    assert str(stack.home) not in message
    assert "broken" not in [model.name for model in client.list_models()]


def test_the_models_commands(stack_cli, tmp_path):
    path = tiny_models.save(tiny_models.classifier(card=None), tmp_path / "My net (v2).onnx")
    (tmp_path / "names.txt").write_text("north\neast\nsouth\nwest\n")
    added = stack_cli("models", "add", path, "--preset", "unit", "--labels", tmp_path / "names.txt")
    assert "Added My-net-v2@1 (classify" in added.stdout
    shown = json.loads(stack_cli("models", "show", "My-net-v2", "--json").stdout)
    fields = {field["name"]: (field["value"], field["source"]) for field in shown["fields"]}
    assert fields["preset"] == ("unit", "models add")
    assert fields["labels"][0].startswith("north")
    assert "caffe" in stack_cli("models", "show", "My-net-v2", "--preset", "caffe").stdout
    assert "My-net-v2" in stack_cli("models", "list").stdout
    assert stack_cli("models", "remove", "My-net-v2").stdout == "Removed My-net-v2@1.\n"
    assert "no model" in stack_cli("models", "show", "My-net-v2", ok=False).stderr


def test_a_file_is_described_without_a_stack(cli):
    assert "network" in cli("models", "show", demo.FUEL_GAUGE).stdout
    assert "pellucid up" in cli("models", "list", ok=False).stderr
    refusal(UnsupportedError, Client.local().remove_model, "x")


def test_calls_that_arrive_together_all_see_a_removal(client):
    with ThreadPoolExecutor(8) as pool:
        for _ in range(3):
            client.add_model(demo.FUEL_GAUGE, "fleeting")
            assert client.query("fleeting")["Tank"]
            client.remove_model("fleeting")
            list(pool.map(lambda _: refusal(NotFoundError, client.query, "fleeting"), range(8)))


def test_a_network_takes_no_preset(client):
    message = refusal(InvalidInputError, client.add_model, demo.FUEL_GAUGE, preset="unit")
    assert "takes no preset" in message
