import io

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from PIL import Image

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.vision import Segmentation, load_model
from tests.vision.tiny_models import BLUE_BOX, RED_BOX, Graph, photo, save, scene, segmenter


@pytest.fixture
def load(tmp_path):
    return lambda model, **card: load_model(save(model, tmp_path / "m.onnx"), card=card)


def true_mask():
    mask = np.zeros((96, 128), np.uint8)
    for index, (x1, y1, x2, y2) in enumerate([RED_BOX, BLUE_BOX], 1):
        mask[y1:y2, x1:x2] = index
    return mask


def ending_in(op, shape, classes=3, **attributes):
    model, tail = segmenter(classes), Graph()
    name = tail.add(op, "logits", **attributes)
    model.graph.node.extend(tail.nodes)
    model.graph.output[0].CopyFrom(tail.model({}, {name: shape}).graph.output[0])
    return model


@pytest.mark.parametrize(
    "model",
    [
        segmenter(),
        ending_in("Softmax", [1, 3, 64, 64], axis=1),
        ending_in("Transpose", [1, 64, 64, 3], perm=[0, 2, 3, 1]),
        ending_in("AveragePool", [1, 3, 16, 16], kernel_shape=[4, 4], strides=[4, 4]),
        ending_in("ArgMax", (TensorProto.INT64, [1, 64, 64]), axis=1, keepdims=0),
    ],
    ids=["logits", "softmax", "channels last", "coarse", "argmax"],
)
@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
def test_the_mask_lies_on_the_photo(load, model, resize):
    result = load(model, resize=resize).segment(scene())
    assert (result.mask != true_mask()).mean() < 0.025
    assert {area.label: area.fraction for area in result.areas} == pytest.approx(
        {"background": 10 / 12, "red": 1 / 12, "blue": 1 / 12}, abs=0.02
    )


@pytest.mark.parametrize(
    "model", [segmenter(1), ending_in("Sigmoid", [1, 1, 64, 64], 1)], ids=["logit", "sigmoid"]
)
@pytest.mark.parametrize("tile", [None, 64])
def test_one_channel_is_foreground_against_background(load, model, tile):
    result = load(model).segment(scene(), tile)
    assert (result.mask != (true_mask() == 1)).mean() < 0.002
    assert [area.label for area in result.areas] == ["background", "red"]


def test_independent_sigmoids_may_all_say_no(load):
    model = ending_in("Sigmoid", [1, 3, 64, 64])
    biases = model.graph.initializer[-1]
    biases.CopyFrom(numpy_helper.from_array(np.float32([-2, -4, -4]), biases.name))
    result = load(model, labels=["green", "red", "blue"]).segment(scene())
    assert [(a.index, a.label) for a in result.areas] == [
        (3, "background"),
        (1, "red"),
        (2, "blue"),
    ]


def test_enlarged_scores_match_pytorch(load):
    torch = pytest.importorskip("torch")
    model, pixels = load(segmenter()), photo(450, 611)
    logits = torch.from_numpy(model.run(model.prepare(pixels).tensor)["logits"])
    expected = torch.nn.functional.interpolate(logits, (450, 611), mode="bilinear")[0].argmax(0)
    assert (model.segment(pixels).mask != expected.numpy()).mean() < 1e-4


@pytest.mark.parametrize("overlap", [0, 0.25, 0.75])
def test_tiles_keep_detail_that_shrinking_loses(load, overlap):
    expected = np.random.default_rng(0).integers(0, 3, (150, 333))
    pixels = np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8)[expected]
    model = load(segmenter())
    np.testing.assert_array_equal(model.segment(pixels, tile=64, overlap=overlap).mask, expected)
    assert (model.segment(pixels).mask == expected).mean() < 0.6


def test_tiles_have_limits(load):
    model = load(segmenter())
    assert model.segment(scene(), tile=4000).mask.shape == (96, 128)
    with pytest.raises(InvalidInputError, match="from 16 to"):
        model.segment(scene(), tile=2)
    with pytest.raises(LimitExceededError, match="larger tiles"):
        model.segment(np.zeros((900, 900, 3), np.uint8), tile=16, overlap=0.75)


@pytest.mark.parametrize(
    "mask", [true_mask(), true_mask().astype(np.uint16) * 300], ids=["8", "16"]
)
def test_the_png_holds_class_indices(mask):
    png = Segmentation(mask, {}).png()
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), mask)
    assert len(png) < 1500


def test_the_overlay_tints_classes_and_leaves_the_background(load):
    changed = (load(segmenter()).segment(scene()).overlay(scene()) != scene()).any(axis=2)
    assert changed[50:78, 66:94].all()
    assert not changed[84:].any()
