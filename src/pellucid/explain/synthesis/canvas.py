"""The picture under optimisation, as parameters in which steps look natural."""

import functools
from collections.abc import Callable

import numpy as np
from PIL import Image

from pellucid.explain.subject import Floats
from pellucid.explain.synthesis.options import MIN_SIDE
from pellucid.vision.geometry import Size
from pellucid.vision.images import Pixels, encode_image

# A square root of the covariance of colours in ImageNet, from Olah et al., "Feature
# Visualization" (Distill, 2017). Its columns are brightness and two opponent colours.
_COLOURS = np.array([[0.26, 0.09, 0.02], [0.27, 0.00, -0.05], [0.27, -0.09, 0.03]], np.float32)
_COLOURS /= np.linalg.norm(_COLOURS, axis=0).max()
_MARGIN = 0.02  # Past black and white, so that a pixel that starts there can still move.
_PREVIEW_SIDE = 320


class Canvas:
    """`start` plus a Fourier series in decorrelated colours, kept in range by a sigmoid.

    Pictures are [3, height, width], from 0 to 1. A wave's amplitude is its parameter over its
    frequency to the power `decay`, which at 1 is how photos fall off. Waves longer than
    `longest` pixels get no more than those of that length. As `vivid` goes from 0 to 1, hues
    come to move as freely as brightness.
    """

    def __init__(self, start: Floats, decay: float, longest: float, vivid: float = 0) -> None:
        strengths = np.linalg.norm(_COLOURS, axis=0)
        self._colours = _COLOURS / strengths**vivid
        self._size = height, width = start.shape[1:]
        inner = (start.clip(0, 1) + _MARGIN) / (1 + 2 * _MARGIN)
        self._start = np.log(inner / (1 - inner))
        frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
        self._gain = (np.maximum(frequency, 1 / longest) ** -decay / 4).astype(np.float32)
        # Most columns of half a spectrum stand for their mirror images too.
        mirrored = np.where(2 * np.arange(width // 2 + 1) % width, 2, 1)
        self._gain_back = (self._gain * mirrored).astype(np.float32)

    def blank(self) -> Floats:
        """The parameters that give `start`: real and imaginary parts side by side."""
        return np.zeros((3, *self._gain.shape), np.complex64).view(np.float32)

    def paint(self, parameters: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The picture, and a function from a gradient for it to one for the parameters."""
        from scipy import fft

        waves = fft.irfft2(parameters.view(np.complex64) * self._gain, self._size, norm="ortho")
        level = _mixed(self._colours, waves)
        level += self._start
        level *= 0.5
        np.tanh(level, out=level)

        def pull_back(gradient: Floats) -> Floats:
            slope = (1 - level * level) * gradient
            spectrum = fft.rfft2(
                _mixed(self._colours.T * (0.25 + _MARGIN / 2), slope), norm="ortho"
            )
            spectrum *= self._gain_back
            return np.asarray(spectrum).view(np.float32)

        return level * np.float32(0.5 + _MARGIN) + np.float32(0.5), pull_back


def _mixed(matrix: Floats, planes: Floats) -> Floats:
    # Not `@`, whose BLAS threads would spin against onnxruntime's.
    mixed: Floats = np.einsum("ij,jhw->ihw", matrix, planes)
    return mixed


def grey(size: Size) -> Floats:
    return np.full((3, *size), 0.5, np.float32)


def from_photo(photo: Image.Image, size: Size) -> Floats:
    pixels = np.asarray(photo.resize(size[::-1], Image.Resampling.LANCZOS))
    return np.ascontiguousarray(np.moveaxis(pixels, -1, 0), np.float32) / np.float32(255)


def to_pixels(picture: Floats) -> Pixels:
    levels = (picture.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    return np.ascontiguousarray(np.moveaxis(levels, 0, -1))


def resized(picture: Floats, size: Size) -> Floats:
    planes = (Image.fromarray(p).resize(size[::-1], Image.Resampling.BICUBIC) for p in picture)
    return np.stack([np.asarray(plane) for plane in planes])


def fitted(size: Size, longest: float, least: int = 1) -> Size:
    """`size`, scaled down if need be so that no side is over `longest` or under `least`."""
    scale = min(longest / max(size), 1)
    return max(round(size[0] * scale), least), max(round(size[1] * scale), least)


def pyramid(size: Size, levels: int, ratio: float) -> list[Size]:
    """Sizes that grow by `ratio` up to `size`. None is too small for a network."""
    sizes = (fitted(size, max(size) / ratio**level, MIN_SIDE) for level in reversed(range(levels)))
    return list(dict.fromkeys(sizes))


def preview_of(picture: Floats) -> Callable[[], bytes]:
    return functools.partial(_preview, picture)


def _preview(picture: Floats) -> bytes:
    small = resized(picture, fitted((picture.shape[1], picture.shape[2]), _PREVIEW_SIDE))
    return encode_image(to_pixels(small), ".jpg")
