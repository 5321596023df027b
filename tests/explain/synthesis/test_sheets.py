"""Filters, feature maps and top patches."""

import tracemalloc

import numpy as np
import pytest

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.explain.synthesis import draw_feature_maps, draw_filters, top_patches
from tests.explain.networks import correlation, loaded
from tests.explain.synthesis.networks import KERNELS, SIDE, in_torch, tokens
from tests.vision.tiny_models import photo


def maps_in_torch(pixels, layer):
    torch = pytest.importorskip("torch")
    return in_torch(torch.tensor(pixels).permute(2, 0, 1) / 255)[layer][0].numpy()


def test_a_filter_is_drawn_in_rgb(model):
    assert [panel.index for panel in draw_filters(model).panels] == list(range(8))
    made = draw_filters(model, channels=[5])
    centres = made.pixels[18:72:21, 18:72:21]
    assert correlation(centres, KERNELS["stem"][5, ::-1].transpose(1, 2, 0)) > 0.999
    assert made.panels[0].value == pytest.approx(np.linalg.norm(KERNELS["stem"][5]))


def test_a_feature_map_is_the_layers_output(model):
    made = draw_feature_maps(model, photo(SIDE, SIDE), layer="block", channels=[9])
    expected = maps_in_torch(photo(SIDE, SIDE), "block")[9]
    assert correlation(made.pixels[12:136:8, 12:136:8, 0], expected) > 0.999
    assert made.panels[0].value == pytest.approx(expected.max(), rel=1e-4)
    assert len(draw_feature_maps(model, photo(60, 90)).panels) == 32


def test_top_patches_are_those_of_a_full_search_cut_to_their_fields(model):
    photos = [photo(SIDE, SIDE, seed) for seed in range(12)]
    made = top_patches(model, photos, layer="wide", channels=[4, 1], top=3)
    maps = np.stack([maps_in_torch(each, "wide") for each in photos])
    expected = []
    for channel in (4, 1):
        for best in np.argsort(-maps[:, channel].max((1, 2)))[:3]:
            row, column = divmod(maps[best, channel].argmax(), 16)
            box = np.clip([2 * column - 3, 2 * row - 3, 2 * column + 5, 2 * row + 5], 0, SIDE)
            expected.append((channel, best, tuple(box)))
    assert [(panel.index, panel.photo, panel.box) for panel in made.panels] == expected


def test_a_patch_is_placed_in_the_photo_at_its_own_size(model):
    pixels = np.full((320, 640, 3), 128, np.uint8)
    pixels[100:120, 400:440] = 255
    plain = maps_in_torch(np.full((SIDE, SIDE, 3), 128, np.uint8), "stem").max((1, 2))
    made = top_patches(model, [pixels], layer="stem")
    x1, y1, x2, y2 = max(made.panels, key=lambda panel: panel.value - plain[panel.index]).box
    assert (x2 - x1, y2 - y1) == (60, 30)
    assert (pixels[y1:y2, x1:x2] == 255).any()


def test_memory_does_not_grow_with_the_photos(model):
    def peak(count):
        tracemalloc.start()
        top_patches(model, [lambda: np.full((64, 64, 3), 9, np.uint8)] * count, top=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(400) < peak(20) + 400_000  # A photo and its maps take 60 kB.


def test_an_unreadable_photo_is_left_out(model):
    made = top_patches(model, [b"not a photo", photo(40, 40)])
    assert list(made.skipped) == [0]
    assert {panel.photo for panel in made.panels} == {1}
    with pytest.raises(InvalidInputError, match="not an image"):
        top_patches(model, [b"not a photo"])


def test_tokens_have_maps_but_no_patches(tmp_path):
    model = loaded(tokens(), tmp_path)
    assert len(draw_feature_maps(model, photo(40, 40), layer="mixed").panels) == 8
    with pytest.raises(UnsupportedError, match="no receptive field"):
        top_patches(model, [photo(40, 40)], layer="mixed")
