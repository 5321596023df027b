"""How far two versions of a model give the same answer, by what its task makes an answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.vision.detection import Detection
from pellucid.vision.model import Model
from pellucid.vision.suppression import overlaps

_SAME_BOX_IOU = 0.5
_SLACK = 0.8  # A box counts as found where the other version gives it this share of the threshold.
_MASK_SAMPLES = 256


@dataclass(frozen=True)
class Measure:
    """`compare` gives how much of two answers agreed, and out of how much."""

    name: str
    answer: Callable[[Model, bytes], Any]
    compare: Callable[[Model, Any, Any], tuple[float, float]]


def _boxes(model: Model, photo: bytes) -> list[Detection]:
    return model.detect(photo, threshold=_SLACK * model.card.score_threshold)


def _boxes_in_both(
    model: Model, first: Sequence[Detection], second: Sequence[Detection]
) -> tuple[float, float]:
    found = total = 0
    for these, those in ((first, second), (second, first)):
        for one in (each for each in these if each.score >= model.card.score_threshold):
            rivals = np.reshape([each.box for each in those if each.index == one.index], (-1, 4))
            found += bool((overlaps(np.array([one.box]), rivals) >= _SAME_BOX_IOU).any())
            total += 1
    return found, total


def _mask(model: Model, photo: bytes) -> NDArray[Any]:
    mask = model.segment(photo).mask
    step = max(max(mask.shape) // _MASK_SAMPLES, 1)
    return mask[::step, ::step].copy()


def _pixels_alike(model: Model, first: NDArray[Any], second: NDArray[Any]) -> tuple[float, float]:
    # Pixels that both call background would let a model that finds nothing agree almost fully.
    blank = (0, model.card.classes) if model.card.classes > 1 else (0,)  # Or where none is likely.
    marked = ~(np.isin(first, blank) & (first == second))
    return float((marked & (first == second)).mean()), float(marked.mean())


def _features(model: Model, photo: bytes) -> NDArray[np.float64]:
    return model.run(model.prepare(photo).tensor)[model.card.output].astype(np.float64).ravel()


def _cosine(model: Model, first: NDArray[Any], second: NDArray[Any]) -> tuple[float, float]:
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-30)), 1


def _decision(model: Model, photo: bytes) -> tuple[int, ...]:
    probabilities = model.class_probabilities(photo)
    if model.card.activation == "sigmoid":
        return tuple(np.flatnonzero(probabilities >= 0.5).tolist())
    return (int(probabilities.argmax()),)


def measure_for(model: Model) -> Measure:
    card = model.card
    if card.task == "detect":
        return Measure("boxes found by both", _boxes, _boxes_in_both)
    if card.task == "segment":
        return Measure("foreground pixels of the same class", _mask, _pixels_alike)
    if card.task == "features":
        return Measure("cosine similarity of features", _features, _cosine)
    if card.classes == 1 and card.activation == "none":
        return Measure("values within 5%", _features, lambda _, a, b: (np.allclose(b, a, 0.05), 1))
    name = "labels above one half" if card.activation == "sigmoid" else "top-1 answers"
    return Measure(name, _decision, lambda _, first, second: (first == second, 1))
