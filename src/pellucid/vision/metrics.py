"""How well a model does its task: a scorer for each, which looks at one photo at a time."""

import contextlib
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.vision.card import Card
from pellucid.vision.datasets import Dataset, Example, fetch, true_classes
from pellucid.vision.images import ImageSource, Photo
from pellucid.vision.model import Model

_LOWEST_SCORE = 0.001
_COCO_MAX_DETECTIONS = 100
_VOID = 255


@dataclass(frozen=True)
class ClassScore:
    """Accuracy, average precision or IoU, over `support` photos, boxes or pixels."""

    index: int
    label: str
    score: float
    support: int


@dataclass(frozen=True)
class Scores:
    """The first of the `metrics` is the headline. `unmatched` are classes the model lacks."""

    metrics: dict[str, float]
    classes: list[ClassScore]
    unmatched: list[str] = field(default_factory=list)


class Scorer(Protocol):
    def answer(self, photo: ImageSource) -> Any: ...

    def judge(self, number: int, photo: bytes, answer: Any) -> Any:
        """What `total` needs to keep of the answer for the example with this number."""

    def change(self, answer: Any, shifted: Any, shift: int) -> float:
        """How much, from 0 to 1, the answer differs for the photo moved down and right."""

    def total(self, judgements: Sequence[Any]) -> Scores: ...


def with_both_sides(model: Model, examples: Sequence[Example]) -> Model:
    """One logit still chooses between two classes. The examples name the one its card does not."""
    card = model.card
    if card.classes != 1 or card.activation != "sigmoid" or card.two_sided:
        return model
    positive = card.labels[0] if card.labels else "1"
    others = {e.label for e in examples if e.label.casefold() != positive.casefold()}
    negative = others.pop() if len(others) == 1 and card.labels else "0"
    return model.with_card({"labels": [negative, positive]})


class ClassificationScorer:
    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model = with_both_sides(model, dataset.examples)
        self._truth = true_classes(dataset.examples, self._model.card)

    def answer(self, photo: ImageSource) -> list[int]:
        return [prediction.index for prediction in self._model.classify(photo, top=5)]

    def judge(self, number: int, photo: bytes, answer: list[int]) -> tuple[int, bool, bool]:
        truth = self._truth[number]
        return truth, answer[0] == truth, truth in answer

    def change(self, answer: list[int], shifted: list[int], shift: int) -> float:
        return answer[0] != shifted[0]

    def total(self, judgements: Sequence[tuple[int, bool, bool]]) -> Scores:
        truth, first, among_five = np.array(judgements).T
        support, right = np.bincount(truth), np.bincount(truth, first)
        classes = [
            ClassScore(i, self._model.card.label(i), float(right[i] / support[i]), int(support[i]))
            for i in np.flatnonzero(support).tolist()
        ]
        return Scores({"top1": float(first.mean()), "top5": float(among_five.mean())}, classes)


