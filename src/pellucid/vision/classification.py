"""Scores into probabilities, by the card's rules, and probabilities into predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.vision.card import Card

DEFAULT_TOP = 5


@dataclass(frozen=True, slots=True)
class Prediction:
    """`probability` is the plain output where the card's activation is none."""

    index: int
    label: str
    probability: float


def activate(card: Card, scores: NDArray[Any]) -> NDArray[np.float32]:
    """Finish what the graph has not done to scores whose last axis is the class."""
    scores = finite(scores)
    if card.activation == "none" or card.final_op in ("softmax", "sigmoid"):
        return scores
    if card.activation == "sigmoid":
        return np.exp(-np.logaddexp(0, -scores))
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def class_probabilities(card: Card, output: NDArray[Any]) -> NDArray[np.float32]:
    """Batch x classes, from a classifier's output."""
    probabilities = activate(card, output.reshape(-1, card.classes))
    return np.hstack([1 - probabilities, probabilities]) if card.two_sided else probabilities


def top_predictions(card: Card, probabilities: NDArray[np.float32], top: int) -> list[Prediction]:
    if top < 1:
        raise InvalidInputError(f"top must be at least 1, not {top}.")
    order = np.argsort(-probabilities, kind="stable")[:top].tolist()
    return [Prediction(index, card.label(index), float(probabilities[index])) for index in order]


def finite(output: NDArray[Any]) -> NDArray[np.float32]:
    """An output as float32, which must hold only numbers."""
    if not np.isfinite(output).all():
        raise InvalidInputError(
            "The model gave NaN or infinity for this image. Check its preset and its weights; "
            "a float16 model overflows when its pixels are scaled wrongly."
        )
    return output.astype(np.float32, copy=False)
