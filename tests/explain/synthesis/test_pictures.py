"""The methods that optimise a picture, as a user calls them."""

import numpy as np
import pytest

from pellucid.errors import (
    CancelledError,
    InvalidInputError,
    LimitExceededError,
    UnsupportedError,
)
from pellucid.explain.graphs import Program
from pellucid.explain.synthesis import dream, maximize, stylize
from pellucid.explain.synthesis.survey import survey
from pellucid.vision import load_model, read_image
from tests.explain.networks import correlation, loaded
from tests.explain.synthesis.networks import CLASSES, residual, tokens
from tests.outside import outside
from tests.vision.tiny_models import classifier, photo, scene

STRIPES = np.tile(np.repeat([[150, 200, 230], [20, 40, 110]], 4, axis=0), (64, 8, 1)).astype(
    np.uint8
)
RUNS = {
    "maximize": lambda model, **options: maximize(model, channels=[0, 1], **options),
    "dream": lambda model, **options: dream(model, photo(40, 150), octaves=1, tile=128, **options),
    "stylize": lambda model, **options: stylize(
        model, photo(40, 50), STRIPES, start="noise", **options
    ),
}


def test_layers_are_chosen_from_the_ends_of_blocks(model):
    found = survey(model)
    assert [layer.name for layer in found.main] == ["stem", "wide", "block", "last"]
    assert [found.at_depth(depth).name for depth in (0, 0.7, 1)] == ["stem", "block", "last"]
    made = stylize(model, photo(32, 32), STRIPES, steps=1)
    assert made.layers == ["last", "stem", "wide", "last"]


@pytest.mark.parametrize("form", [{}, {"batch": 2, "layout": "NHWC"}])
def test_each_class_becomes_the_models_answer(form, tmp_path):
    model = loaded(residual(**form), tmp_path)
    sheet = maximize(model, classes=list(range(CLASSES)), steps=30)
    assert [panel.label for panel in sheet.panels] == ["ant", "bee", "cat", "dog", "eel"]
    assert min(panel.probability for panel in sheet.panels) > 0.9
    alone = maximize(model, classes=["Dog"], steps=30)
    assert model.classify(alone.pixels)[0].label == "dog"
    assert alone.panels[0].value == pytest.approx(sheet.panels[3].value, rel=0.02)


def test_either_side_of_a_single_logit_can_be_raised(tmp_path):
    card = {"preset": "signed", "labels": ["no", "yes"]}
    model = loaded(classifier(1, "Sigmoid", card=card), tmp_path)
    no, yes = maximize(model, classes=["no", "yes"], steps=40).panels
    assert no.probability + yes.probability > 1.1


def test_a_unit_is_cut_to_what_it_sees(model):
    made = maximize(model, channels=[2], layer="wide", unit=True, steps=20)
    assert made.pixels.shape == (8, 8, 3)
    assert made.panels[0].label == "unit 2 at 8,8"
    assert made.panels[0].value > 1


@pytest.mark.parametrize("size", [(70, 45), (1, 1), (5, 300)])
def test_a_file_of_fixed_size_takes_any_photo(model, size):
    assert dream(model, photo(*size), steps=1, octaves=2).pixels.shape == (*size, 3)
    assert stylize(model, photo(*size), photo(300, 2), steps=1).pixels.shape == (*size, 3)


def test_a_fixed_batch_does_not_change_a_dream(model, tmp_path):
    batched = loaded(residual(batch=3), tmp_path)
    one, three = (dream(each, photo(40, 50), steps=1, octaves=1) for each in (model, batched))
    assert three.objective == pytest.approx(one.objective, rel=1e-4)


def test_the_limit_of_work_counts_the_photos_own_size(model):
    def stop(*_):
        raise CancelledError("Begun.")

    with pytest.raises(CancelledError):
        dream(model, photo(40, 50), steps=1000, progress=stop)
    with pytest.raises(LimitExceededError, match="steps x size"):
        dream(model, photo(8, 2048), steps=1000)


def test_a_dream_reaches_the_faint_half_of_a_photo(model):
    pixels = photo(64, 128)
    pixels[:, :64] = 100 + pixels[:, :64] // 16
    change = np.abs(dream(model, pixels, steps=3, octaves=1).pixels - pixels.astype(float))
    assert 0.5 < change[:, :64].mean() / change[:, 64:].mean() < 3


def test_a_grey_model_gets_grey_pictures():
    model = load_model(outside("onnx/mnist.onnx"), "unit")
    made = maximize(model, classes=[7], steps=40)
    assert np.ptp(made.pixels, axis=2).max() == 0
    assert made.panels[0].probability > 0.9


