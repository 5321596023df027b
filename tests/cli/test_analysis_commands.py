import json

import numpy as np
import pytest

from pellucid.vision import load_model, read_image
from pellucid.vision.images import encode_png
from pellucid.vision.inspection import layer_features
from pellucid.vision.sliding import scan
from tests.vision.tiny_models import classifier, photo, save


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis")
    save(classifier(size=None, card={"preset": "signed", "size": 32}), folder / "model.onnx")
    (folder / "photos").mkdir()
    for seed in range(14):
        (folder / "photos" / f"{seed}.png").write_bytes(encode_png(photo(seed=seed)))
    (folder / "photos" / "empty.jpg").touch()
    return folder / "model.onnx", folder / "photos" / "0.png"


def test_inspect(cli, files):
    assert "1,460 parameters" in cli("inspect", files[0]).stdout
    described = json.loads(cli("inspect", files[0], "--size", "7x9", "--json").stdout)
    first = described["layers"][0]
    assert (first["shape"], first["parameters"], first["receptive_field"]) == (
        [1, 8, 4, 5],
        224,
        [3, 3],
    )
    assert "480x640" in cli("inspect", files[0], "--size", "large", ok=False).stderr


def test_features(cli, files, tmp_path):
    [(_, expected)] = layer_features(load_model(files[0]), files[1], ["features1"])
    outputs = ("-o", tmp_path / "f.png", "--values", tmp_path / "f.npy")
    assert "1x8x16x16" in cli("features", *files, "--layer", "features1", *outputs).stdout
    np.testing.assert_array_equal(np.load(tmp_path / "f.npy"), expected)
    assert read_image(tmp_path / "f.png").std() > 0
    two = ("features", *files, "--layer", "conv1", "--layer", "logits", "--values")
    printed = json.loads(cli(*two, tmp_path / "f.npz", "--json").stdout)
    assert list(np.load(tmp_path / "f.npz")) == [f["layer"]["name"] for f in printed["features"]]
    assert ".npz" in cli(*two, tmp_path / "f.npy", ok=False).stderr
    assert "not a map" in cli(*two[:-1], "-o", tmp_path / "f.png", ok=False).stderr
    many = ["--layer", "conv1"] * 17
    assert "16 layers" in cli("features", *files, *many, "-o", tmp_path / "f.png", ok=False).stderr


@pytest.mark.parametrize(
    "command", [["detect"], ["segment"], ["scan"], ["features", "--layer", "conv1"]]
)
def test_a_bad_picture_name_is_refused_before_the_model_is_read(cli, files, command):
    result = cli(*command, "absent.onnx", files[1], "-o", "out.txt", ok=False)
    assert "Cannot write a picture as '.txt'" in result.stderr


def test_scan(cli, files, tmp_path):
    expected = scan(load_model(files[0]), files[1], [1.0, 2.0], classes=[2], threshold=0)
    outputs = (
        "-o",
        tmp_path / "b.png",
        "--maps",
        tmp_path / "m.png",
        "--values",
        tmp_path / "m.npz",
    )
    options = ("--scale", 1, "--scale", 2, "--class", 2, "--threshold", 0, "--json")
    printed = json.loads(cli("scan", *files, *options, *outputs).stdout)
    assert [d["score"] for d in printed["detections"]] == pytest.approx(
        [w.score for w in expected.windows]
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "m.npz")["scale1"], expected.maps[1].probabilities[..., [2]]
    )
    assert read_image(tmp_path / "b.png").shape == (48, 64, 3)
    assert read_image(tmp_path / "m.png").std() > 0
    assert "No window reaches" in cli("scan", *files, "--threshold", 1).stdout
    assert "one of the images" in cli("scan", *files, "-o", files[1], ok=False).stderr


def test_optimize_a_file(cli, files, tmp_path):
    command = ("models", "optimize", files[0], files[1].parent)
    assert "-o FILE.onnx" in cli(*command, ok=False).stderr
    assert "original model" in cli(*command, "-o", files[0], ok=False).stderr
    result = cli(*command, "-o", tmp_path / "int8.onnx")
    assert "5 to calibrate, 9 others" in result.stdout
    assert "empty.jpg" in result.stderr
    assert "QuantizeLinear" in load_model(tmp_path / "int8.onnx").network.operators


def test_optimize_stores_a_version_that_every_call_can_use(stack_cli, client, files):
    client.add_model(files[0], name="shrunk", labels=["a", "b", "c", "d"])
    printed = json.loads(
        stack_cli("models", "optimize", "shrunk", files[1].parent, "--json").stdout
    )
    assert (printed["model"], printed["optimized"]) == ("shrunk@1", "shrunk@2")
    before, after = (client.classify(name, files[1]) for name in ("shrunk@1", "shrunk"))
    assert (after.model, after.predictions[0].label) == ("shrunk@2", before.predictions[0].label)
    assert client.inspect("shrunk").parameters == client.inspect("shrunk@1").parameters
    assert client.features("shrunk", files[1], "logits").arrays["logits"].shape == (1, 4)
    scanned = client.scan("shrunk", files[1], [1], classes="b")
    assert scanned.maps[0].shape == (5, 9, 1)
    assert scanned._repr_png_().startswith(b"\x89PNG")


def test_a_graph_fixed_at_a_larger_batch_gives_one_photos_features(cli, files, tmp_path):
    model = save(classifier(batch=4), tmp_path / "four.onnx")
    cli("features", model, files[1], "--layer", "features2", "--values", tmp_path / "a.npy")
    assert np.load(tmp_path / "a.npy").shape == (1, 16, 8, 8)
    assert "batch of 4" in cli("scan", model, files[1], ok=False).stderr
