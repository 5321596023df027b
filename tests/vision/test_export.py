import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.vision.export import export_folder
from tests.autodiff.architectures import Detr


def run(path, pixels):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: pixels.numpy()})


def test_a_timm_model_takes_any_batch(tmp_path, capfd):
    module = timm.create_model("test_convnext").eval()
    timm.models._hub.save_for_hf(module, tmp_path, safe_serialization=True)
    export_folder(tmp_path, tmp_path / "model.onnx")
    assert capfd.readouterr().out == ""  # It would spoil --json.
    pixels = torch.randn(3, 3, 160, 160)
    np.testing.assert_allclose(
        run(tmp_path / "model.onnx", pixels)[0], module(pixels).detach(), atol=1e-4
    )


@pytest.fixture
def vit(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    module = transformers.ViTForImageClassification(config).eval()
    module.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    return module


def test_a_transformers_classifier(vit, tmp_path):
    export_folder(tmp_path, tmp_path / "model.onnx")
    pixels = torch.randn(1, 3, 32, 32)
    np.testing.assert_allclose(
        run(tmp_path / "model.onnx", pixels)[0], vit(pixels).logits.detach(), atol=1e-5
    )


def test_a_detector_whose_processor_keeps_the_aspect_takes_any_size(tmp_path):
    module = Detr().eval().model
    module.save_pretrained(tmp_path)
    size = {"shortest_edge": 64, "longest_edge": 128}
    transformers.DetrImageProcessor(size=size).save_pretrained(tmp_path)
    export_folder(tmp_path, tmp_path / "model.onnx")
    pixels = torch.randn(1, 3, 72, 100)
    _, boxes = run(tmp_path / "model.onnx", pixels)
    np.testing.assert_allclose(boxes, module(pixels).pred_boxes.detach(), atol=1e-3)


def test_weights_that_would_be_left_random_are_refused(vit, tmp_path):
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(UnsupportedError, match="left random"):
        export_folder(tmp_path, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        ({"config.json": "[1"}, InvalidInputError, "config.json"),
        ({"config.json": "{}", "pytorch_model.bin": ""}, UnsupportedError, "Pickles"),
        ({"config.json": "{}", "model.safetensors": ""}, UnsupportedError, "cannot be loaded"),
        (
            {"config.json": '{"architecture": "resnet18"}', "model.safetensors": "cut"},
            UnsupportedError,
            "cannot be loaded",
        ),
    ],
)
def test_folders_that_hold_no_usable_model(tmp_path, files, error, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(error, match=message):
        export_folder(tmp_path, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
