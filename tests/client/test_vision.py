import queue

import numpy as np
import pytest

from pellucid import Client
from pellucid.errors import InvalidInputError, LimitExceededError, NotFoundError
from pellucid.vision import load_model, read_image
from pellucid.vision.images import encode_png
from tests.vision import tiny_models
from tests.vision.tiny_models import BLUE_BOX, RED_BOX, photo, save, scene

SCENE = encode_png(scene())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    kinds = ("classifier", "detector", "segmenter")
    return {
        kind: str(save(getattr(tiny_models, kind)(), folder / f"{kind}.onnx")) for kind in kinds
    }


@pytest.fixture(scope="module", params=["in process", "over grpc"])
def served(request, files):
    """A client, and what it calls each tiny model."""
    if request.param == "in process":
        return Client.local(), files
    client = request.getfixturevalue("client")
    for kind, path in files.items():
        client.add_model(path, name=f"vision-{kind}")
    return client, {kind: f"vision-{kind}" for kind in files}


def test_classify_answers_as_the_library_does(served, files):
    client, names = served
    for card in (
        {},
        {"preset": "unit", "labels": list("wxyz")},
        {"card": {"activation": "sigmoid"}},
        {},
    ):
        expected = load_model(files["classifier"], **card).classify(SCENE, top=3)
        found = client.classify(names["classifier"], SCENE, top=3, **card).predictions
        assert [(p.index, p.label) for p in found] == [(p.index, p.label) for p in expected]
        assert [p.probability for p in found] == pytest.approx(
            [p.probability for p in expected], rel=1e-4
        )


def test_detect_gives_boxes_in_both_forms(served):
    client, names = served
    result = client.detect(names["detector"], SCENE, normalized=True, overlay_suffix=".jpg")
    boxes = {d.label: (d.box.x1, d.box.y1, d.box.x2, d.box.y2) for d in result.detections}
    assert boxes == {"red": RED_BOX, "blue": BLUE_BOX}
    red = next(d.normalized for d in result.detections if d.label == "red")
    assert (red.center_x, red.center_y, red.width, red.height) == pytest.approx(
        (3 / 8, 1 / 3, 1 / 4, 1 / 3)
    )
    assert read_image(result.overlay).shape == read_image(result._repr_png_()).shape == (96, 128, 3)
    assert len(client.detect(names["detector"], SCENE, threshold=0).detections) > 2


@pytest.mark.parametrize("tile", [None, 64])
def test_segment_gives_the_librarys_mask(served, files, tile):
    client, names = served
    result = client.segment(names["segmenter"], SCENE, tile=tile)
    expected = load_model(files["segmenter"]).segment(SCENE, tile)
    np.testing.assert_array_equal(result.classes, expected.mask)
    assert [(a.label, a.pixels) for a in result.areas] == [
        (a.label, a.pixels) for a in expected.areas
    ]
    assert read_image(result._repr_png_()).shape == (96, 128, 3)


@pytest.mark.parametrize("form", ["batch", "stream"])
@pytest.mark.parametrize(
    ("call", "kind"), [("classify", "classifier"), ("detect", "detector"), ("segment", "segmenter")]
)
def test_a_bad_image_fails_alone_and_order_is_kept(served, call, kind, form):
    client, names = served
    good = [encode_png(photo(seed=seed)) for seed in range(9)]
    images = ["absent.png", good[0], SCENE[:99], b"", *good[1:], "absent.png"]
    results = list(getattr(client, f"{call}_{form}")(names[kind], images))
    errors = [type(result.error) for result in results if result.error]
    assert errors == [NotFoundError, InvalidInputError, InvalidInputError, NotFoundError]
    singly = [getattr(client, call)(names[kind], image) for image in good]
    assert [repr(result) for result in results if not result.error] == list(map(repr, singly))


def test_a_stream_answers_before_its_next_image_is_sent(served):
    client, names = served
    frames = queue.SimpleQueue()
    answers = client.classify_stream(names["classifier"], iter(frames.get, None))
    for _ in range(3):
        frames.put(SCENE)
        assert next(answers).predictions
    frames.put(None)
    assert list(answers) == []


def test_the_callers_own_error_comes_out_of_a_stream(served):
    client, names = served
    with pytest.raises(ZeroDivisionError):
        list(client.classify_stream(names["classifier"], (SCENE * (1 // n) for n in (1, 0))))


def test_what_is_wrong_with_the_whole_call_is_raised(served):
    client, names = served
    with pytest.raises(InvalidInputError, match="not an image"):
        client.classify(names["classifier"], b"text")
    with pytest.raises(InvalidInputError, match="Use `detect`"):
        list(client.classify_stream(names["detector"], [SCENE] * 3))
    with pytest.raises(InvalidInputError, match="from 0 to 1"):
        list(client.detect_stream(names["detector"], [SCENE] * 3, threshold=7))
    with pytest.raises(LimitExceededError, match="stream"):
        client.classify_batch(names["classifier"], [b"x"] * 1025)


def test_labels_stay_text_in_a_notebook(served):
    client, names = served
    page = client.classify(names["classifier"], SCENE, labels=["<b>"] * 4)._repr_html_()
    assert "<b>" not in page
    assert "&lt;b&gt;" in page


def test_evaluate_is_a_job(served, tmp_path):
    client, names = served
    contents = {
        "images/a.png": SCENE,
        "images/broken.png": b"?",
        "labels/a.txt": b"0 0.375 0.3333 0.25 0.3333",
        "masks/a.png": client.segment(names["segmenter"], SCENE).mask,
    }
    for name, data in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    boxes = client.evaluate(names["detector"], tmp_path).wait()
    assert dict(boxes.metrics) == pytest.approx(
        {"map": 1, "map50": 1, "precision": 0.5, "recall": 1}
    )
    assert [failure.image for failure in boxes.failures] == ["images/broken.png"]
    masks = client.evaluate(names["segmenter"], tmp_path, rank_presets=True).wait()
    assert (masks.presets[0].preset, masks.metrics["mean_iou"]) == ("unit", 1)
