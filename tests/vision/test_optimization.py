import numpy as np
import onnx
import onnxruntime as ort
import pytest

from pellucid.errors import InvalidInputError
from pellucid.vision import load_model
from pellucid.vision.agreement import measure_for
from pellucid.vision.images import encode_image
from pellucid.vision.inspection import inspect
from pellucid.vision.optimization import ORIGIN_KEY, optimize
from pellucid.vision.paths import list_images
from pellucid.vision.quantization import quantize
from pellucid.vision.sliding import scan
from tests.outside import outside
from tests.vision.tiny_models import Graph, classifier, detector, photo, save, scene, segmenter


def photos(count, suffix=".png", size=(48, 64)):
    return [encode_image(photo(*size, seed), suffix) for seed in range(count)]


def reloaded(result, tmp_path):
    (tmp_path / "int8.onnx").write_bytes(result.data)
    return load_model(tmp_path / "int8.onnx")


@pytest.fixture
def model(tmp_path):
    path = save(classifier(card=None), tmp_path / "float.onnx")
    return load_model(path, "imagenet", labels=["ant", "bee", "cat", "dog"])


def test_photos_may_be_a_folder_or_paths_as_text(model, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(10)]
    for path, data in zip(paths, photos(10), strict=True):
        path.write_bytes(data)
    assert optimize(model, tmp_path).test_photos == 5
    assert list(optimize(model, [*map(str, paths), "absent.png"]).skipped) == [10]


def test_the_result_is_int8_carries_its_card_and_answers_alike(model, tmp_path):
    result = optimize(model, photos(40), name="bugs@1")
    small = reloaded(result, tmp_path)
    assert (result.calibration_photos, result.test_photos) == (10, 30)
    assert small.card == model.card
    assert small.network.metadata[ORIGIN_KEY] == "bugs@1"
    kernels = [each for each in small.proto().graph.initializer if len(each.dims) == 4]
    assert [each.data_type for each in kernels] == [onnx.TensorProto.INT8] * 2
    unseen = photo(seed=99)
    np.testing.assert_allclose(
        small.class_probabilities(unseen), model.class_probabilities(unseen), atol=0.03
    )
    assert not result.reduced_jpeg
    assert sum(x.parameters for x in inspect(small)) == sum(x.parameters for x in inspect(model))
    assert scan(small, scene(), [1.0]).maps[0].probabilities.shape == (17, 25, 4)
    with pytest.raises(InvalidInputError, match="already quantised"):
        optimize(small, photos(12))


def test_no_sum_of_two_products_overflows(tmp_path):
    """Full-scale pixels on weights of one sign are the worst case for processors without VNNI."""
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.add("Conv", "x", rng.uniform(0.8, 1, (16, 16, 3, 3)))
    x = graph.add("MatMul", graph.add("Flatten", x), rng.uniform(0.8, 1, (16, 8)))
    x = graph.add("MatMul", x, np.eye(8))
    original = graph.model({"x": [1, 16, 3, 3]}, {x: [1, 8]})
    feeds = {"x": np.ones((1, 16, 3, 3), np.float32)}
    expected, found = (
        ort.InferenceSession(each.SerializeToString()).run(None, feeds)[0]
        for each in (original, quantize(original, [feeds], tmp_path))
    )
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_reduced_decoding_is_turned_on_where_agreement_holds(model, tmp_path):
    result = optimize(model, photos(16, ".jpg", (300, 400)))
    assert result.reduced_jpeg
    assert reloaded(result, tmp_path).card.reduced_jpeg


def test_reduced_decoding_stays_off_where_it_changes_answers(tmp_path):
    graph = Graph()  # Says whether the picture holds any white, which averaging hides.
    x = graph.add("GlobalMaxPool", graph.add("Conv", "input", np.ones((1, 3, 1, 1)) / 3))
    x = graph.add("Gemm", graph.add("Flatten", x), np.array([[0.0, 20]]), np.array([0.0, -15]))
    card = {"preset": "unit", "filter": "nearest"}
    path = save(graph.model({"input": [1, 3, 16, 16]}, {x: [1, 2]}, card), tmp_path / "m.onnx")
    specks = np.random.default_rng(0).random((12, 128, 128, 1)).repeat(3, axis=3) < 0.1
    result = optimize(load_model(path), [encode_image(s * np.uint8(255), ".jpg") for s in specks])
    assert (result.agreement, result.reduced_jpeg) == (1, False)
    assert "0.0% with it" in result.reduced_jpeg_reason


def test_copies_and_damaged_files_are_neither_calibrated_nor_tested_on(model):
    good = photos(12)
    result = optimize(model, [*good, b"not a photo", *good[:3]])
    assert result.calibration_photos + result.test_photos == 12
    assert len(result.skipped) == 4
    assert "not an image" in str(result.skipped[12])
    with pytest.raises(InvalidInputError, match="Only 1 of the photos"):
        optimize(model, good[:1] * 12)
    with pytest.raises(InvalidInputError, match="Only 0 of the photos"):
        optimize(model, [b""] * 12)
    with pytest.raises(InvalidInputError, match="at least 10"):
        optimize(model, good[:9])


def test_a_version_that_disagrees_is_not_kept(tmp_path):
    graph = Graph()  # One huge channel leaves no levels for the one that decides.
    mix = np.array([[1e4, 0, 0], [0, 1.0, 0]])[:, :, None, None]
    x = graph.add("Flatten", graph.add("GlobalAveragePool", graph.add("Conv", "input", mix)))
    x = graph.add("Gemm", x, np.array([[0.0, 0], [0, 9]]), np.array([1.0, 0]))
    shapes = {"input": [1, 3, 8, 8]}, {x: [1, 2]}
    model = load_model(save(graph.model(*shapes, {"preset": "unit"}), tmp_path / "m.onnx"))
    with pytest.raises(InvalidInputError, match=r"only 0\.0% .* not kept"):
        optimize(model, photos(12))
    assert optimize(model, photos(12), min_agreement=0).agreement == 0


def test_a_detector_is_judged_by_its_boxes(tmp_path):
    model = load_model(save(detector(), tmp_path / "d.onnx"))
    scenes = [encode_image(np.maximum(scene(), shade), ".png") for shade in range(12)]
    result = optimize(model, scenes)
    assert (result.agreement, result.agreement_of) == (1, "boxes found by both")
    blanks = [encode_image(np.full((64, 64, 3), grey, np.uint8), ".png") for grey in range(12)]
    with pytest.raises(InvalidInputError, match="found anything"):
        optimize(model, blanks)


@pytest.mark.parametrize(
    ("name", "preset", "folder"),
    [("SqueezeNet_fp16", "caffe", "imagenet"), ("deeplab_v3_1_default_1", "signed", "coco")],
)
def test_old_float16_and_channels_last_files(name, preset, folder):
    model = load_model(outside(f"onnx/{name}.onnx"), preset)
    jpegs = [path for path in list_images(outside(f"photos/{folder}")) if path.suffix != ".png"]
    assert optimize(model, jpegs[:24], min_agreement=0).agreement > 0.8


def test_pixels_where_no_class_is_likely_do_not_count_as_agreement(tmp_path):
    card = {"preset": "unit", "activation": "sigmoid"}
    model = load_model(save(segmenter(card=card), tmp_path / "m.onnx"))
    found, missed = np.array([[1, 3, 3, 3]]), np.array([[3, 3, 3, 3]])
    assert measure_for(model).compare(model, found, missed) == (0, 0.25)
