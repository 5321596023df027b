"""Detector heads: how each family's outputs are recognised and read."""

from collections.abc import Mapping
from typing import Any

from pellucid.errors import InvalidInputError, suggest
from pellucid.vision.card import Card
from pellucid.vision.heads.base import Evidence, Head
from pellucid.vision.heads.end_to_end import END_TO_END
from pellucid.vision.heads.paired import DETR, SSD
from pellucid.vision.heads.yolo import YOLOV5, YOLOV8, YOLOX
from pellucid.vision.network import Network, describe_shapes
from pellucid.vision.surgery import Shape

HEADS: dict[str, Head] = {
    "yolov5": YOLOV5,
    "yolov8": YOLOV8,
    "yolox": YOLOX,
    "end-to-end": END_TO_END,
    "ssd": SSD,
    "detr": DETR,
}


def holds_boxes(shapes: Mapping[str, Shape]) -> bool:
    """Whether any output is a table with a row for each of several things."""
    return any(
        (len(shape) == 3 and min(shape[1:]) != 1) or (len(shape) == 2 and shape[0] != 1)
        for shape in shapes.values()
    )


def settle(evidence: Evidence) -> list[tuple[str, Mapping[str, Any]]]:
    """Card fields for a detector, with their sources. There are none where its head is in doubt."""
    card = evidence.card
    fits = {name: fields for name, head in HEADS.items() if (fields := head.fit(evidence))}
    if card.head is not None:
        if card.head not in HEADS:
            raise InvalidInputError(f"There is no head {card.head!r}. {suggest(card.head, HEADS)}")
        if card.head not in fits:
            raise InvalidInputError(
                f"The outputs {describe_shapes(evidence.shapes)} cannot be read as a {card.head} "
                "head. Correct `head` or `output` in the card."
            )
        name, source = card.head, "card"
    else:
        likely = [name for name in fits if HEADS[name].is_likely(evidence)]
        if len(likely) == 1:
            name, source = likely[0], "graph"
        elif card.preset in likely:
            name, source = card.preset, f"preset {card.preset}"
        elif card.preset == "yolox" and "yolov5" in likely:  # Its graph decodes the boxes.
            name, source = "yolov5", "graph"
        else:
            return []
    return [(source, {"head": name}), ("graph", fits[name]), (f"head {name}", HEADS[name].defaults)]


def head_of(card: Card, network: Network) -> Head:
    if card.head is None:
        shapes = describe_shapes({spec.name: spec.shape for spec in network.outputs})
        raise InvalidInputError(
            f"The outputs {shapes} do not show which kind of detector this is. Put `head:` "
            f"in a card, with one of {', '.join(HEADS)}. Rows of box, objectness and class scores "
            "are yolov5 if the boxes are in pixels, and yolox if they are relative to their cells."
        )
    return HEADS[card.head]
