"""Graphs that choose their own boxes, and give rows of x1, y1, x2, y2, score and class."""

from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.vision.card import Card
from pellucid.vision.classification import finite
from pellucid.vision.heads.base import Candidates, Cell, Evidence, Head
from pellucid.vision.heads.yolo import is_grid
from pellucid.vision.network import Outputs
from pellucid.vision.surgery import Shape


def _fit(evidence: Evidence) -> dict[str, Any] | None:
    shape = evidence.shapes.get(evidence.rows_output or "")
    if shape is None or shape[-1] != 6 + evidence.extra_columns:
        return None
    return {"output": evidence.rows_output, "extra_columns": evidence.extra_columns}


def _is_likely(evidence: Evidence) -> bool:
    # A YOLOv5 of one class also has six columns.
    return not is_grid(evidence.shapes[evidence.rows_output or ""][-2], evidence.size)


def _read(card: Card, outputs: Outputs, size: Shape) -> Candidates:
    output = finite(outputs[card.output])
    rows = output.reshape(-1, output.shape[-1])
    batch = (0,) * (output.ndim - 2)
    classes = rows[:, 5].astype(np.intp)
    if (classes != rows[:, 5]).any():
        raise InvalidInputError(
            "The output's sixth column is not a class number, so its rows are not x1, y1, x2, y2, "
            "score and class. Put the right `head` in the card."
        )
    if card.labels and classes.max(initial=0) >= len(card.labels):
        raise InvalidInputError(
            f"The model found class {classes.max()}, but there are only {len(card.labels)} "
            "labels. Give one label for each class, in order."
        )
    scores = np.where(classes[:, None] < 0, 0, rows[:, 4:5])  # Unused rows are padded with -1.
    return Candidates(
        rows[:, :4], scores, lambda row, _: (Cell(card.output, (*batch, row, 4)), None), classes
    )


END_TO_END = Head(
    _fit, _is_likely, _read, {"box_format": "xyxy", "box_units": "pixels", "iou_threshold": 1.0}
)
