"""YOLO heads, which give a row for each cell of a few grids."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.vision.card import Card
from pellucid.vision.classification import finite
from pellucid.vision.heads.base import Candidates, Cell, Evidence, Head
from pellucid.vision.network import Outputs
from pellucid.vision.surgery import Shape

_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS_A_CELL = (2, 3, 4)


def strides_of(rows: float, size: Shape) -> tuple[int, ...] | None:
    """The strides whose grids have this many cells in all."""
    for strides in _PYRAMIDS:
        if rows == sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in strides):
            return strides
    return None


def is_grid(rows: int, size: Shape) -> bool:
    return any(strides_of(rows / anchors, size) for anchors in (1, *_ANCHORS_A_CELL))


def _table(evidence: Evidence) -> tuple[int, int]:
    """Rows and columns. There are always more cells than classes at the sizes detectors run at."""
    shape = evidence.shapes.get(evidence.rows_output or "", ())
    if len(shape) != 3:
        return 0, 0
    return (shape[2], shape[1]) if _is_transposed(shape, evidence.size) else (shape[1], shape[2])


def _is_transposed(shape: Shape, size: Shape) -> bool:
    first, second = is_grid(shape[1], size), is_grid(shape[2], size)
    return second if first != second else shape[2] > shape[1]


def _fit(evidence: Evidence, leading: int) -> dict[str, Any] | None:
    classes = _table(evidence)[1] - leading - evidence.extra_columns
    if classes < 1:
        return None
    extra = evidence.extra_columns
    return {"output": evidence.rows_output, "classes": classes, "extra_columns": extra}


def _rows_first(evidence: Evidence) -> bool:
    return not _is_transposed(evidence.shapes[evidence.rows_output or ""], evidence.size)


def _is_anchor_free(evidence: Evidence) -> bool:
    return strides_of(_table(evidence)[0], evidence.size) is not None


def _like_v5(evidence: Evidence) -> bool:
    # With one row a cell this is also how YOLOv6, and a YOLOX that decodes its boxes, come out.
    return _rows_first(evidence) and is_grid(_table(evidence)[0], evidence.size)


def _like_yolox(evidence: Evidence) -> bool:
    decodes_itself = "Exp" in evidence.network.operators
    return _rows_first(evidence) and _is_anchor_free(evidence) and not decodes_itself


def _read(card: Card, outputs: Outputs, size: Shape, leading: int) -> Candidates:
    output = finite(outputs[card.output])
    transposed = _is_transposed(output.shape, size)
    rows = output[0].T if transposed else output[0]
    scores = rows[:, leading : leading + card.classes]

    def cell(row: int, column: int) -> Cell:
        return Cell(card.output, (0, column, row) if transposed else (0, row, column))

    def cells(row: int, index: int) -> tuple[Cell, Cell | None]:
        return cell(row, leading + index), cell(row, 4) if leading == 5 else None

    return Candidates(rows[:, :4], scores * rows[:, 4:5] if leading == 5 else scores, cells)


def _read_yolox(card: Card, outputs: Outputs, size: Shape) -> Candidates:
    raw = _read(card, outputs, size, leading=5)
    corners, strides = _grid(len(raw.boxes), size)
    boxes = np.hstack([raw.boxes[:, :2] + corners, np.exp(raw.boxes[:, 2:].clip(max=20))])
    return Candidates(boxes * strides, raw.scores, raw.cells)


@functools.lru_cache(maxsize=8)
def _grid(rows: int, size: Shape) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each row's cell, as x and y, and its stride."""
    if (strides := strides_of(rows, size)) is None:
        raise InvalidInputError(
            f"{rows} rows are not the cells of YOLOX's grids at {size[0]} x {size[1]} pixels. "
            "Correct `head` in the card."
        )
    cells = [
        (x, y, stride)
        for stride in strides
        for y, x in np.ndindex(-(-size[0] // stride), -(-size[1] // stride))
    ]
    table = np.array(cells, np.float32)
    return table[:, :2], table[:, 2:]


_DEFAULTS = {
    "box_format": "cxcywh",
    "box_units": "pixels",
    "activation": "sigmoid",
    "final_op": "sigmoid",
}
YOLOV5 = Head(
    functools.partial(_fit, leading=5), _like_v5, functools.partial(_read, leading=5), _DEFAULTS
)
YOLOV8 = Head(
    functools.partial(_fit, leading=4),
    _is_anchor_free,
    functools.partial(_read, leading=4),
    _DEFAULTS,
)
YOLOX = Head(functools.partial(_fit, leading=5), _like_yolox, _read_yolox, _DEFAULTS)
