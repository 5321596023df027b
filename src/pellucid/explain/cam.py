"""Class activation maps: a layer's features, weighted by the target's gradient."""

from collections.abc import Sequence

import numpy as np

from pellucid.explain.choice import LayerGradients
from pellucid.explain.method import Map, Method
from pellucid.explain.requests import Request
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import resolve
from pellucid.progress import Progress


class GradCam(Method, frozen=True):
    """Selvaraju et al., 2017: each channel is weighted by its mean gradient."""

    layer: str | None = None
    signed: bool = False

    def weights(self, features: Floats, gradient: Floats) -> Floats:
        """What to multiply the (channels, height, width) features by, before summing channels."""
        return np.einsum("chw->c", gradient)[:, None, None] / gradient[0].size

    def maps(self, subject: Subject, requests: Sequence[Request], progress: Progress) -> list[Map]:
        layers = LayerGradients(subject, self.layer)
        maps = []
        for request in requests:
            target = resolve(subject, request)
            layer, features, gradient = layers.of(target)
            weights = self.weights(features, gradient)
            if target.box is not None and weights.shape != gradient.shape:
                weights = weights * _sensitivity(gradient)
            values = (weights * features).sum(axis=0)
            if not self.signed:
                values = np.maximum(values, 0)
            maps.append(Map(target, values, self.signed, layers.description, layer.name))
            progress(len(maps) / len(requests))
        return maps


class GradCamPlusPlus(GradCam, frozen=True):
    """Chattopadhay et al., 2018: favours every instance of a class, not just the largest."""

    def weights(self, features: Floats, gradient: Floats) -> Floats:
        squares = gradient * gradient
        totals = features.sum(axis=(1, 2), keepdims=True)
        # Their equation 19. The small constant is pytorch-grad-cam's, so that the maps compare.
        scale = squares * (2 + totals * gradient) + 1e-6
        shares = np.divide(squares, scale, out=np.zeros_like(scale), where=scale != 0)
        return (shares * np.maximum(gradient, 0)).sum(axis=(1, 2), keepdims=True)


class HiResCam(GradCam, frozen=True):
    """Draelos and Carin, 2020: each position is weighted by its own gradient."""

    def weights(self, features: Floats, gradient: Floats) -> Floats:
        return gradient


class LayerCam(GradCam, frozen=True):
    """Jiang et al., 2021: each position is weighted by its own gradient, where that is positive."""

    def weights(self, features: Floats, gradient: Floats) -> Floats:
        return np.maximum(gradient, 0)


def _sensitivity(gradient: Floats) -> Floats:
    """Where each channel feeds a box or a region. One weight a channel credits the whole photo."""
    sizes = np.abs(gradient)
    return sizes / np.maximum(sizes.max(axis=(1, 2), keepdims=True), np.finfo(np.float32).tiny)
