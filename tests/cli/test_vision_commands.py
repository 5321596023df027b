import json

import numpy as np
import pytest
from PIL import Image

from tests.vision.tiny_models import RED_BOX, classifier, detector, save, scene, segmenter


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for build in (classifier, detector, segmenter):
        save(build(), tmp_path / f"{build.__name__}.onnx")
    for name in ("photos/ant/a.png", "photos/bee/a.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(scene()).save(name)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_classify_prints_a_line_for_each_input_and_fails_if_any_did(cli, tmp_path):
    (tmp_path / "empty.jpg").touch()
    images = ("empty.jpg", "photos", "absent.jpg")
    result = cli("classify", "classifier.onnx", *images, "--json", "--top", "2", ok=False)
    empty, first, second, absent = lines(result)
    assert result.exit_code == 1
    assert (empty["error"]["reason"], absent["error"]["reason"]) == ("INVALID_INPUT", "NOT_FOUND")
    assert (first["image"], second["image"]) == ("photos/ant/a.png", "photos/bee/a.png")
    assert [set(p) for p in first["predictions"]] == [{"index", "label", "probability"}] * 2
    assert "empty.jpg: The file is empty" in result.stderr


def test_a_model_without_scaling_lists_the_presets(cli, tmp_path):
    save(classifier(card=None), tmp_path / "bare.onnx")
    (tmp_path / "names.txt").write_text("[red]w\nx\ny\nz")
    assert "imagenet, caffe, unit" in cli("classify", "bare.onnx", "photos", ok=False).stderr
    assert (
        "[red]w"
        in cli(
            "classify", "bare.onnx", "photos", "--preset", "unit", "--labels", "names.txt"
        ).stdout
    )


def test_detect_prints_boxes_and_draws_each_photo_to_its_own_file(cli, tmp_path):
    first, second = lines(cli("detect", "detector.onnx", "photos", "-o", "out", "--json"))
    assert tuple(first["detections"][0]["box"].values()) == RED_BOX
    assert first["overlay"] != second["overlay"]
    assert len(list((tmp_path / "out").iterdir())) == 2
    assert "0.3750" in cli("detect", "detector.onnx", "photos", "--normalized").stdout
    assert "nothing found" in cli("detect", "detector.onnx", "photos", "--threshold", "1").stdout


def test_a_numbered_picture_does_not_replace_that_of_a_photo_so_named(cli, tmp_path):
    Image.fromarray(scene()).save("photos/bee/a.2.png")
    cli("detect", "detector.onnx", "photos", "-o", "out")
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_segment_writes_the_mask_and_the_overlay(cli):
    arguments = ("photos/ant/a.png", "--mask", "classes.png", "-o", "over.jpg", "--json")
    (line,) = lines(cli("segment", "segmenter.onnx", *arguments))
    counts = np.bincount(np.asarray(Image.open("classes.png")).ravel())
    assert {area["index"]: area["pixels"] for area in line["areas"]} == dict(enumerate(counts))
    assert Image.open("over.jpg").size == (128, 96)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["photos/ant/a.png", "--mask", "photos/ant/a.png"], "one of the images"),
        (["photos/ant/a.png", "--mask", "m.jpg"], "is a PNG"),
        (["photos/ant/a.png", "--mask", "m.png", "-o", "m.png"], "replace the mask"),
        (["photos", "--mask", "m.png"], "must be a folder"),
    ],
)
def test_outputs_that_would_lose_data_are_refused(cli, arguments, words):
    assert words in cli("segment", "segmenter.onnx", *arguments, ok=False).stderr


def test_evaluate_reports_and_ranks(cli):
    (line,) = lines(cli("models", "evaluate", "classifier.onnx", "photos", "--json"))
    assert line["metrics"] == {"top1": 0.5, "top5": 1}
    assert "50.0%" in cli("models", "evaluate", "classifier.onnx", "photos").stdout
    assert (
        "Best: --preset"
        in cli("models", "evaluate", "classifier.onnx", "photos", "--rank-presets").stdout
    )
    both = ("--rank-presets", "--shift", "4")
    refused = cli("models", "evaluate", "classifier.onnx", "photos", *both, ok=False)
    assert "without a shift" in refused.stderr


def test_an_option_puts_right_what_the_models_own_files_get_wrong(cli, tmp_path):
    (tmp_path / "labels.txt").write_text("another\nmodel's")
    (tmp_path / "own.txt").write_text("w\nx\ny\nz")
    assert (
        "2 labels (from labels.txt)"
        in cli("classify", "classifier.onnx", "photos", ok=False).stderr
    )
    assert cli("classify", "classifier.onnx", "photos", "--labels", "own.txt").stdout
