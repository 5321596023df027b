import json

import numpy as np
import pytest
from onnx import TensorProto, helper

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.vision import load_model
from pellucid.vision.card import card_fields
from pellucid.vision.configs import from_preprocessor
from pellucid.vision.presets import PRESETS
from tests.vision.tiny_models import Graph, classifier, detector, photo, save

ORANGE = np.full((40, 50, 3), (255, 102, 0), np.uint8)


@pytest.fixture
def bare(tmp_path):
    return save(classifier(card=None), tmp_path / "net.onnx")


def test_scaling_is_never_guessed(bare):
    with pytest.raises(InvalidInputError, match=", ".join(PRESETS)):
        load_model(bare)
    with pytest.raises(InvalidInputError, match="--preset"):
        load_model(bare, incomplete_ok=True).classify(photo())
    with pytest.raises(InvalidInputError, match="--preset"):
        load_model(bare, card={"mean": 0, "std": 1})


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ({"preset": "unit"}, (1, 0.4, 0)),
        ({"preset": "signed"}, (1, -0.2, -1)),
        ({"preset": "raw"}, (255, 102, 0)),
        ({"preset": "caffe"}, (-103.939, 102 - 116.779, 255 - 123.68)),
        ({"preset": "imagenet"}, (0.515 / 0.229, -0.056 / 0.224, -0.406 / 0.225)),
        ({"mean": 0.5, "std": 0.25}, (2, -0.4, -2)),
        ({"preset": "unit", "mean": 102, "std": 51}, (3, 0, -2)),
    ],
)
def test_pixels_are_scaled_as_the_card_says(bare, card, expected):
    tensor = load_model(bare, card=card).prepare(ORANGE).tensor
    np.testing.assert_allclose(tensor[0, :, 5, 5], expected, atol=1e-4)


def test_presets_named_for_a_range_cut_no_edge(bare):
    for preset in ("unit", "signed", "raw"):
        assert load_model(bare, preset).place(40, 90).seen == (0, 0, 90, 40)


def test_a_stated_size_wins_over_an_earlier_fit(tmp_path):
    model = load_model(save(classifier(size=None, card=None), tmp_path / "any.onnx"), "detr")
    assert model.with_card({"size": 48}).prepare(ORANGE).tensor.shape == (1, 3, 48, 48)


def test_a_class_name_as_spelt_wins_over_one_in_another_case(bare):
    card = load_model(bare, "unit", labels=["Cardigan, corgi", "cardigan", "Jay", "jay"]).card
    names = ("Cardigan", "cardigan", "CORGI", "Jay", "jay", "3")
    assert [card.class_index(name) for name in names] == [0, 1, 0, 2, 3, 3]
    with pytest.raises(InvalidInputError, match="several classes"):
        card.class_index("JAY")


def test_each_field_knows_its_source(bare):
    trained = {"mean": [0.4] * 3, "std": [0.2] * 3, "input_size": [3, 224, 224], "crop_pct": 0.9}
    (bare.parent / "config.json").write_text(json.dumps({"pretrained_cfg": trained}))
    (bare.parent / "labels.txt").write_text("w\nx\ny\nz")
    (bare.parent / "net.card.yaml").write_text("filter: lanczos")
    model = load_model(bare, card={"reduced_jpeg": True})
    described = {field: rest for field, *rest in model.card.describe(model.sources)}
    assert described["size"] == ["32 x 32", "graph"]
    assert described["crop_fraction"] == ["0.9", "config.json"]
    assert described["labels"] == ["w; x; y; ...", "labels.txt"]
    assert described["filter"] == ["lanczos", "net.card.yaml"]
    assert described["reduced_jpeg"] == ["true", "given"]
    assert model.with_card({"preset": "unit"}).sources["mean"] == "preset unit"


def test_a_variant_shares_the_session_and_leaves_the_original_alone(bare):
    model = load_model(bare, "unit")
    variant = model.with_card({"preset": "signed", "labels": list("abcd")})
    assert variant.session is model.session
    assert variant.classify(photo()) == load_model(bare, "signed", labels=list("abcd")).classify(
        photo()
    )
    assert model.card == load_model(bare, "unit").card


