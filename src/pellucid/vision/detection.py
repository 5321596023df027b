"""A head's candidates into boxes on the photo."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.vision.card import Card
from pellucid.vision.geometry import Placement, Size
from pellucid.vision.heads.base import Candidates, Cell
from pellucid.vision.suppression import suppress

DEFAULT_LIMIT = 300
MAX_DETECTIONS = 10_000
MAX_CANDIDATES = 30_000
_QUANTIZATION_SLACK = 0.02


class Box(NamedTuple):
    """Corners, in pixels of the upright photo."""

    x1: float
    y1: float
    x2: float
    y2: float

    def normalized(self, photo_size: Size) -> tuple[float, float, float, float]:
        """Centre x, centre y, width and height, as fractions of a photo's (height, width)."""
        height, width = photo_size
        center = (self.x1 + self.x2) / 2 / width, (self.y1 + self.y2) / 2 / height
        return *center, (self.x2 - self.x1) / width, (self.y2 - self.y1) / height


@dataclass(frozen=True, slots=True)
class Detection:
    """`cell` is where the outputs hold this box's class score (for DETR, its logit).

    Where the head has an `objectness`, the score is the product of the two.
    """

    index: int
    label: str
    score: float
    box: Box
    cell: Cell
    objectness: Cell | None = None


def select_detections(
    card: Card,
    candidates: Candidates,
    placement: Placement,
    threshold: float | None,
    iou: float | None,
    limit: int,
) -> list[Detection]:
    """Each candidate's best class, if it passes the threshold and survives suppression."""
    threshold = card.score_threshold if threshold is None else threshold
    iou = card.iou_threshold if iou is None else iou
    check_selection(threshold, iou, limit)
    best = _best_scores(card, candidates.scores)
    rows = np.flatnonzero((best >= threshold) & (best > 0))
    rows = rows[np.argsort(-best[rows], kind="stable")[:MAX_CANDIDATES]]
    boxes = _on_photo(card, candidates.boxes[rows], placement)
    height, width = placement.photo_size
    visible = boxes.clip(0, (width, height, width, height))
    on_photo = (visible[:, 2:] > visible[:, :2]).all(axis=1)
    rows, boxes, visible = rows[on_photo], boxes[on_photo], visible[on_photo]
    columns = candidates.scores[rows].argmax(axis=1)
    classes = columns if candidates.classes is None else candidates.classes[rows]
    kept = suppress(boxes, best[rows], classes, iou, limit)
    found = (array[kept].tolist() for array in (classes, best[rows], visible, rows, columns))
    return [
        Detection(index, card.label(index), score, Box(*box), *candidates.cells(row, column))
        for index, score, box, row, column in zip(*found, strict=True)
    ]


def check_selection(threshold: float, iou: float, limit: int) -> None:
    if not (0 <= threshold <= 1 and 0 <= iou <= 1 and 1 <= limit <= MAX_DETECTIONS):
        raise InvalidInputError(
            f"threshold and iou must be from 0 to 1, and limit from 1 to {MAX_DETECTIONS}."
        )


def _best_scores(card: Card, scores: NDArray[np.float32]) -> NDArray[np.float32]:
    best = scores.max(axis=1)
    low, high = scores.min(initial=0), best.max(initial=0)
    if low < -_QUANTIZATION_SLACK or high > 1 + _QUANTIZATION_SLACK:
        raise InvalidInputError(
            f"Read as a {card.head} head, the class scores run from {low:.3g} to {high:.3g}, so "
            "some are not scores. If the last columns are mask coefficients or keypoints, put "
            "their number in the card as `extra_columns`; otherwise correct `head`."
        )
    return best.clip(max=1)


def _on_photo(card: Card, boxes: NDArray[np.float32], placement: Placement) -> NDArray[np.float64]:
    points = boxes.reshape(-1, 2, 2).astype(np.float64)
    if card.box_format == "cxcywh":
        points = points[:, :1] + points[:, 1:] * [[-0.5], [0.5]]
    elif card.box_format == "yxyx":
        points = points[..., ::-1]
    # Either mistake would give boxes that are wrong without looking broken.
    if len(points) and (np.median(points[:, 1]) > 2) != (card.box_units == "pixels"):
        other = "fraction" if card.box_units == "pixels" else "pixels"
        if card.box_units == "fraction" or np.abs(points).max() < 2:
            raise InvalidInputError(
                f"The model's boxes are not in the card's units ({card.box_units}). "
                f"Put `box_units: {other}` in the card."
            )
    if card.box_units == "fraction":
        points = points * placement.input_size[::-1]
    return placement.to_photo(points).reshape(-1, 4)
