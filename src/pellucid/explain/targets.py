"""Turning a class, a detected box or part of a mask into one number of the model's outputs."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.explain.logits import CANDIDATES, hides_scores
from pellucid.explain.requests import DetectedBox, Rectangle, Region, Request, Weighted
from pellucid.explain.subject import Floats, Subject
from pellucid.vision import Card
from pellucid.vision.segmentation import class_planes, with_rest


@dataclass(frozen=True)
class Target:
    """One number computed from an output: `weights` times its `cells`, times its `gate` cell.

    Cells are flat indices. The gate is a detector's objectness. `box` is in the photo's pixels.
    """

    kind: Literal["class", "box", "region", "weighted"]
    label: str
    index: int | None
    output: str = field(repr=False)
    cells: NDArray[np.intp] = field(repr=False, compare=False)
    weights: Floats = field(repr=False, compare=False)
    gate: int | None = field(default=None, repr=False)
    box: Rectangle | None = None
    confidence: float | None = None

    def value(self, scores: Floats) -> float:
        flat = scores.reshape(-1)
        total = float((flat[self.cells] * self.weights).sum(dtype=np.float64))
        return total if self.gate is None else total * float(flat[self.gate])

    def seed(self, scores: Floats) -> Floats:
        """The gradient of `value`. Only the shape of `scores` matters where there is no gate."""
        flat, seed = scores.reshape(-1), np.zeros(scores.size, np.float32)
        if self.gate is None:
            seed[self.cells] = self.weights
        else:
            seed[self.cells] = self.weights * flat[self.gate]
            seed[self.gate] = (flat[self.cells] * self.weights).sum()
        return seed.reshape(scores.shape)


def resolve(subject: Subject, request: Request) -> Target:
    """The target that a request names. None is the model's best answer."""
    task = subject.card.task
    if isinstance(request, Weighted):
        return _weighted(subject, request)
    if isinstance(request, DetectedBox | Region):
        if task == "detect" and isinstance(request, DetectedBox):
            return _box(subject, request)
        if task == "segment" and isinstance(request, Region):
            return _region(subject, request)
        raise InvalidInputError(
            "A box is a target for a detector, and a region for a segmenter, but this model's "
            f"task is '{task}'. Name a class instead."
        )
    if task == "detect":
        return _box(subject, DetectedBox(label=request))
    if task == "segment":
        return _region(subject, Region(label=request))
    if task == "classify":
        return _class(subject, request)
    raise InvalidInputError(
        "This model gives features, not classes, so it has no answer to explain. Set `task` in "
        "its card, or explain a weighted sum of its output (--weights)."
    )


def _class(subject: Subject, label: int | str | None) -> Target:
    card = subject.card
    index = None if label is None else card.class_index(label)
    if index is None:
        index = int(subject.probabilities(subject.scores()).argmax())
    cell, sign = channel_and_sign(card, index)
    weights = np.full(1, sign, np.float32)
    return Target("class", card.label(index), index, card.output, np.array([cell]), weights)


def channel_and_sign(card: Card, index: int) -> tuple[int, int]:
    """Where a class's logit lies. A single logit speaks for class 1, and against class 0."""
    return (0, 2 * index - 1) if card.two_sided else (index, 1)


def _box(subject: Subject, request: DetectedBox) -> Target:
    found, what = subject.detections, "boxes"
    if request.label is not None:
        index = subject.card.class_index(request.label)
        found = [detection for detection in found if detection.index == index]
        what = f"boxes of {subject.card.label(index)!r}"
    if not 0 <= request.rank < len(found):
        seen = ", ".join(sorted({detection.label for detection in subject.detections}))
        raise InvalidInputError(
            f"There is no box {request.rank} to explain: the model finds {len(found)} {what} in "
            f"this photo, counted from 0. It finds: {seen or 'nothing'}. A lower "
            "`score_threshold` in the card keeps more."
        )
    detection = found[request.rank]
    output, box = detection.cell.output, detection.box
    shape = subject.scores(output).shape
    gate = detection.objectness and int(np.ravel_multi_index(detection.objectness.position, shape))
    cell = int(np.ravel_multi_index(detection.cell.position, shape))
    if hides_scores(subject.model) and gate is None:
        output, cell = _before_suppression(subject, output, cell)
    return Target(
        "box",
        detection.label,
        detection.index,
        output,
        cells=np.array([cell]),
        weights=np.ones(1, np.float32),
        gate=gate,
        box=(box.x1, box.y1, box.x2, box.y2),
        confidence=detection.score,
    )


