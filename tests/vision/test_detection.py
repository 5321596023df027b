import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError
from pellucid.vision import load_model
from pellucid.vision.drawing import class_color, draw_boxes
from pellucid.vision.suppression import suppress
from tests.vision.tiny_models import BLUE_BOX, RED_BOX, Graph, detector, save, scene

SQUARE = np.zeros((128, 128, 3), np.uint8)  # Twice the size of the input.
CELLS = 64 + 16 + 4
# Every head below proposes class 1, with score 0.72, from (8, 16) to (24, 40) of the input.
CENTER, CORNERS, ON_PHOTO = [16, 28, 16, 24], [8, 16, 24, 40], (16, 32, 48, 80)


@pytest.fixture
def fixed(tmp_path):
    """Loads a model that gives these outputs whatever it is shown."""

    def load(outputs, preset="unit", **card):
        graph = Graph()
        zero = graph.add("Mul", graph.add("ReduceMean", "input", keepdims=0), 0.0)
        for name, value in outputs.items():
            value, final = value if isinstance(value, tuple) else (value, "Identity")
            graph.add(final, graph.add("Add", np.asarray(value, float), zero), name=name)
        model = graph.model({"input": [1, 3, 64, 64]}, dict.fromkeys(outputs))
        return load_model(save(model, tmp_path / "m.onnx"), preset, card)

    return load


def table(rows, values, at=5):
    result = np.zeros((1, rows, len(values)))
    result[0, at] = values
    return result


def logit(chance):
    return np.log(np.divide(chance, np.subtract(1, chance)))


V5 = {"out": table(3 * CELLS, [*CENTER, 0.9, 0.1, 0.8, 0])}
V8 = {"out": table(CELLS, [*CENTER, 0.1, 0.72, 0]).transpose(0, 2, 1)}
V8_MASKS = table(CELLS, [*CENTER, 0.1, 0.72, 0, 0.9, -3]).transpose(0, 2, 1)
# Row 69 is the cell (1, 1) of stride 16.
YOLOX = {"out": table(CELLS, [0, 0.75, 0, np.log(1.5), 0.9, 0.1, 0.8, 0], at=69)}
SSD = {
    "boxes": [[np.divide(CORNERS, 64), [0, 0, 1, 1]]],
    "scores": (np.log([[[0.2, 0.72, 0.08], [0.98, 0.01, 0.01]]]), "Softmax"),
}
DETR = {
    "logits": np.log([[[0.08, 0.72, 0.2], [0.01, 0.01, 0.98]]]),
    "pred_boxes": (logit([[np.divide(CENTER, 64), [0.5] * 4]]), "Sigmoid"),
}


@pytest.mark.parametrize(
    ("head", "outputs", "card"),
    [
        ("yolov5", V5, {}),
        ("yolov8", V8, {}),
        ("yolov8", V8, {"preset": "yolov5"}),
        ("yolov8", {"out": V8_MASKS, "prototypes": np.zeros((1, 2, 16, 16))}, {}),
        ("yolov8", {"out": V8_MASKS}, {"extra_columns": 2}),
        ("yolov8", {"out": V8["out"].transpose(0, 2, 1)}, {"head": "yolov8"}),
        ("yolox", YOLOX, {"preset": "yolox"}),
        ("end-to-end", {"out": table(300, [*CORNERS, 0.72, 1])}, {}),
        ("end-to-end", {"out": table(7, [*CORNERS, 0.72, 1])[0]}, {}),
        ("ssd", SSD, {}),
        (
            "ssd",
            SSD | {"boxes": [[[16, 8, 40, 24], [0, 0, 9, 9]]]},
            {"box_format": "yxyx", "box_units": "pixels"},
        ),
        ("detr", DETR, {}),
        ("detr", DETR | {"logits": logit([[[0.1, 0.72], [0.1, 0.1]]])}, {"activation": "sigmoid"}),
    ],
)
def test_each_head_is_recognised_and_read(fixed, head, outputs, card):
    model = fixed(outputs, **card)
    (found,) = model.detect(SQUARE)
    assert model.card.head == head
    assert (found.index, found.score) == (1, pytest.approx(0.72))
    assert found.box == pytest.approx(ON_PHOTO, abs=1e-3)
    assert found.box.normalized((128, 128)) == pytest.approx(np.divide(CENTER, 64), abs=1e-5)

    raw = model.run(model.prepare(SQUARE).tensor)
    cells = [raw[cell.output][cell.position] for cell in (found.cell, found.objectness) if cell]
    expected = (
        {"softmax": np.log(0.72), "sigmoid": logit(0.72)}[model.card.activation]
        if head == "detr"
        else 0.72
    )
    assert np.prod(cells) == pytest.approx(expected, rel=1e-5)


def test_a_yolov5_of_one_class_is_not_taken_for_end_to_end(fixed):
    (found,) = fixed({"out": table(3 * CELLS, [*CENTER, 0.72, 1])}).detect(SQUARE)
    assert (found.index, found.box) == (0, ON_PHOTO)


def test_labels_may_leave_out_ssds_background(fixed):
    assert fixed(SSD, labels=["cat", "dog"]).detect(SQUARE)[0].label == "cat"
    assert fixed(SSD, labels=["none", "cat", "dog"]).detect(SQUARE)[0].label == "cat"


def test_a_graph_that_finds_nothing_gives_no_rows(fixed):
    assert fixed({"out": np.zeros((0, 6))}).detect(SQUARE) == []


@pytest.mark.parametrize(
    ("outputs", "card", "words"),
    [
        (YOLOX, {}, "Put `head:` in a card"),
        ({"out": V8_MASKS}, {}, "extra_columns"),
        ({"out": V8_MASKS}, {"labels": list("abc")}, "extra_columns: 2"),
        (V8, {"head": "detr"}, "cannot be read as a detr head"),
        (V8, {"head": "yolo8"}, "Did you mean 'yolov8'"),
        (SSD | {"boxes": [[CORNERS, CORNERS]]}, {}, "box_units: pixels"),
        (SSD | {"boxes": [[[0.5, 0.5, 0.1, 0.1]] * 2]}, {}, "box_format: cxcywh"),
        ({"out": table(300, [*CORNERS, 0.72, 5])}, {"labels": ["a"]}, "found class 5"),
        ({"out": table(300, [*CORNERS, 1, 0.72])}, {}, "not a class number"),
    ],
)
def test_doubt_is_an_error_that_says_what_to_put_in_the_card(fixed, outputs, card, words):
    with pytest.raises(InvalidInputError, match=words):
        fixed(outputs, **card).detect(SQUARE)


def test_boxes_come_back_through_the_letterbox(tmp_path):
    model = load_model(save(detector(), tmp_path / "m.onnx"))
    found = model.detect(scene())
    assert {d.label: d.box for d in found} == {"red": RED_BOX, "blue": BLUE_BOX}
    assert len(model.detect(scene(), limit=1)) == 1
    assert model.detect(scene(), threshold=0.99) == []
    assert tuple(draw_boxes(scene(), found)[RED_BOX[3] - 5, RED_BOX[0]]) == class_color(0)
    with pytest.raises(InvalidInputError, match="from 0 to 1"):
        model.detect(scene(), threshold=50)


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 40, 700]), st.sampled_from([0.1, 0.5, 0.9]))
def test_suppression_matches_torchvision(seed, count, iou):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 60, (count, 2))])
    scores, classes = rng.random(count), rng.integers(0, 3, count)
    expected = ops.batched_nms(*map(torch.from_numpy, (boxes, scores, classes)), iou)
    assert suppress(boxes, scores, classes, iou, 300).tolist() == expected[:300].tolist()
