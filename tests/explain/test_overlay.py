import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from pellucid.explain import contact_sheet, explain
from pellucid.explain.overlay import draw_overlay
from pellucid.vision.geometry import Placement
from tests.explain.networks import loaded
from tests.vision.tiny_models import classifier, photo

GREY = np.full((100, 200, 3), 128, np.uint8)
PLACEMENTS = {
    "stretch": Placement((100, 200), (50, 50), (50, 50)),
    "crop": Placement((100, 200), (50, 50), (50, 100), (-25, 0)),
    "letterbox": Placement((100, 200), (50, 50), (25, 50), (0, 12)),
}


@pytest.mark.parametrize("placement", PLACEMENTS.values(), ids=PLACEMENTS)
def test_the_hottest_point_lands_where_it_belongs(placement):
    values = np.zeros((50, 50), np.float32)
    values[20, 35] = 1
    brightness = np.asarray(draw_overlay(GREY, placement, values).convert("L"))
    rows, columns = np.nonzero(brightness == brightness.max())
    found = columns.mean() + 0.5, rows.mean() + 0.5
    np.testing.assert_allclose(found, placement.to_photo([35.5, 20.5]), atol=0.6)


def test_what_the_model_never_saw_is_dimmed():
    picture = draw_overlay(GREY, PLACEMENTS["crop"], np.zeros((7, 7), np.float32))
    brightness = np.asarray(picture.convert("L"))
    assert brightness[:, :50].max() < 40 < brightness[:, 50:150].min()
    assert brightness[:, 150:].max() < 40


def test_evidence_for_is_red_and_against_is_blue():
    values = np.array([[0.5, 0.5, 1, -0.5, -0.5]], np.float32)
    picture = draw_overlay(GREY, PLACEMENTS["stretch"], values, signed=True)
    (red, _, blue), (less_red, _, more_blue) = (
        picture.getpixel((5, 50)),
        picture.getpixel((195, 50)),
    )
    assert red > blue + 50
    assert more_blue > less_red + 50


def test_a_photo_turned_by_exif_is_explained_upright(tmp_path):
    model, upright = loaded(classifier(), tmp_path), photo(40, 70)
    exif, stored = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(stored, "PNG", exif=exif)
    turned, plain = (explain(model, image).overlay() for image in (stored.getvalue(), upright))
    assert turned.size == (70, 40)
    np.testing.assert_array_equal(turned, plain)


def test_a_contact_sheet_holds_every_picture():
    colours = [(40 * n, 0, 200) for n in range(5)]
    tiles = [(Image.new("RGB", (30 + 9 * n, 50), c), "word " * 99) for n, c in enumerate(colours)]
    shown = {colour for _, colour in contact_sheet(tiles, 64).getcolors(10**6)}
    assert shown >= set(colours)


def test_tiles_may_be_narrower_than_any_caption():
    assert contact_sheet([(Image.new("RGB", (9, 9)), "a caption")] * 2, 4).width == 32
