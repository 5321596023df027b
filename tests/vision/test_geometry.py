import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pellucid.vision import Card, resampling
from pellucid.vision.geometry import place
from tests.vision.tiny_models import photo

FILTERS = ["nearest", "box", "bilinear", "bicubic", "lanczos"]
sizes = st.tuples(st.integers(1, 150), st.integers(1, 150))
cards = st.builds(
    Card,
    size=st.tuples(st.integers(2, 70), st.integers(2, 70)),
    resize=st.sampled_from(["crop", "stretch", "letterbox"]),
    crop_fraction=st.sampled_from([1.0, 0.875]),
    pad_position=st.sampled_from(["center", "corner"]),
    filter=st.sampled_from(FILTERS),
)


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)


@given(cards, sizes)
def test_points_map_both_ways(card, size):
    placement = place(card, size)
    corners = np.reshape(placement.seen, (2, 2))
    np.testing.assert_allclose(placement.to_input(corners).ravel(), placement.content, atol=1e-9)
    np.testing.assert_allclose(placement.to_photo(placement.to_input(corners)), corners, atol=1e-9)
    assert (corners >= 0).all()
    assert (corners <= size[::-1]).all()


@given(cards.filter(lambda card: card.filter != "nearest"), sizes)
def test_the_weights_are_the_resize(card, size):
    placement = place(card, size)
    pixels = noise(size) // 2 + 64  # Clear of clipping.
    rows, columns = placement.weights()
    x1, y1, x2, y2 = placement.content
    linear = (rows @ pixels[..., 0] @ columns.T)[y1:y2, x1:x2]
    assert np.abs(linear - placement.resample(pixels)[y1:y2, x1:x2, 0]).max() < 1.5


@given(cards, st.tuples(st.integers(10, 150), st.integers(10, 150)))
def test_the_kernels_give_pillows_bytes(card, size):
    placement, pixels = place(card, size), noise(size)
    resampling.load_kernels()
    compiled = placement.resample(pixels)
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "pellucid.vision.resampling_kernels")
        patch.setattr(resampling, "_pixels_resized", 0)
        np.testing.assert_array_equal(compiled, placement.resample(pixels))


def test_the_kernels_work_in_strips():
    resampling.load_kernels()
    image = Image.fromarray(noise((700, 1500)))
    expected = image.resize((200, 100), Image.Resampling.BICUBIC)
    resized = resampling.resize(image, (100, 200), (0, 0, 1500, 700), "bicubic")
    np.testing.assert_array_equal(resized, expected)


def test_a_crop_is_a_resize_and_then_its_middle():
    pixels = photo(375, 500)
    card = Card(size=(224, 224), resize="crop", crop_fraction=0.875)
    whole = Image.fromarray(pixels).resize((341, 256), Image.Resampling.BILINEAR)
    expected = np.asarray(whole)[16:240, 58:282].astype(int)
    assert np.abs(place(card, (375, 500)).resample(pixels) - expected).max() <= 1


@pytest.mark.parametrize(("position", "top"), [("center", 8), ("corner", 0)])
def test_a_letterbox_pads(position, top):
    card = Card(size=(64, 64), resize="letterbox", pad_position=position)
    seen = place(card, (96, 128)).resample(np.zeros((96, 128, 3), np.uint8))
    assert np.flatnonzero(seen[:, 0, 0] == 0).tolist() == list(range(top, top + 48))
    assert seen[-1, 0, 0] == 114


@pytest.mark.parametrize(
    ("size", "expected"),
    [((480, 640), (800, 1066)), ((640, 427), (1199, 800)), ((300, 900), (444, 1333))],
)
def test_fitting_rounds_as_detr_does(size, expected):
    card = Card(resize="fit", shortest_edge=800, longest_edge=1333)
    assert place(card, size).input_size == expected


def test_a_map_lands_where_the_model_looked():
    placement = place(Card(size=(32, 32), resize="crop"), (100, 200))
    values = np.zeros((8, 8), np.float32)
    values[2, 6] = 1
    laid = placement.map_to_photo(values)
    assert np.isnan(laid[:, :50]).all()
    assert np.isnan(laid[:, 150:]).all()
    y, x = np.unravel_index(np.nanargmax(laid), laid.shape)
    assert (x, y) == pytest.approx((131, 31), abs=1)


def test_a_sliver_is_never_enlarged_whole():
    card = Card(size=(224, 224), resize="crop")
    assert (
        place(card, (2_000_000, 1)).resample(np.zeros((2_000_000, 1, 3), np.uint8)).shape[0] == 224
    )