def test_a_dream_raises_its_objective_and_keeps_the_photo(model):
    short, long = (dream(model, scene(), steps=steps, octaves=2, size=64) for steps in (1, 12))
    assert max(long.pixels.shape) == 64
    assert long.objective > 1.05 * short.objective
    assert correlation(short.pixels, long.pixels) > 0.7


@pytest.mark.parametrize("options", [{}, {"optimizer": "adam", "start": "noise"}])
def test_style_transfer_takes_on_the_styles_colours_and_stripes(model, options):
    made = stylize(model, photo(48, 64), STRIPES, steps=60, **options).pixels.astype(float)
    np.testing.assert_allclose(made.mean((0, 1)), STRIPES.mean((0, 1)), atol=25)
    assert np.abs(np.diff(made, axis=1)).mean() > 1.5 * np.abs(np.diff(made, axis=0)).mean()


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_seed_repeats_a_picture(model, run):
    first, again, other = (run(model, steps=3, seed=seed).png for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_progress_has_previews_and_cancels_within_a_step(model, run, monkeypatch):
    calls, at_cancelling, run_program = [], [], Program.__call__
    monkeypatch.setattr(Program, "__call__", lambda *a: calls.append(1) or run_program(*a))

    def progress(fraction, note="", preview=None):
        if fraction > 0.1 or at_cancelling:
            at_cancelling.append((len(calls), read_image(preview())))
            raise CancelledError("Stop.")

    with pytest.raises(CancelledError):
        run(model, steps=50, progress=progress)
    assert len(calls) - at_cancelling[0][0] <= 2  # One each for two tiles or pictures under way.
    assert at_cancelling[0][1].std() > 0


def test_a_token_model_is_maximised_and_says_why_it_cannot_dream(tmp_path):
    model = loaded(tokens(), tmp_path)
    short, long = (maximize(model, channels=[3], layer="mixed", steps=n) for n in (1, 20))
    assert long.panels[0].value > short.panels[0].value + 1
    with pytest.raises(UnsupportedError, match="not a convolutional trunk that can take"):
        dream(model, photo(100, 80))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, InvalidInputError, "either the classes or the channels"),
        ({"classes": ["cut"]}, InvalidInputError, "Did you mean 'cat'"),
        ({"channels": [48], "layer": "wide"}, InvalidInputError, "from 0 to 47"),
        ({"channels": [0], "layer": "wid"}, InvalidInputError, "Did you mean 'wide'"),
        ({"channels": [0], "layer": "input"}, InvalidInputError, "no layer's output"),
        ({"channels": [0], "layer": "wide", "depth": 0}, InvalidInputError, "one of them"),
        ({"channels": [0], "position": [99, 0]}, InvalidInputError, "no unit at 99,0"),
        ({"channels": [0], "depth": float("nan")}, InvalidInputError, "'depth' cannot be"),
        ({"channels": [0], "steps": 5001}, LimitExceededError, "5,000 steps"),
        ({"channels": [0], "size": 1025}, LimitExceededError, "1,024 pixels"),
    ],
)
def test_bad_requests_are_explained(model, options, error, words):
    with pytest.raises(error, match=words):
        maximize(model, **options)


def test_style_weights_must_fit_the_layers(model):
    with pytest.raises(InvalidInputError, match="2 weights for 3 style layers"):
        stylize(model, STRIPES, STRIPES, layer_weights=[1, 2])


def test_a_learning_rate_needs_adam(model):
    with pytest.raises(InvalidInputError, match="use Adam"):
        stylize(model, STRIPES, STRIPES, learning_rate=0.1)


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("SqueezeNet_fp16", "caffe"),
        ("mnist", "unit"),
        ("yolox_nano", "raw"),
        pytest.param("yolov8n_int8", None, marks=pytest.mark.thorough),
        pytest.param("deeplab_v3_1_default_1", "signed", marks=pytest.mark.thorough),
        pytest.param("ch_PP-OCRv3_det_infer", "imagenet", marks=pytest.mark.thorough),
    ],
)
def test_real_files(name, preset):
    model = load_model(outside(f"onnx/{name}.onnx"), preset)
    for made in (
        dream(model, photo(75, 110), steps=2, octaves=1),
        stylize(model, photo(75, 110), STRIPES, steps=2),
    ):
        assert made.pixels.shape == (75, 110, 3)
        assert (made.pixels != photo(75, 110)).any()
    assert maximize(model, channels=[1], steps=2, size=64).pixels.std() > 0