class DetectionScorer:
    """COCO's mAP by pycocotools; precision and recall are at IoU 0.5 and the card's threshold."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model, self._examples = model, dataset.examples
        used = {box.category for example in dataset.examples for box in example.boxes or ()}
        if not used:
            raise InvalidInputError(
                "A detector needs photos with boxes: images/ and labels/ as YOLO has them, or "
                "COCO's annotations.json."
            )
        self._classes = _Matching(model.card, dataset.box_classes)
        self._unmatched = self._classes.unmatched(used)

    def answer(self, photo: ImageSource) -> list[Any]:
        return self._model.detect(photo, _LOWEST_SCORE, limit=_COCO_MAX_DETECTIONS)

    def judge(self, number: int, photo: bytes, answer: list[Any]) -> tuple[list[Any], list[Any]]:
        example = self._examples[number]
        height, width = Photo(photo).size
        truth = []
        for category, x, y, w, h, is_crowd in example.boxes or ():
            if (index := self._classes.index(category)) is not None:
                box = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
                truth.append(_annotation(number, index, box) | {"iscrowd": int(is_crowd)})
        found = [
            _annotation(number, d.index, [*d.box[:2], d.box.x2 - d.box.x1, d.box.y2 - d.box.y1])
            | {"score": d.score}
            for d in answer
        ]
        return truth, found

    def change(self, answer: list[Any], shifted: list[Any], shift: int) -> float:
        threshold = self._model.card.score_threshold
        before, after = (
            Counter(d.index for d in ds if d.score >= threshold) for ds in (answer, shifted)
        )
        return before != after

    def total(self, judgements: Sequence[tuple[list[Any], list[Any]]]) -> Scores:
        truth, found = ([box for pair in judgements for box in pair[side]] for side in (0, 1))
        support = Counter(box["category_id"] for box in truth if not box["iscrowd"])
        if not support:
            raise InvalidInputError("None of the boxes is of a class that the model has.")
        result = _coco_evaluation(truth, found, self._classes.judged(support))
        precision = result.eval["precision"][..., 0, 0]  # IoU x recall x class; -1 where no boxes.
        present = precision[0, 0] >= 0
        threshold = self._model.card.score_threshold
        hits = claims = 0
        for matches in filter(None, result.evalImgs):
            ignored = matches["dtIgnore"][0].astype(bool)
            counted = (np.array(matches["dtScores"]) >= threshold) & ~ignored
            claims += int(counted.sum())
            hits += int((matches["dtMatches"][0][counted] > 0).sum())
        metrics = {
            "map": float(precision[..., present].mean()),
            "map50": float(precision[0][..., present].mean()),
            "precision": hits / max(claims, 1),
            "recall": hits / support.total(),
        }
        classes = [
            ClassScore(i, self._model.card.label(i), float(precision[..., k].mean()), support[i])
            for k, i in enumerate(map(int, result.params.catIds))
            if present[k]
        ]
        return Scores(metrics, classes, self._unmatched)


class SegmentationScorer:
    """IoU of each class over all the photos' pixels together, as Pascal VOC scores it."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model, self._examples = model, dataset.examples
        if not any(example.mask for example in dataset.examples):
            raise InvalidInputError("A segmenter needs images/, and a PNG for each in masks/.")
        self._classes = _Matching(model.card, dataset.mask_classes)
        self._is_binary = len(dataset.mask_classes or model.card.class_names) == 2

    def answer(self, photo: ImageSource) -> Any:
        return self._model.segment(photo).mask

    def judge(self, number: int, photo: bytes, answer: Any) -> Counter[tuple[int, int]]:
        truth = self._true_mask(self._examples[number], answer.shape)
        width = int(answer.max()) + 1
        pairs, counts = np.unique(truth.astype(np.uint32) * width + answer, return_counts=True)
        return Counter(
            {divmod(p, width): n for p, n in zip(pairs.tolist(), counts.tolist(), strict=True)}
        )

    def change(self, answer: Any, shifted: Any, shift: int) -> float:
        differs = answer[:-shift, :-shift] != shifted[shift:, shift:]
        return float(differs.mean()) if differs.size else 0

    def total(self, judgements: Sequence[Counter[tuple[int, int]]]) -> Scores:
        true, predicted, right = Counter[int](), Counter[int](), Counter[int]()
        has_void = max(self._model.card.classes, len(self._classes.names)) <= _VOID
        used = set()
        for (category, index), pixels in sum(judgements, Counter()).items():
            if category == _VOID and has_void:
                continue
            used.add(category)
            predicted[index] += pixels
            if (expected := self._classes.index(category)) is not None:
                true[expected] += pixels
                right[index] += pixels * (index == expected)
        if not true:
            raise InvalidInputError("No pixel of the masks is of a class that the model has.")
        classes = [
            ClassScore(i, self._model.card.label(i), right[i] / union, true[i])
            for i in self._classes.judged([*true, *predicted])
            if (union := true[i] + predicted[i] - right[i])
        ]
        metrics = {
            "mean_iou": float(np.mean([scored.score for scored in classes])),
            "pixel_accuracy": right.total() / true.total(),
        }
        return Scores(metrics, classes, self._classes.unmatched(used))

    def _true_mask(self, example: Example, size: tuple[int, int]) -> Any:
        if example.mask is None:
            raise InvalidInputError("It has no mask. Add a PNG of the same name to masks/.")
        mask = Photo(fetch(example.mask)).indices()
        if mask.shape != size:
            raise InvalidInputError(
                "Its mask is of another size than the upright photo. Redraw it."
            )
        drawn_in_white = self._is_binary and not ((mask > 0) & (mask < _VOID)).any()
        return mask // _VOID if drawn_in_white else mask


class _Matching:
    """A dataset's classes among a model's: by name where both have names, and else by number."""

    def __init__(self, card: Card, names: Sequence[str]) -> None:
        self.names = names
        self._count = len(card.class_names)
        self._by_name: dict[int, int] | None = None
        if names and card.labels:
            matches = {at: card.classes_called(name) for at, name in enumerate(names) if name}
            self._by_name = {at: found[0] for at, found in matches.items() if len(found) == 1}
        elif names and self._count not in (0, len(names)):
            raise InvalidInputError(
                f"The photos have {len(names)} classes and the model has {self._count}, without "
                "names. Give --labels, so that they can be matched by name."
            )

    def index(self, category: int) -> int | None:
        if self._by_name is not None:
            return self._by_name.get(category)
        return None if 0 < self._count <= category else category

    def judged(self, seen: Any) -> list[int]:
        """The model's classes that the dataset labels, so that a claim of one can be wrong."""
        if self._by_name is not None:
            return sorted(set(self._by_name.values()))
        return sorted({*range(self._count), *seen})

    def unmatched(self, used: set[int]) -> list[str]:
        missing = sorted(category for category in used if self.index(category) is None)
        return ["".join(self.names[c : c + 1]) or str(c) for c in missing]


def _annotation(image: int, index: int, box: list[float]) -> dict[str, Any]:
    return {"image_id": image, "category_id": index, "bbox": box, "area": box[2] * box[3]}


def _coco_evaluation(truth: list[Any], found: list[Any], classes: list[int]) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def indexed(boxes: list[Any]) -> Any:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in {box["image_id"] for box in truth + found}],
            "categories": [{"id": index} for index in classes],
            "annotations": [box | {"id": number} for number, box in enumerate(boxes, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):  # It narrates every step.
        result = COCOeval(indexed(truth), indexed(found), "bbox")
        result.params.areaRng, result.params.areaRngLbl = [[0, np.inf]], ["all"]
        result.params.maxDets = [_COCO_MAX_DETECTIONS]
        result.evaluate()
        result.accumulate()
    return result
