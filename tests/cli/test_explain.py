"""Explanations and attacks through the CLI, the client and a running stack."""

import json

import click
import numpy as np
import pytest
from PIL import Image

from pellucid import Client
from pellucid.cli import attack, evaluate
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.explain import DetectedBox, Weighted, explain
from pellucid.handlers import explain as handler
from pellucid.v1 import explain_pb2 as pb
from pellucid.v1.attack_pb2 import AttackResponse
from pellucid.v1.vision_pb2 import EvaluateResponse
from pellucid.vision import load_model, read_image
from tests.vision.tiny_models import classifier, detector, photo, save, scene, segmenter


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for build in (classifier, detector, segmenter):
        save(build(), folder / f"{build.__name__}.onnx")
    model = load_model(folder / "classifier.onnx")
    for seed in range(3):
        path = folder / "photos" / model.classify(photo(seed=seed))[0].label / f"{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(seed=seed)).save(path)
    Image.fromarray(scene()).save(folder / "scene.png")
    (folder / "broken.png").write_text("not a picture")
    return folder


@pytest.fixture(scope="module")
def catalog_model(client, files):
    client.add_model(files / "classifier.onnx", name="explained")
    return "explained"


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_command_writes_what_the_library_gives(cli, files, tmp_path):
    model, image = files / "classifier.onnx", files / "scene.png"
    outputs = ["-o", tmp_path / "why.png", "--values", tmp_path / "why.npy"]
    (line,) = lines(cli("explain", model, image, "--target", "bee", "--signed", *outputs, "--json"))
    why = explain(load_model(model), image, target="bee", signed=True)
    (found,) = line["explanations"]
    assert (found["method"], found["layer"], found["empty"]) == ("gradcam", "features2", False)
    assert found["target"]["probability"] == pytest.approx(why.probability)
    np.testing.assert_allclose(np.load(tmp_path / "why.npy"), why.values, atol=1e-7)
    assert np.abs(read_image(tmp_path / "why.png") - np.asarray(why.overlay(), int)).max() <= 2


def test_a_folder_gives_a_sheet_and_goes_on_past_a_bad_photo(cli, files, tmp_path):
    arguments = ["explain", files / "classifier.onnx", files / "broken.png", files / "photos"]
    outputs = ["-o", tmp_path / "sheet.jpg", "--values", tmp_path / "maps.npy"]
    found = lines(cli(*arguments, *outputs, "--json", ok=False))
    assert ["error" in line for line in found] == [True, False, False, False]
    assert Image.open(tmp_path / "sheet.jpg").width > 3 * 256
    assert np.load(tmp_path / "maps.npy").shape == (3, 32, 32)

    cli(*arguments, "-o", tmp_path / "each", ok=False)
    assert {path.name for path in (tmp_path / "each").iterdir()} == {
        f"{n}.gradcam.png" for n in range(3)
    }


def test_the_table_reports_completeness_and_faithfulness(cli, files):
    options = ["--method", "integrated-gradients", "--tolerance", "0.05", "--faithfulness"]
    result = cli("explain", files / "classifier.onnx", files / "scene.png", *options)
    assert "completeness" in result.stdout
    assert "deletion" in result.stdout
    assert "float32" in result.stderr


def test_boxes_and_regions(cli, files):
    image = files / "scene.png"
    (boxes,) = lines(
        cli("explain", files / "detector.onnx", image, "--box", 0, "--box", 1, "--json")
    )
    assert {why["target"]["label"] for why in boxes["explanations"]} == {"red", "blue"}
    (mask,) = lines(
        cli("explain", files / "segmenter.onnx", image, "--region", "70,50,90,70", "--json")
    )
    assert mask["explanations"][0]["target"]["label"] == "blue"


def test_layers_are_listed(cli, files):
    arguments = [files / "classifier.onnx", files / "scene.png", "--list-layers", "--json"]
    (found,) = lines(cli("explain", *arguments))
    assert [(e["name"], e["chosen"]) for e in found["layers"]] == [
        ("features1", False),
        ("features2", True),
    ]


def test_listing_layers_needs_no_preset(cli, tmp_path):
    bare = save(classifier(card=None), tmp_path / "bare.onnx")
    assert "features2" in cli("explain", bare, "--list-layers").stdout


def test_layers_are_listed_for_a_photo_with_nothing_in_it(cli, files, tmp_path):
    Image.new("RGB", (64, 64), "white").save(blank := tmp_path / "blank.png")
    (found,) = lines(cli("explain", files / "detector.onnx", blank, "--list-layers", "--json"))
    assert {layer["chosen"] for layer in found["layers"]} == {False}


