import pytest

from benchmarks import accuracy
from pellucid.errors import InvalidInputError
from pellucid.vision import evaluate, load_model, rank_presets
from pellucid.vision.datasets import Dataset, read_dataset
from tests.outside import outside


def first(count, folder):
    dataset = read_dataset(outside(folder))
    return Dataset(dataset.examples[:count], dataset.box_classes, dataset.mask_classes)


@pytest.mark.parametrize(
    ("name", "preset", "expected"),
    [
        ("ImageClassifier", "unit", {"task": "classify", "classes": 10}),
        ("mnist", "raw", {"channels": 1, "size": (28, 28)}),
        ("mnist_model", "unit", {"final_op": "log_softmax"}),
        ("SqueezeNet_fp16", "caffe", {"dtype": "float16", "final_op": "softmax", "classes": 1000}),
        ("yolox_nano", "yolox", {"head": "yolox", "classes": 80}),
        ("yolov8n_int8", None, {"head": "yolov8", "resize": "letterbox"}),
        ("version-RFB-320", "ssd", {"head": "ssd", "background": "first"}),
        ("deeplab_v3_1_default_1", "signed", {"output_layout": "NHWC", "classes": 21}),
        ("mediapipe", "unit", {"layout": "NHWC", "size": (144, 256)}),
        ("ch_PP-OCRv3_det_infer", "signed", {"activation": "sigmoid", "resize": "fit"}),
    ],
)
def test_each_file_is_understood_and_runs(name, preset, expected):
    model = load_model(outside(f"onnx/{name}.onnx"), preset)
    assert {field: getattr(model.card, field) for field in expected} == expected
    assert getattr(model, model.card.task)(outside("photos/coco/images/000000001000.jpg"))


def test_a_head_that_is_not_known_is_refused_but_its_graph_runs():
    model = load_model(outside("onnx/yunet_n_dynamic.onnx"), "raw")
    photo = outside("photos/exif/Landscape_1.jpg")
    assert len(model.run(model.prepare(photo).tensor)) == 12
    with pytest.raises(InvalidInputError, match="Put `head:` in a card"):
        model.detect(photo)


def test_squeezenet_reaches_its_accuracy_and_its_preset_is_found():
    model = load_model(outside("onnx/SqueezeNet_fp16.onnx"), incomplete_ok=True)
    assert next(iter(rank_presets(model, first(20, "photos/imagenet")))) == "caffe"
    result = evaluate(model.with_card({"preset": "caffe"}), outside("photos/imagenet"), shift=0)
    assert result.scores.metrics["top1"] >= 0.6


def test_deeplab_finds_people():
    outside("onnx/deeplab_v3_1_default_1.onnx")
    assert accuracy.deeplab_scores()[0] >= 0.53


@pytest.mark.parametrize(
    ("name", "preset"),
    [("yolox_nano", "yolox"), pytest.param("yolov8n_int8", None, marks=pytest.mark.thorough)],
)
def test_detectors_reach_their_map(name, preset):
    model = load_model(outside(f"onnx/{name}.onnx"), preset)
    assert evaluate(model, outside("photos/coco"), shift=0).scores.metrics["map"] >= 0.32


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_hub_resnets_agree_with_timm(name):
    pytest.importorskip("timm")
    outside("photos/imagenet")
    same_top_class, largest_gap, _ = accuracy.timm_agreement(name)
    assert same_top_class >= 0.99
    assert largest_gap < 0.02


@pytest.mark.thorough
def test_detr_agrees_with_transformers():
    pytest.importorskip("transformers")
    outside("photos/coco")
    boxes, pixels, score = accuracy.detr_agreement(2)
    assert boxes > 5
    assert pixels < 1
    assert score < 0.02
