import io

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.vision import load_model
from tests.vision.tiny_models import classifier, detector, photo, save

PHOTO = photo(32, 32)


@pytest.fixture
def load(tmp_path):
    return lambda model, **card: load_model(save(model, tmp_path / "m.onnx"), card=card)


def logits(classes):
    tensor = (PHOTO.transpose(2, 0, 1)[None] / 127.5 - 1).astype(np.float32)
    return ReferenceEvaluator(classifier(classes)).run(None, {"input": tensor})[0][0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"final": "Softmax"},
        {"final": "LogSoftmax"},
        {"layout": "NHWC"},
        {"batch": 1},
        {"batch": 3},
    ],
    ids=str,
)
def test_softmax_is_applied_exactly_once(load, options):
    expected = np.exp(logits(4)) / np.exp(logits(4)).sum()
    found = load(classifier(**options)).classify(PHOTO, top=9)
    assert [p.index for p in found] == np.argsort(-expected).tolist()
    assert [p.label for p in found] == [["ant", "bee", "cat", "dog"][p.index] for p in found]
    assert [p.probability for p in found] == pytest.approx(sorted(expected)[::-1], rel=1e-4)


@pytest.mark.parametrize("final", [None, "Sigmoid"])
def test_a_single_logit_is_a_sigmoid(load, final):
    chance = 1 / (1 + np.exp(-logits(1)[0]))
    assert load(classifier(1, final)).class_probabilities(PHOTO) == pytest.approx(
        [chance], rel=1e-4
    )
    pair = load(classifier(1, final), labels=["sound", "cracked"]).classify(PHOTO)
    assert {p.label: p.probability for p in pair} == pytest.approx(
        {"cracked": chance, "sound": 1 - chance}, abs=1e-5
    )
    with pytest.raises(InvalidInputError, match="single logit"):
        load(classifier(1, final), activation="softmax")


@pytest.mark.parametrize(("final", "card"), [("Sigmoid", {}), (None, {"activation": "sigmoid"})])
def test_several_labels_at_once(load, final, card):
    found = load(classifier(final=final), **card).class_probabilities(PHOTO)
    assert found == pytest.approx(1 / (1 + np.exp(-logits(4))), rel=1e-4)


def test_plain_values_are_left_alone(load):
    assert load(classifier(), activation="none").class_probabilities(PHOTO) == pytest.approx(
        logits(4), abs=1e-4
    )


def test_a_fixed_batch_runs_any_number_of_images(load):
    batch = np.random.default_rng(0).normal(size=(5, 3, 32, 32)).astype(np.float32)
    expected = load(classifier()).run(batch)["logits"]
    np.testing.assert_allclose(load(classifier(batch=2)).run(batch)["logits"], expected, atol=1e-5)


def test_reduced_decoding_changes_little_and_only_when_asked(load):
    file = io.BytesIO()
    Image.fromarray(photo(600, 800)).save(file, "JPEG", quality=95)
    model = load(classifier())
    full = model.prepare(file.getvalue())
    reduced = model.with_card({"reduced_jpeg": True}).prepare(file.getvalue())
    assert reduced.placement == full.placement
    assert 0 < np.abs(reduced.tensor - full.tensor).mean() < 0.02


def test_nan_is_an_error_and_not_an_answer(load):
    model = classifier()
    bias = model.graph.initializer[-1]
    bias.CopyFrom(onnx.numpy_helper.from_array(np.full(4, np.nan, np.float32), bias.name))
    with pytest.raises(InvalidInputError, match="NaN"):
        load(model).classify(PHOTO)


def test_the_wrong_task_names_the_right_one(load):
    with pytest.raises(InvalidInputError, match="Use `detect`"):
        load(detector()).classify(PHOTO)


def test_the_scores_are_found_among_other_outputs(load):
    model = classifier()
    expected = load(model).classify(PHOTO)
    model.graph.node.append(onnx.helper.make_node("ArgMax", ["logits"], ["class"], axis=1))
    describe = onnx.helper.make_tensor_value_info
    model.graph.output.insert(0, describe("features2", onnx.TensorProto.FLOAT, None))
    model.graph.output.insert(0, describe("class", onnx.TensorProto.INT64, None))
    assert load(model).classify(PHOTO) == expected
    with pytest.raises(UnsupportedError, match="not scores"):
        load(model, output="class")
