import contextlib
import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pellucid.errors import InvalidInputError, LimitExceededError, NotFoundError, PellucidError
from pellucid.vision import read_image
from pellucid.vision.images import Photo, encode_image
from pellucid.vision.paths import list_images
from tests.outside import outside
from tests.vision.tiny_models import photo

# How a camera stores an upright picture, for each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.transpose(1, 0, 2),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].transpose(1, 0, 2),
    8: lambda a: np.rot90(a, -1),
}


def encoded(image, kind, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def png(width, height, depth, color_type, rows=b"", transparent=None):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    key = chunk(b"tRNS", transparent) if transparent else b""
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + key
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[(kind, "RGB", {}) for kind in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")],
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("TIFF", "CMYK", {}),
        ("PNG", "P", {}),
    ],
)
def test_every_format_gives_the_picture(kind, mode, options):
    picture = photo(96, 128)
    image = Image.fromarray(picture)
    image = image.quantize() if mode == "P" else image.convert(mode)
    pixels = read_image(encoded(image, kind, **options))
    assert pixels.dtype == np.uint8
    assert distance(pixels, picture) < 7


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_turn_comes_upright(kind, orientation):
    upright, exif = photo(), Image.Exif()
    exif[0x0112] = orientation
    data = encoded(np.ascontiguousarray(STORED[orientation](upright)), kind, exif=exif)
    assert Photo(data).size == (48, 64)
    assert distance(read_image(data), upright) < 6


def test_heic_is_turned_once():
    path = Path(__file__).with_name("turned.heic")  # photo(96, 128), stored on its side.
    assert Photo(path).size == (96, 128)
    assert distance(read_image(path), photo(96, 128)) < 6
    with pytest.raises(InvalidInputError, match="damaged"):
        read_image(path.read_bytes()[:-200])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_broken_exif_does_not_spoil_a_photo(kind):
    assert distance(read_image(encoded(photo(), kind, exif=b"Exif\0\0not a table")), photo()) < 6


def test_a_jpeg_of_endless_scans_is_refused():
    data = encoded(photo(), "JPEG", progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(LimitExceededError, match="scans"):
        read_image(data[:-2] + last_scan * 1000 + data[-2:])


def test_cameras_turns_agree():
    first, *others = map(read_image, sorted(outside("photos/exif").glob("Landscape_*.jpg")))
    assert len(others) >= 7
    assert all(distance(other, first) < 5 for other in others)


def test_sixteen_bits_are_scaled_and_not_clipped():
    levels = np.array([[0, 257, 32896, 65535]], np.uint16)
    for kind in ("PNG", "TIFF"):
        assert read_image(encoded(levels, kind))[0, :, 0].tolist() == [0, 1, 128, 255]


def test_transparency_is_laid_on_white():
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [255, 0, 0, 128]]], np.uint8)
    assert read_image(encoded(pixels, "PNG")).tolist() == [[[255] * 3, [0] * 3, [255, 127, 127]]]


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "key"),
    [
        (2, 0, bytes([0b01_00_0000]), b"\0\1"),
        (4, 0, b"\x30", b"\0\3"),
        (8, 0, b"\x30\0", b"\0\x30"),
        (16, 0, b"\x30\x31\0\0", b"\x30\x31"),
        (8, 2, b"\1\2\3\0\0\0", b"\0\1\0\2\0\3"),
        (16, 2, b"\1\2\3\4\5\6" + bytes(6), b"\1\2\3\4\5\6"),
    ],
)
def test_a_transparent_colour_is_white_at_every_depth(depth, color_type, row, key):
    data = png(2, 1, depth, color_type, b"\0" + row, key)
    assert read_image(data).tolist() == [[[255] * 3, [0] * 3]]


def test_pngsuite_matches_opencv():
    cv2 = pytest.importorskip("cv2")
    for path in outside("photos/pngsuite").glob("*.png"):
        raw = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        values = np.atleast_3d(raw / np.iinfo(raw.dtype).max)
        if values.shape[2] == 1 and b"tRNS" in path.read_bytes():
            continue  # OpenCV drops a transparent grey.
        alpha = values[..., 3:] if values.shape[2] == 4 else 1
        expected = 255 * (values[..., :3][..., ::-1] * alpha + 1 - alpha)
        assert np.abs(read_image(path) - expected).max() < 2, path.name


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
def test_a_truncated_file_is_refused(kind):
    data = encoded(photo(96, 128), kind)
    with pytest.raises(InvalidInputError, match="damaged"):
        read_image(data[: len(data) * 2 // 3])


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (b"", InvalidInputError, "is empty"),
        (b"<html>Not found</html>", InvalidInputError, "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", InvalidInputError, "not an image"),
        (png(12_000, 12_000, 8, 2), LimitExceededError, "128 megapixels"),
        (png(100_000, 100_000, 8, 2), LimitExceededError, "128 megapixels"),
        ("no/such/photo.jpg", NotFoundError, "no file"),
        (np.zeros((4, 4, 3)), InvalidInputError, "must be uint8"),
        (encoded(np.array([[-3.0, 900]], np.float32), "TIFF"), InvalidInputError, "measurements"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_explained(source, error, words):
    with pytest.raises(error, match=words):
        read_image(source)


def test_a_hundred_megapixels_are_within_the_limit(recwarn):
    assert Photo(encoded(Image.new("1", (12_000, 9_000)), "BMP")).size == (9_000, 12_000)
    assert not recwarn


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]),
    st.integers(0, 10**6),
    st.binary(min_size=1, max_size=4),
)
def test_damage_gives_a_picture_or_our_error(kind, where, noise):
    data = bytearray(encoded(photo(16, 16), kind))
    start = 12 + where % (len(data) - 12)
    data[start : start + len(noise)] = noise
    with contextlib.suppress(PellucidError):
        assert read_image(bytes(data)).shape[2] == 3


@pytest.mark.parametrize("orientation", [1, 6])
def test_reduced_decoding_keeps_the_size_asked_for(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(np.ascontiguousarray(STORED[orientation](photo(400, 800))), "JPEG", exif=exif)
    assert Photo(data).decode(at_least=(90, 180)).size == (200, 100)


def test_pictures_are_written_by_suffix():
    for suffix in (".png", ".JPG", ".webp", ".tiff", ".bmp"):
        assert distance(read_image(encode_image(photo(), suffix)), photo()) < 5
    with pytest.raises(InvalidInputError, match=r"Use \.png"):
        encode_image(photo(), ".txt")


def test_folders_are_listed_in_order_without_hidden_files_or_loops(tmp_path):
    for name in ("b/2.JPG", "a.png", "._a.png", ".cache/c.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert [path.name for path in list_images(tmp_path)] == ["a.png", "2.JPG"]
