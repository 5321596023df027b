"""DeepDream and style transfer as they are usually written in PyTorch.

The network is cut after the last layer needed, its weights take no gradient, batch norm is folded
into the convolutions, and tensors are channels-last, which is oneDNN's fast layout.
"""

from collections.abc import Sequence

import timm
import torch
from torch.fx.experimental.optimization import fuse
from torch.nn import functional
from torchvision.models.feature_extraction import create_feature_extractor

from pellucid.explain.synthesis.style_loss import CONTENT_UNIT, SMOOTHNESS_UNIT

_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
_SHIFTS = ((0, 0), (5, 11), (2, 1), (7, 6))


class Features:
    def __init__(self, name: str, layers: Sequence[str]) -> None:
        network = timm.create_model(name, pretrained=True).eval()
        if name.startswith("vgg"):  # Its head cannot be traced, and its tensors have ONNX's names.
            network = network.features
            layers = [layer.split("/")[2].removeprefix("features.") for layer in layers]
        trunk = create_feature_extractor(network, list(dict.fromkeys(layers))).eval()
        trunk = fuse(trunk, inplace=True, no_trace=True)
        self._trunk = trunk.requires_grad_(False).to(memory_format=torch.channels_last)
        self._layers = layers

    def __call__(self, picture: torch.Tensor) -> list[torch.Tensor]:
        scaled = ((picture - _MEAN) / _STD)[None]
        found = self._trunk(scaled.contiguous(memory_format=torch.channels_last))
        return [found[layer] for layer in self._layers]


def dream_objective(features: Features, picture: torch.Tensor) -> torch.Tensor:
    return sum(layer.square().sum() for layer in features(picture)) / picture[0].numel()


def dream_score(features: Features, picture: torch.Tensor) -> float:
    """The objective's mean over some crops, so that fitting the network's strides gains nothing."""
    crops = (picture[:, down : down - 16, across : across - 16] for down, across in _SHIFTS)
    return sum(float(dream_objective(features, crop)) for crop in crops) / len(_SHIFTS)


def dream(
    features: Features,
    photo: torch.Tensor,
    octaves: Sequence[tuple[int, int]],
    steps: int,
    levels: float = 1.5,
) -> torch.Tensor:
    """Normalised gradient ascent on the pixels, with jitter. The defaults are Mordvintsev's."""
    torch.manual_seed(0)
    detail = torch.zeros_like(photo)
    for size in octaves:
        plain = _resized(photo, size)
        picture = plain + _resized(detail, size)
        for _ in range(steps):
            shifted = picture.requires_grad_().roll(torch.randint(-32, 33, (2,)).tolist(), (1, 2))
            (slope,) = torch.autograd.grad(dream_objective(features, shifted), picture)
            picture = (picture.detach() + levels / 255 * slope / slope.abs().mean()).clamp(0, 1)
        detail = picture - plain
    return picture


class StyleLoss:
    """The loss that `pellucid stylize` has by default."""

    def __init__(self, features: Features, content: torch.Tensor, style: torch.Tensor) -> None:
        self._features, self._content = features, features(content)[0]
        self._grams = [_gram(layer) for layer in features(style)[1:]]

    def __call__(self, picture: torch.Tensor) -> torch.Tensor:
        content, *styles = self._features(picture)
        loss = CONTENT_UNIT * _relative(content, self._content)
        for layer, target in zip(styles, self._grams, strict=True):
            spread = (target.diag() + target.diag().mean()).sqrt()
            scale = spread.outer(spread)
            loss = loss + _relative(_gram(layer) / scale, target / scale) / len(styles)
        rough = picture.diff(dim=1).square().sum() + picture.diff(dim=2).square().sum()
        return loss + SMOOTHNESS_UNIT * rough / picture.numel()


def stylize(loss: StyleLoss, content: torch.Tensor, steps: int) -> torch.Tensor:
    """L-BFGS on the pixels, from the content."""
    picture = content.clone().requires_grad_()
    search = torch.optim.LBFGS([picture], max_iter=steps, tolerance_grad=0, tolerance_change=0)

    def evaluate() -> torch.Tensor:
        search.zero_grad()
        value = loss(picture) * picture.numel()  # Or its curvature is under L-BFGS's threshold.
        value.backward()
        return value

    search.step(evaluate)
    return picture.detach().clamp(0, 1)


def _relative(found: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return (found - target).square().sum() / target.square().sum()


def _gram(layer: torch.Tensor) -> torch.Tensor:
    cells = layer[0].flatten(1)
    return cells @ cells.T / cells.shape[1]


def _resized(picture: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    return functional.interpolate(picture[None], size, mode="bilinear", antialias=True)[0]
