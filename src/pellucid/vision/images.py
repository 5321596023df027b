"""Image files, as they really come, into upright 8-bit RGB."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError
from pellucid.vision.paths import format_for, read_file

MAX_PIXELS = 128_000_000
MAX_JPEG_SCANS = 500  # Encoders write about ten, and each costs a pass over the whole picture.
# Pillow reads more, but some of its other readers start programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF")

_FORMAT_NAMES = "JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF or HEIC"
Pixels = NDArray[np.uint8]
ImageSource = str | os.PathLike[str] | bytes | Pixels | Image.Image
# What brings a picture upright, by its EXIF orientation. From 5 on, height and width swap.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_START_OF_SCAN = b"\xff\xda"

pi_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow would warn about photos that are within our limit.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def read_image(source: ImageSource) -> Pixels:
    """The picture as a viewer shows it: height x width x RGB, with transparency laid on white."""
    return np.array(Photo(source).decode())


class Photo:
    """An image whose header has been read. `size` is its upright height and width."""

    def __init__(self, source: ImageSource) -> None:
        is_path = isinstance(source, str | os.PathLike)
        self._name = str(source) if is_path else "The file"
        with self._explaining_errors():
            self._image = self._open(source)
            width, height = self._image.size
            if width * height > MAX_PIXELS:
                raise Image.DecompressionBombError
            self._orientation = _orientation(self._image)
        self._turned = self._orientation >= 5
        self.size = (width, height) if self._turned else (height, width)

    def decode(self, at_least: tuple[int, int] | None = None) -> Image.Image:
        """Upright RGB. Given `at_least`, a JPEG comes at 1/2, 1/4 or 1/8 scale if that suffices."""
        image = self._image
        with self._explaining_errors():
            if at_least is not None:
                image.draft(None, at_least if self._turned else (at_least[1], at_least[0]))
            image.load()
            image = _to_rgb(image)
            return image.transpose(_TURNS[self._orientation]) if self._orientation > 1 else image

    def indices(self) -> NDArray[np.uint16]:
        """The stored numbers of a grey or palette image, which in a mask are classes."""
        with self._explaining_errors():
            values = np.asarray(self._image).astype(np.uint16)
        if self._image.mode == "1":
            return values.clip(max=1)
        if values.ndim == 3 and values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
            raise InvalidInputError(
                f"{self._name} is in colour. Save masks as class numbers, grey or with a palette."
            )
        return values if values.ndim == 2 else values[..., 0]

    def _open(self, source: ImageSource) -> Image.Image:
        if isinstance(source, Image.Image):
            return source
        if isinstance(source, np.ndarray):
            return _from_array(source)
        data = source if isinstance(source, bytes) else read_file(Path(source))
        if not data:
            raise InvalidInputError(f"{self._name} is empty. Give a {_FORMAT_NAMES} file.")
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if "progressive" in image.info and data.count(_START_OF_SCAN) > MAX_JPEG_SCANS:
            raise LimitExceededError(
                f"{self._name} has over {MAX_JPEG_SCANS} scans. Save it again."
            )
        image.decodermaxblock = len(data)  # In one go: between blocks it would wait for the GIL.
        if image.format == "PNG" and "transparency" in image.info:
            _rescale_color_key(image)
        return image

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except PellucidError:
            raise
        except Image.DecompressionBombError:
            raise LimitExceededError(
                f"{self._name} is over the limit of {MAX_PIXELS // 10**6} megapixels. "
                "Scale it down or cut it up."
            ) from None
        except UnidentifiedImageError:
            raise InvalidInputError(
                f"{self._name} is not an image, or its header is damaged. "
                f"Give a {_FORMAT_NAMES} file."
            ) from None
        except Exception as error:  # Each decoder has its own ways to fail on damaged data.
            raise InvalidInputError(
                f"{self._name} is truncated or damaged ({str(error).strip()}). "
                "Copy or export it again."
            ) from None


def encode_image(pixels: Pixels, suffix: str) -> bytes:
    """The bytes of a file of the kind that `suffix` (such as ".jpg") names."""
    kind = format_for(suffix)
    options = {"PNG": {"compress_level": 1}, "JPEG": {"quality": 92}, "WEBP": {"quality": 92}}
    encoded = io.BytesIO()
    try:
        Image.fromarray(pixels).save(encoded, kind, **options.get(kind, {}))
    except (OSError, ValueError):
        raise LimitExceededError(f"The picture is too large for {kind}. Use .png.") from None
    return encoded.getvalue()


def encode_png(pixels: Pixels) -> bytes:
    return encode_image(pixels, ".png")


def _from_array(pixels: NDArray[Any]) -> Image.Image:
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if pixels.dtype != np.uint8 or not is_picture or not pixels.size:
        raise InvalidInputError(
            f"An image array must be uint8 and height x width x 3, not {pixels.dtype} of shape "
            f"{pixels.shape}. Use read_image, or pass the file's path or bytes."
        )
    return Image.fromarray(pixels)


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself, and reports their upright size.
        return 1
    if image.format == "PNG":  # Its EXIF may follow the pixels, and damage to those must show.
        image.load()
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # Viewers show a photo with broken EXIF as it is stored.
        return 1
    return int(orientation) if orientation in _TURNS else 1


def _rescale_color_key(image: ImageFile.ImageFile) -> None:
    """Pillow brings 16-bit colours to 8 bits, but not the one that is marked as transparent."""
    if image.tile[0].args == "RGB;16B":
        image.info["transparency"] = tuple(level >> 8 for level in image.info["transparency"])


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greys, which Pillow's own conversion would clip."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise InvalidInputError(
            f"The image holds measurements from {values.min():g} to {values.max():g}, with no "
            "level that means white. Scale it and save it with 8 or 16 bits a channel."
        )
    levels = (values * np.float32(255 / white) + np.float32(0.5)).astype(np.uint8)
    if "transparency" in image.info:
        levels[values == image.info["transparency"]] = 255
    return Image.fromarray(levels)
