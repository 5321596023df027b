"""Heads with class scores in one output and boxes in another: SSD's and DETR's."""

from collections.abc import Mapping
from typing import Any

from pellucid.errors import InvalidInputError
from pellucid.vision.card import Card
from pellucid.vision.classification import activate, finite
from pellucid.vision.heads.base import Candidates, Cell, Evidence, Head
from pellucid.vision.network import Outputs
from pellucid.vision.surgery import Shape


def _box_outputs(shapes: Mapping[str, Shape], scores: str) -> list[str]:
    wanted = (*shapes[scores][:2], 4)
    fitting = [name for name, shape in shapes.items() if name != scores and shape == wanted]
    return sorted(fitting, key=lambda name: "box" not in name.lower())


def _score_output(evidence: Evidence) -> str | None:
    shapes = evidence.shapes
    names = [evidence.card.output] if evidence.card.output else list(shapes)
    names = [name for name in names if len(shapes[name]) == 3 and _box_outputs(shapes, name)]
    if "logits" in names:
        return "logits"
    if len(names) > 1:  # With four classes, the two outputs have one shape.
        names = [name for name in names if evidence.network.final_ops[name] == "softmax"] or [
            name for name in names if not any(word in name.lower() for word in ("box", "loc"))
        ]
    return names[0] if len(names) == 1 else None


def _fit(evidence: Evidence, is_detr: bool) -> dict[str, Any] | None:
    if (output := _score_output(evidence)) is None:
        return None
    width, final_op = evidence.shapes[output][2], evidence.network.final_ops[output]
    stated = evidence.card.activation
    sigmoid = final_op == "sigmoid" or width == 1 or (final_op == "none" and stated == "sigmoid")
    fields = {"output": output, "final_op": final_op, "classes": width}
    if sigmoid:
        return fields | {"activation": "sigmoid"}
    # Labels often leave out the column that means "nothing here".
    unlabelled = is_detr if not evidence.card.labels else len(evidence.card.labels) == width - 1
    return fields | {
        "activation": "softmax",
        "background": "last" if is_detr else "first",
        "classes": width - unlabelled,
    }


def _like_detr(evidence: Evidence) -> bool:
    return "pred_boxes" in evidence.shapes or not _like_ssd(evidence)


def _like_ssd(evidence: Evidence) -> bool:
    if "pred_boxes" in evidence.shapes:
        return False
    # DETR's boxes come from a sigmoid; SSD's are worked out from its anchors.
    shapes = evidence.shapes
    boxes = _box_outputs(shapes, _score_output(evidence) or "")[0]
    return evidence.network.final_ops[boxes] != "sigmoid"


def _read(card: Card, outputs: Outputs, size: Shape) -> Candidates:
    scores = activate(card, outputs[card.output][0])
    shapes = {name: output.shape for name, output in outputs.items()}
    boxes = finite(outputs[_box_outputs(shapes, card.output)[0]][0])
    corners = card.box_format != "cxcywh"
    if corners and (boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 0.25:
        raise InvalidInputError(
            "The model's boxes are not corners. If they are centres and sizes, put `box_format: "
            "cxcywh` in the card; if they are offsets from anchors, export it with its decoding."
        )
    first = int(card.background == "first" and card.classes < scores.shape[1])
    if card.background != "none":
        scores = scores.copy()
        scores[:, 0 if card.background == "first" else -1] = -1e-9  # Below any threshold.
    return Candidates(
        boxes,
        scores[:, first : first + card.classes],
        lambda row, index: (Cell(card.output, (0, row, first + index)), None),
    )


SSD = Head(
    lambda evidence: _fit(evidence, is_detr=False),
    _like_ssd,
    _read,
    {"box_format": "xyxy", "box_units": "fraction", "score_threshold": 0.5},
)
DETR = Head(
    lambda evidence: _fit(evidence, is_detr=True),
    _like_detr,
    _read,
    # Trained to name each object once, so nothing is suppressed.
    {"box_format": "cxcywh", "box_units": "fraction", "score_threshold": 0.5, "iou_threshold": 1.0},
)