def _before_suppression(subject: Subject, output: str, cell: int) -> tuple[str, int]:
    """Where a score lay before the graph chose it. Its row among the chosen is not stable."""
    score = subject.outputs[output].flat[cell]
    pools = {n: pool for n, pool in subject.outputs.items() if n.startswith(CANDIDATES)}
    for name in sorted(pools, key=lambda name: -pools[name].size):
        cells = np.flatnonzero(pools[name] == score)
        if len(cells) == 1 and pools[name].dtype.kind == "f":
            return name, int(cells[0])
    # A graph such as RT-DETR's selects its queries, and only then scores them.
    if not _rows_vary(subject) and not any((pool == score).any() for pool in pools.values()):
        return output, cell
    raise InvalidInputError(
        "This box cannot be traced back through the suppression inside the graph, where its score "
        "is not unique. Export the model without that step."
    )


def _rows_vary(subject: Subject) -> bool:
    """Whether the photo decides how many rows the graph's outputs have."""
    return not subject.model.network.operators.isdisjoint({"NonMaxSuppression", "NonZero"})


def _region(subject: Subject, request: Region) -> Target:
    card, scores = subject.card, subject.scores()
    cells = class_planes(card, np.arange(scores.size).reshape(scores.shape))
    are_logits = card.activation == "sigmoid" or hides_scores(subject.model)
    logits = scores.reshape(-1)[cells]
    winners = with_rest(card, logits, are_logits).argmax(axis=0)
    chosen = cells_within(subject, request.box, winners.shape)

    count = max(len(cells), 2)
    areas = np.bincount(winners[chosen], minlength=count)[:count]
    if request.label is not None:
        if (index := card.class_index(request.label)) >= count:  # A card cannot see past ArgMax.
            raise InvalidInputError(f"There is no class {index}. Choose from 0 to {count - 1}.")
    elif request.box is None and areas[1:].any():
        index = int(areas[1:].argmax()) + 1  # Class 0 is the background, by convention.
    else:
        index = int((areas if areas.any() else logits[:, chosen].mean(axis=1)).argmax())
    if request.box is None:
        chosen &= winners == index
    if not chosen.any():
        present = ", ".join(card.label(int(each)) for each in np.flatnonzero(areas))
        raise InvalidInputError(
            f"No pixel of this photo is classed as {card.label(index)!r}. Explain a class that "
            f"the mask has ({present or 'none'}), or give a region in which to explain this one."
        )
    channel, sign = channel_and_sign(card, index)
    weights = np.full(chosen.sum(), sign / chosen.sum(), np.float32)
    label = card.label(index)
    return Target(
        "region", label, index, card.output, cells[channel][chosen], weights, box=request.box
    )


def cells_within(
    subject: Subject, box: Rectangle | None, grid: tuple[int, ...]
) -> NDArray[np.bool_]:
    """The cells of a grid over the model's input that a box of the photo touches."""
    placement = subject.placement
    corners = np.reshape(placement.seen, (2, 2))
    if box is not None:
        wanted = np.reshape(box, (2, 2))
        corners = np.stack([np.maximum(corners[0], wanted[0]), np.minimum(corners[1], wanted[1])])
        if not (np.isfinite(wanted).all() and (corners[0] < corners[1]).all()):
            seen = ",".join(f"{edge:.0f}" for edge in placement.seen)
            raise InvalidInputError(
                f"The region {box} covers nothing that the model sees. Give x1,y1,x2,y2 in the "
                f"photo's pixels, within {seen}."
            )
    scale = np.divide(grid, placement.input_size)[::-1]
    start, stop = np.maximum(placement.to_input(corners) * scale, 0).round(4)
    inside = np.zeros(grid, bool)
    inside[int(start[1]) : int(np.ceil(stop[1])), int(start[0]) : int(np.ceil(stop[0]))] = True
    return inside


def _weighted(subject: Subject, request: Weighted) -> Target:
    output = request.output or subject.card.output
    names = [spec.name for spec in subject.model.network.outputs]
    if output not in names:
        raise InvalidInputError(f"The model has no output {output!r}. {suggest(output, names)}")
    if subject.card.task == "detect" and _rows_vary(subject):
        raise UnsupportedError(
            "This model's outputs have a row for each box that it keeps, so fixed weights do not "
            "fit them. Explain a box, or export the model without its suppression."
        )
    weights, scores = request.flat(), subject.outputs[output]
    if weights.size != scores.size:
        raise InvalidInputError(
            f"{weights.size:,} weights were given. Give one for each value of the output "
            f"{output!r}, whose shape is {scores.shape}."
        )
    cells = np.flatnonzero(weights)
    return Target("weighted", f"weighted sum of {output}", None, output, cells, weights[cells])
