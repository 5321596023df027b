import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pellucid.errors import InvalidInputError
from pellucid.explain import attack, measure_robustness
from pellucid.explain.pixels import PixelGradient
from pellucid.vision import read_image
from tests.explain.networks import loaded
from tests.vision.tiny_models import classifier, detector, photo

PHOTO = photo(70, 90)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return loaded(classifier(), tmp_path_factory.mktemp("classifier"))


@given(
    size=st.tuples(st.integers(8, 700), st.integers(8, 700)),
    resize=st.sampled_from(["crop", "stretch", "letterbox"]),
    filter_name=st.sampled_from(["bilinear", "bicubic", "lanczos", "box"]),
    order=st.sampled_from(["rgb", "bgr"]),
)
def test_the_pixel_gradient_predicts_what_preprocessing_does(
    model, size, resize, filter_name, order
):
    card = {"resize": resize, "filter": filter_name, "channel_order": order, "std": [0.2, 0.3, 0.5]}
    model = model.with_card(card)
    before, after = (photo(*size, seed) // 2 + 64 for seed in (0, 1))
    change = (model.prepare(after).tensor - model.prepare(before).tensor)[0]
    gradient = PixelGradient(model.card, model.place(*size)).bands(change)
    moved = after.astype(float) - before
    predicted = sum((slope * moved[band]).sum() for band, slope in gradient)
    assert predicted == pytest.approx((change * change).sum(), rel=0.03)


@pytest.mark.parametrize("method", ["fgsm", "pgd"])
def test_epsilon_zero_changes_nothing(method, model):
    found = attack(model, PHOTO, method, 0)
    assert found.after == found.before == model.classify(PHOTO)[0]
    assert not found.succeeded
    np.testing.assert_array_equal(read_image(found.png), PHOTO)


@given(st.sampled_from(["fgsm", "pgd"]), st.integers(1, 255), st.none() | st.integers(0, 3))
def test_the_png_is_within_epsilon_and_the_verdict_is_its_own(model, method, epsilon, target):
    found = attack(model, PHOTO, method, epsilon, target)
    change = np.abs(read_image(found.png).astype(int) - PHOTO).max()
    assert 0 < change == found.largest_change <= epsilon
    assert found.after == model.classify(found.png)[0]
    changed = found.after.index != found.before.index
    assert found.succeeded == (changed if target is None else found.after.index == target)


@pytest.mark.parametrize("final", [None, "Softmax"])
def test_pgd_reaches_a_target(final, tmp_path):
    model = loaded(classifier(final=final), tmp_path)
    runner_up = model.classify(PHOTO)[1]
    found = attack(model, PHOTO, "pgd", 48, runner_up.label, steps=30)
    assert found.succeeded
    assert found.target == found.after


@pytest.mark.parametrize("labels", [["no", "yes"], ["yes"], ["a", "b", "c", "d"]])
def test_sigmoid_outputs_are_pushed_across_a_half(labels, tmp_path):
    card = {"preset": "signed", "labels": labels}
    model = loaded(classifier(4 if len(labels) == 4 else 1, "Sigmoid", card=card), tmp_path)
    found = attack(model, PHOTO, epsilon=100, steps=20)
    assert found.succeeded
    assert (found.before.probability > 0.5) != (found.remaining > 0.5)


def test_a_sure_model_still_has_a_gradient(tmp_path):
    model = loaded(classifier(), tmp_path, std=[0.001])
    found = attack(model, PHOTO, epsilon=60)
    assert found.before.probability == 1
    assert found.succeeded


def test_pixels_outside_the_crop_are_left_alone(model):
    found = attack(model.with_card({"resize": "crop"}), photo(40, 120), epsilon=8)
    changed = np.flatnonzero((found.image != photo(40, 120)).any(axis=(0, 2)))
    assert 36 < changed.min() < 42
    assert 78 < changed.max() < 84


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epsilon": 0.03}, "0.03 of the range is 8"),
        ({"epsilon": -1}, ">= 0"),
        ({"epsilon": float("inf")}, "whole number"),
        ({"method": "cw"}, "fgsm, pgd"),
        ({"method": "fgsm", "steps": 5}, "one step"),
    ],
)
def test_bad_requests_say_what_to_do(arguments, message, model):
    with pytest.raises(InvalidInputError, match=message):
        attack(model, PHOTO, **arguments)


def test_a_detector_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="not a classifier"):
        attack(loaded(detector(), tmp_path), PHOTO)


def test_robustness_counts_what_single_attacks_do(model, tmp_path):
    photos = [photo(seed=seed) for seed in range(8)]
    for number, pixels in enumerate(photos):
        label = model.classify(pixels)[3 if number == 0 else 0].label
        (tmp_path / label).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / label / f"{number}.png")
    (tmp_path / label / "broken.png").write_text("not a picture")

    found = measure_robustness(model, tmp_path, epsilons=np.array([64, 16]), other_model=model)

    assert (found.photos, list(found.skipped)) == (8, [f"{label}/broken.png"])
    assert [point.epsilon for point in found.points] == [0, 16, 64]
    for point in found.points:
        survive = [not attack(model, each, epsilon=point.epsilon).succeeded for each in photos[1:]]
        assert point.accuracy == point.other_accuracy == sum(survive) / 8
    assert (found.points[0].transfer_rate, found.points[-1].transfer_rate) == (None, 1)
    assert found.plot().startswith(b"\x89PNG")