def test_a_missing_preset_is_said_once_for_a_folder(cli, files, tmp_path):
    bare = save(classifier(card=None), tmp_path / "bare.onnx")
    assert cli("explain", bare, files / "photos", ok=False).stderr.count("Give --preset") == 1


def test_robustness_of_one_logit_starts_from_what_evaluate_measures(cli, tmp_path):
    model = save(classifier(classes=1, card={"preset": "signed"}), tmp_path / "one.onnx")
    for seed, name in enumerate(["0/a.png", "1/b.png", "1/c.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(photo(seed=seed)).save(tmp_path / name)
    (scores,) = lines(cli("models", "evaluate", model, tmp_path, "--json"))
    (curve,) = lines(cli("robustness", model, tmp_path, "--epsilon", 255, "--json"))
    assert [point["accuracy"] for point in curve["points"]] == [scores["metrics"]["top1"], 0]
    (tmp_path / "1").rename(tmp_path / "7")
    two = save(classifier(classes=2, card={"preset": "signed"}), tmp_path / "two.onnx")
    assert "no class 7" in cli("models", "evaluate", two, tmp_path, ok=False).stderr


@pytest.mark.parametrize("command", ["explain", "attack"])
def test_a_photo_is_never_written_over(command, cli, files):
    image = files / "scene.png"
    assert (
        "one of the images"
        in cli(command, files / "classifier.onnx", image, "-o", image, ok=False).output
    )


def test_an_attack_is_confirmed_by_classify(cli, files, tmp_path):
    model, example = files / "classifier.onnx", tmp_path / "example.png"
    arguments = ["attack", model, next(files.glob("photos/*/0.png")), "--epsilon", 64]
    (found,) = lines(cli(*arguments, "-o", example, "--json"))
    (verdict,) = lines(cli("classify", model, example, "--json"))
    assert found["succeeded"]
    assert verdict["predictions"][0] == found["after"]
    assert "PNG" in cli(*arguments, "-o", tmp_path / "example.jpg", ok=False).output


def test_the_robustness_command(cli, files, tmp_path):
    model = files / "classifier.onnx"
    options = ["--epsilon", "100", "--other-model", model, "-o", tmp_path / "plot.png", "--json"]
    (found,) = lines(cli("robustness", model, files / "photos", *options))
    assert [(p["epsilon"], p["accuracy"], p["other_accuracy"]) for p in found["points"]] == [
        (0, 1, 1),
        (100, 0, 0),
    ]
    assert Image.open(tmp_path / "plot.png").width > 500


def test_a_result_too_large_is_refused_at_the_first_photo(files, monkeypatch):
    monkeypatch.setattr(handler, "MAX_RESULT_BYTES", 10_000)
    model, images = str(files / "classifier.onnx"), [files / "scene.png"] * 5
    with pytest.raises(LimitExceededError, match="at most 2 photos"):
        Client.local().explain_all(model, images, "saliency").wait()


@pytest.mark.parametrize(
    "damage",
    [
        lambda item: item.placement.photo_size.append(1),
        lambda item: item.placement.MergeFrom(pb.InputPlacement(offset=[5])),
        lambda item: setattr(item.explanations[0], "height", 10**9),
        lambda item: item.ClearField("explanations"),
    ],
)
def test_a_damaged_map_is_not_drawn(damage, files):
    local = Client.local()
    why = local.explain(
        str(files / "detector.onnx"), files / "scene.png", target=DetectedBox(1)
    ).wait()
    damage(item := why.alone())
    with pytest.raises(InvalidInputError):
        local.draw_explanations([item])


@pytest.mark.parametrize("method", ["gradcam", "saliency", "occlusion"])
def test_a_worker_gives_what_the_library_gives(method, client, catalog_model, files):
    why = client.explain(catalog_model, files / "scene.png", method, "cat").wait(60)
    expected = explain(load_model(files / "classifier.onnx"), scene(), method, "cat")
    np.testing.assert_allclose(why.values, expected.values, rtol=1e-3, atol=1e-6)
    assert method in client.explanation_methods()
    assert why.layer == (expected.layer or "")
    assert why.overlay().size == (128, 96)


def test_a_weighted_sum_reaches_a_worker(stack_cli, catalog_model, files, tmp_path):
    np.save(tmp_path / "weights.npy", weights := [0, 1, -1, 0])
    arguments = ["explain", catalog_model, files / "scene.png", "--signed", "--target", "ant"]
    arguments += ["--weights", tmp_path / "weights.npy"]
    assert "sum of logits " in stack_cli(*arguments, "--values", tmp_path / "maps.npy").stdout
    model = load_model(files / "classifier.onnx")
    expected = explain(model, scene(), target=Weighted(weights), signed=True).values
    np.testing.assert_allclose(np.load(tmp_path / "maps.npy")[1], expected, rtol=1e-3, atol=1e-6)
    assert "no output 'other'" in stack_cli(*arguments, "--weights-of", "other", ok=False).stderr


def test_a_bad_option_is_refused_before_it_is_queued(client, catalog_model, files):
    with pytest.raises(InvalidInputError, match="<= 10000"):
        client.explain(catalog_model, files / "scene.png", "integrated-gradients", steps=10**6)


def test_a_detached_job_is_drawn_when_fetched(stack_cli, catalog_model, files, tmp_path):
    (job,) = lines(stack_cli("explain", catalog_model, files / "scene.png", "--detach"))
    stack_cli(
        "jobs", "fetch", job["id"], "-o", tmp_path / "why.png", "--values", tmp_path / "a.npy"
    )
    assert Image.open(tmp_path / "why.png").size == (128, 96)
    assert np.load(tmp_path / "a.npy").shape == (32, 32)


def test_attack_jobs(client, catalog_model, files):
    found = client.attack(catalog_model, files / "scene.png", "fgsm", 0).wait(60)
    assert found.after == found.before == client.classify(catalog_model, found.png).predictions[0]
    curve = client.measure_robustness(catalog_model, files / "photos", epsilons=[100]).wait(60)
    assert [point.accuracy for point in curve.points] == [1, 0]


@pytest.mark.parametrize(
    ("photos", "method", "options", "queue"),
    [
        (1, "occlusion", {}, "quick"),
        (1, "occlusion", {"stride": 4}, "long"),
        (1, "integrated-gradients", {}, "quick"),
        (1, "smoothgrad", {"samples": 1000}, "long"),
        (40, "gradcam", {}, "long"),
    ],
)
def test_a_jobs_queue_follows_its_cost(photos, method, options, queue):
    request = pb.ExplainRequest(images=[{}] * photos, method=method, options=options)
    assert handler.ExplainHandler(None).admit_explain(request) == queue


def test_a_photo_that_cannot_be_opened_keeps_its_place_among_the_rest(cli, files):
    images = [files / "scene.png", files / "absent.png", files / "scene.png"]
    found = lines(cli("explain", files / "classifier.onnx", *images, "--json", ok=False))
    assert [line.get("error", {}).get("reason") for line in found] == [None, "NOT_FOUND", None]
    assert "no file" in cli("explain", files / "classifier.onnx", images[1], ok=False).stderr


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("explain classifier.onnx scene.png --values scene.png", "one of the images"),
        ("explain classifier.onnx scene.png --values classifier.onnx", "takes a .npy"),
        ("explain classifier.onnx scene.png -o why.heic", "picture as '.heic'"),
        ("explain classifier.onnx scene.png --list-layers -o why.png", "explains nothing"),
        ("explain classifier.onnx scene.png --weights scene.png", "not a .npy"),
        ("explain classifier.onnx scene.png --weights-of logits", "Give that too"),
        ("explain classifier.onnx scene.png absent.png --detach", "no file absent.png"),
        ("robustness classifier.onnx . -o scene.png", "one of the images"),
        ("robustness classifier.onnx photos --other-preset unit", "Name that model"),
        ("segment segmenter.onnx scene.png --overlap 0.5", "Give --tile"),
        ("scan classifier.onnx scene.png -o a.png --maps a.png", "replace the boxes"),
        ("models optimize classifier.onnx photos -o scene.png", "Use scene.onnx"),
        ("models optimize ./ photos -o classifier.onnx", "original model"),
    ],
)
def test_options_that_would_lose_data_or_do_nothing_are_refused(
    command, words, cli, files, monkeypatch
):
    monkeypatch.chdir(files)
    assert words in cli(*command.split(), ok=False).stderr


@pytest.mark.parametrize(
    ("presenter", "response"),
    [(attack, AttackResponse()), (evaluate, EvaluateResponse())],
)
def test_fetching_values_of_a_job_that_has_none_is_refused(presenter, response, tmp_path):
    with pytest.raises(click.UsageError, match="This job has"):
        presenter.present_job(None, response, as_json=True, output=None, values=tmp_path / "a.npy")