@pytest.mark.parametrize("build", [classifier, detector])
def test_a_card_survives_being_written_down(tmp_path, build):
    model = load_model(save(build(), tmp_path / "a.onnx"))
    fields = json.loads(json.dumps(card_fields(model.card)))
    assert load_model(save(build(card=fields), tmp_path / "b.onnx")).card == model.card


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ({"labels": list("abc")}, "3 labels .* 4 classes"),
        ({"size": 64}, "fixed at 32 x 32"),
        ({"output": "logit"}, "Did you mean 'logits'"),
        ({"mean": [0.1, 0.2]}, "2 values of mean"),
        ({"task": "segment"}, "no mask"),
    ],
)
def test_a_card_that_does_not_fit_the_graph_is_refused(bare, card, words):
    with pytest.raises(InvalidInputError, match=words):
        load_model(bare, "unit", card)


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ([1, 3, 8, 32, 32], "Video and voxel"),
        ([1, 784], "not a model of one image"),
        ([1, 6, 8, 8], "grey"),
    ],
)
def test_other_kinds_of_model_are_refused_in_words(tmp_path, shape, words):
    graph = Graph()
    model = graph.model({"x": shape}, {graph.add("Relu", "x"): shape})
    with pytest.raises(UnsupportedError, match=words):
        load_model(save(model, tmp_path / "m.onnx"), "unit")


def test_a_graph_of_bytes_needs_no_preset_and_refuses_a_wrong_one(tmp_path):
    graph = Graph()
    means = graph.add("ReduceMean", graph.add("Cast", "x", to=1), axes=[1, 2], keepdims=0)
    path = save(
        graph.model({"x": (TensorProto.UINT8, [1, 8, 8, 3])}, {means: [1, 3]}), tmp_path / "m.onnx"
    )
    found = load_model(path, card={"activation": "none"}).classify(ORANGE)
    assert [p.probability for p in found] == [255, 102, 0]
    with pytest.raises(InvalidInputError, match="preset raw"):
        load_model(path, "imagenet")


def test_a_graph_of_signed_bytes_refuses_a_scaling_that_loses_levels(tmp_path):
    graph = Graph()
    means = graph.add("ReduceMean", graph.add("Cast", "x", to=1), axes=[1, 2], keepdims=0)
    path = save(
        graph.model({"x": (TensorProto.INT8, [1, 8, 8, 3])}, {means: [1, 3]}), tmp_path / "m.onnx"
    )
    for preset in ("unit", "signed", "raw"):
        with pytest.raises(InvalidInputError, match=r"mean: \[128\]"):
            load_model(path, preset)
    found = load_model(path, card={"mean": [128], "activation": "none"}).classify(ORANGE)
    assert [p.probability for p in found] == [127, -26, -128]


def test_ultralytics_metadata_is_a_card(tmp_path):
    model = detector(card=None)
    helper.set_model_props(
        model, {"author": "Ultralytics", "names": "{0: 'a', 1: 'b'}", "imgsz": "[64, 64]"}
    )
    card = load_model(save(model, tmp_path / "m.onnx")).card
    assert (card.head, card.resize, card.labels) == ("yolov8", "letterbox", ("a", "b"))


@pytest.mark.parametrize(
    "name",
    [
        "ViT",
        "ConvNext",
        "CLIP",
        "Bit",
        "DeiT",
        "MobileNetV2",
        "MobileViT",
        "Segformer",
        "Detr",
        "EfficientNet",
    ],
)
def test_a_transformers_processor_is_matched(tmp_path, name):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessorPil")
    edges = {"ConvNext": 224, "MobileViT": 288}  # As their published models have it.
    processor = processor(size={"shortest_edge": edges[name]}) if name in edges else processor()
    processor.save_pretrained(tmp_path)
    pixels = photo(300, 400)
    expected = np.asarray(processor(pixels)["pixel_values"][0])
    model = load_model(
        save(classifier(size=None, card=None), tmp_path / "m.onnx"), card={"edge_multiple": 1}
    )
    tensor = model.prepare(pixels).tensor[0]
    assert tensor.shape == expected.shape
    assert np.abs(tensor - expected).mean() < 0.01 * expected.std()


def test_a_processor_that_leaves_scaling_to_its_class_states_none():
    assert "pixel_range" not in from_preprocessor({"do_normalize": True, "size": 224})
