"""Non-maximum suppression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 256


def overlaps(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.floating[Any]]:
    """Intersection over union of every pair of boxes, each given as x1, y1, x2, y2."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = first.T[:, :, None], second.T[:, None, :]
    shared = (np.minimum(ax2, bx2) - np.maximum(ax1, bx1)).clip(0)
    shared = shared * (np.minimum(ay2, by2) - np.maximum(ay1, by1)).clip(0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    return shared / np.maximum(union, 1e-12)


def suppress(
    boxes: NDArray[Any], scores: NDArray[Any], classes: NDArray[Any], iou: float, limit: int
) -> NDArray[np.intp]:
    """The indices, best first, of boxes that no better kept box of their class overlaps."""
    order = np.argsort(-scores, kind="stable")
    if iou >= 1:
        return order[:limit]

    def clashes(first: NDArray[np.intp], second: NDArray[np.intp]) -> NDArray[np.bool_]:
        same_class = classes[first, None] == classes[second]
        return same_class & (overlaps(boxes[first], boxes[second]) > iou)

    # A block at a time, so that the work stops at the limit and memory stays small.
    kept = order[:0]
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        block = block[~clashes(kept, block).any(axis=0)]
        beats = np.triu(clashes(block, block), 1)
        alive = np.ones(len(block), bool)
        for row in np.flatnonzero(beats.any(axis=1)):
            if alive[row]:
                alive &= ~beats[row]
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= limit:
            break
    return kept[:limit]
