import json

import numpy as np
import pytest
from PIL import Image

from pellucid.errors import InvalidInputError
from pellucid.vision import load_model
from pellucid.vision.datasets import read_dataset, true_classes
from pellucid.vision.evaluation import evaluate, rank_presets
from tests.vision.tiny_models import (
    BLUE_BOX,
    RED_BOX,
    Graph,
    classifier,
    detector,
    save,
    scene,
    segmenter,
)

COLORS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        Image.fromarray(content).save(path)


def plain(color):
    return np.full((20, 20, 3), COLORS[color], np.uint8)


@pytest.fixture
def colors(tmp_path):
    """A classifier of the strongest channel."""
    graph = Graph()
    means = graph.add("GlobalAveragePool", "x")
    model = graph.model({"x": [1, 3, 20, 20]}, {means: [1, 3, 1, 1]}, {"labels": list(COLORS)})
    return load_model(save(model, tmp_path / "m.onnx"), "unit")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "photos"


def test_accuracy_over_class_folders_goes_on_past_a_bad_photo(colors, folder):
    for name, color in [
        ("Red/a", "red"),
        ("Red/b", "red"),
        ("blue/a", "blue"),
        ("blue/b", "green"),
    ]:
        write(folder / f"{name}.png", plain(color))
    write(folder / "blue/broken.png", "not a picture")
    result = evaluate(colors, folder)
    assert result.scores.metrics == {"top1": 0.75, "top5": 1}
    assert [(c.label, c.score, c.support) for c in result.scores.classes] == [
        ("red", 1, 2),
        ("blue", 0.5, 2),
    ]
    assert (result.photos, result.shift_changes) == (4, 0)
    assert [name for name, _ in result.failures] == ["blue/broken.png"]


def test_a_shift_that_changes_the_answer_is_counted(colors, folder):
    halves = plain("red")
    halves[:, :9] = COLORS["blue"]
    write(folder / "red/edge.png", halves)
    write(folder / "red/plain.png", plain("red"))
    assert evaluate(colors, folder).shift_changes == 0.5
    assert evaluate(colors, folder, shift=0).shift_changes is None


@pytest.mark.parametrize(
    "table",
    [
        "file,label\na.png,blue\nb.png,red\n",
        "Survey\r\nLabel;File name\r\n\r\nBLUE;a\r\nred;photos\\b.png\r\n",
        "index,file,label\n0,a.png,blue\n1,b.png,red\n",
        "index\tname\tfile\n2\tnavy\ta.png\n1\tgreen\t\n0\tred\tb.png\n",
    ],
)
def test_a_table_labels_the_photos(colors, folder, table):
    write(folder / "a.png", plain("blue"))
    write(folder / "b.png", plain("red"))
    write(folder / "labels.csv", table)
    examples = read_dataset(folder).examples
    assert [example.name for example in examples] == ["a.png", "b.png"]
    assert true_classes(examples, colors.card) == [2, 0]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["a.png"], "have no labels"),
        (["gren/a.png"], "Did you mean 'green'"),
        (["a.png", "red/b.png"], "no class's folder"),
    ],
)
def test_unlabelled_folders_are_explained(colors, folder, files, words):
    for name in files:
        write(folder / name, plain("red"))
    with pytest.raises(InvalidInputError, match=words):
        evaluate(colors, folder)


def test_one_logit_is_scored_on_both_sides(tmp_path, folder):
    model = load_model(save(classifier(1), tmp_path / "m.onnx"))
    for name in ("ant", "other"):
        write(folder / name / "same.png", plain("red"))
    assert evaluate(model, folder).scores.metrics["top1"] == 0.5


def test_presets_are_ranked(colors, folder):
    for color in COLORS:
        write(folder / f"{color}/a.png", plain(color))
    ranked = rank_presets(colors.with_card({"channel_order": "bgr"}), folder)
    assert list(ranked) == ["imagenet", "unit", "signed", "raw", "caffe"]
    assert ranked["caffe"].scores.metrics["top1"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("layout", ["yolo", "labelImg", "coco"])
def test_boxes_are_scored_by_class_name(tmp_path, folder, layout):
    # The red box is right. The blue one is found, but has an IoU of only 0.78. One red is missed.
    names = ["blue", "zebra", "red"]
    truth = [(2, RED_BOX), (0, (*BLUE_BOX[:3], 89)), (2, (0, 60, 20, 90)), (1, (0, 0, 9, 9))]
    boxes = [(c, x1, y1, x2 - x1, y2 - y1) for c, (x1, y1, x2, y2) in truth]
    write(folder / "images/a.png", scene())
    if layout != "coco":
        lines = [
            f"{c} {(x + w / 2) / 128} {(y + h / 2) / 96} {w / 128} {h / 96}"
            for c, x, y, w, h in boxes
        ]
        write(folder / "labels/a.txt", "\n".join(lines))
        listing = "classes.txt" if layout == "yolo" else "labels/classes.txt"
        write(folder / listing, "\n".join(names))
    else:
        document = {
            "images": [{"id": 7, "file_name": "a.png", "width": 128, "height": 96}],
            "categories": [{"id": 10 + i, "name": name} for i, name in enumerate(names)],
            "annotations": [
                {"image_id": 7, "category_id": 10 + c, "bbox": box} for c, *box in boxes
            ],
        }
        write(folder / "annotations.json", json.dumps(document))
    model = load_model(save(detector(), tmp_path / "m.onnx"))
    scores = evaluate(model, folder).scores
    red = 51 / 101  # Precision 1 up to recall 0.5, sampled at 101 points.
    assert scores.metrics == pytest.approx(
        {"map": (red + 0.6) / 2, "map50": (red + 1) / 2, "precision": 1, "recall": 2 / 3}, abs=0.01
    )
    assert scores.unmatched == ["zebra"]


def test_boxes_in_pixels_are_refused(tmp_path, folder):
    write(folder / "images/a.png", scene())
    write(folder / "labels/a.txt", "0 32 16 64 48")
    with pytest.raises(InvalidInputError, match=r"Line 1 .* fractions"):
        evaluate(load_model(save(detector(), tmp_path / "m.onnx")), folder)


def test_iou_matches_scikit_learn(tmp_path, folder):
    metrics = pytest.importorskip("sklearn.metrics")
    model = load_model(save(segmenter(), tmp_path / "m.onnx"))
    truth = np.zeros((96, 128), np.uint8)
    truth[10:50, 30:70], truth[50:90, 60:90], truth[:, :35] = 1, 2, 255
    write(folder / "images/a.png", scene())
    write(folder / "masks/a.png", truth)
    known = truth != 255
    expected = metrics.jaccard_score(truth[known], model.segment(scene()).mask[known], average=None)
    result = evaluate(model, folder)
    assert [c.score for c in result.scores.classes] == pytest.approx(expected)
    assert result.scores.metrics["mean_iou"] == pytest.approx(expected.mean())
    assert result.shift_changes < 0.01


def test_a_black_and_white_mask_is_two_classes(tmp_path, folder):
    write(folder / "images/a.png", scene())
    write(folder / "masks/a.png", 255 - scene()[..., 2])
    model = load_model(save(segmenter(1), tmp_path / "m.onnx"))
    assert evaluate(model, folder).scores.metrics["mean_iou"] > 0.99
