"""The loss of style transfer, on pictures of any size in bounded memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pellucid.autodiff import Tensor, constant, gradient, op, placeholder, stop_gradient
from pellucid.explain.subject import Floats
from pellucid.explain.synthesis import tiles
from pellucid.explain.synthesis.options import Stylize
from pellucid.explain.synthesis.tiles import Report
from pellucid.explain.synthesis.trunk import Trunk, picture_shape, program
from pellucid.vision.geometry import Size

OVERLAP = 48
CONTENT_UNIT = 0.1
SMOOTHNESS_UNIT = 0.3
_TINY = 1e-12
Feeds = dict[str, Floats]


class _Programs:
    """For one tile, `measure` gives its features and Gram matrices, and `step` its gradient."""

    def __init__(self, trunk: Trunk, tile: Size, tiled: bool) -> None:
        image = placeholder("image", picture_shape(tile))
        content, *styles = trunk.features(image)
        share = placeholder("share", (1, 1, *tile)) if tiled else None
        grams = {name: _gram(x, share) for name, x in zip(_gram_names(trunk), styles, strict=True)}
        self.measure = program({"content": content, **grams}, tiled)

        error = content - placeholder("content", content.shape)
        fit = (_weighted(error, share) * stop_gradient(error)).sum() * placeholder("pull", ())
        style = constant(0.0)
        for name, gram in grams.items():
            miss = gram - placeholder(name, gram.shape)
            style += (placeholder(f"{name} weights", gram.shape) * (miss * miss)).sum()
        # One factor of each product of features is held still, which halves work and gradient.
        (half,) = gradient(fit + style, [image])
        self.step = program({"fit": fit, "style": style, "half": half}, tiled)


class StyleLoss:
    """Content, style and roughness. The trunk's first layer is the content's, the rest the style's.

    Each distance is a sum of squares over its target's, so one set of weights suits every network.

    A Gram matrix is a mean over positions. So for a picture in several tiles, a forward pass finds
    each tile's part of it, and then each tile is aimed at the target less the others' parts.
    """

    def __init__(self, trunk: Trunk, plan: Stylize, size: Size) -> None:
        self._plan, self._size = plan, size
        fits = size[0] * size[1] <= plan.tile**2
        self._tile = size if fits else tiles.tile_size(size, plan.tile * 3 // 5, OVERLAP)
        self._tiled = self._tile != size
        self._windows, self._shares = self._cover(size)
        self._grams = _gram_names(trunk)
        self._weights = dict(zip(self._grams, plan.weights(len(self._grams)), strict=True))
        self._programs = _Programs(trunk, self._tile, self._tiled)
        self._targets: Feeds = {}
        self._contents: list[Floats] = []

    def aim(self, content: Floats, style: Floats, report: Report) -> None:
        """Set the targets. `content` has this loss's size, and `style` any."""
        self._contents = [part["content"] for part in self._parts(content, report)]
        energy = np.mean([np.square(part, dtype=np.float64).sum() for part in self._contents])
        pull = CONTENT_UNIT * self._plan.content_weight / max(energy, _TINY)
        self._targets = {"pull": np.array(pull, np.float32)}
        style = tiles.filled(style, self._tile, "symmetric")
        for name, gram in self._summed(self._parts(style, report)).items():
            self._targets[name] = gram
            self._targets[f"{name} weights"] = self._weights[name] * entry_weights(gram)

    def __call__(self, picture: Floats, report: Report) -> tuple[float, Floats]:
        parts = self._parts(picture, report) if self._tiled else []
        whole = self._summed(parts)

        def step(index: int) -> Feeds:
            feeds = {**self._targets, "content": self._contents[index]}
            for name in self._grams if parts else ():
                feeds[name] = feeds[name] - whole[name] + parts[index][name]
            tile = picture[self._windows[index]][None]
            return self._programs.step({**feeds, "image": tile, "share": self._shares[index]})

        value, slope = roughness(picture, SMOOTHNESS_UNIT * self._plan.smoothness)
        results = tiles.each(step, range(len(self._windows)), report)
        for window, result in zip(self._windows, results, strict=True):
            value += float(result["fit"]) + float(result["style"]) / len(self._windows)
            slope[window] += 2 * result["half"][0]
        return value, slope

    def _cover(self, size: Sequence[int]) -> tuple[list[tiles.Window], list[Floats]]:
        """Windows, and their pixels' shares, which over the whole picture add up to one tile."""
        covering = tiles.windows(size, self._tile, OVERLAP)
        scale = np.float32(np.prod(self._tile) / np.prod(size))
        return covering, [s[None, None] * scale for s in tiles.shares(size, covering, OVERLAP)]

    def _parts(self, picture: Floats, report: Report) -> list[Feeds]:
        """Each tile's content features, and its part of each Gram matrix."""
        own = picture.shape[1:] == self._size
        covering, shares = (self._windows, self._shares) if own else self._cover(picture.shape[1:])

        def measure(index: int) -> Feeds:
            feeds = {"image": picture[covering[index]][None], "share": shares[index]}
            found = self._programs.measure(feeds)
            if not self._tiled:  # This graph takes no shares, so the windows count alike.
                found |= {name: found[name] / len(covering) for name in self._grams}
            return found

        return list(tiles.each(measure, range(len(covering)), report))

    def _summed(self, parts: Sequence[Feeds]) -> dict[str, Any]:
        return {name: sum(part[name] for part in parts) for name in self._grams}


def entry_weights(gram: Floats) -> Floats:
    """Weights for a Gram matrix's squared errors, under which a blank picture's add up to 1.

    They even out the channels, or the few loud ones of a ResNet would be all that counts.
    """
    energy = np.diag(gram).astype(np.float64)
    scale = 1 / (energy + energy.mean() + _TINY)
    weights = np.outer(scale, scale)
    return np.asarray(weights / max((weights * gram * gram).sum(), _TINY), np.float32)


def roughness(picture: Floats, weight: float) -> tuple[float, Floats]:
    """The mean squared difference between neighbours, down plus across, and its gradient."""
    down, across = np.diff(picture, axis=1), np.diff(picture, axis=2)
    slope = np.zeros_like(picture)
    slope[:, 1:] += down
    slope[:, :-1] -= down
    slope[:, :, 1:] += across
    slope[:, :, :-1] -= across
    slope *= 2 * weight / picture.size
    return weight * float(np.square(down).sum() + np.square(across).sum()) / picture.size, slope


def _gram_names(trunk: Trunk) -> list[str]:
    return [f"gram {number}" for number in range(1, len(trunk.names))]


def _weighted(layer: Tensor, share: Tensor | None) -> Tensor:
    if share is None:
        return layer
    return layer * op("Resize", share, None, None, [1, 1, *layer.shape[2:]], mode="linear")


def _gram(layer: Tensor, share: Tensor | None) -> Tensor:
    def cells(tensor: Tensor) -> Tensor:
        return tensor.transpose(0, 2, 3, 1).reshape(-1, layer.shape[1])

    held = cells(stop_gradient(_weighted(layer, share)))
    return op("Gemm", held, cells(layer), transA=1, alpha=1 / held.shape[0])
