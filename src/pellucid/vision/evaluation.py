"""Measuring a model on labelled photos, and ranking the presets for it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError, PellucidError
from pellucid.progress import Progress, silent, split_progress
from pellucid.threads import budget
from pellucid.vision.datasets import Dataset, fetch, read_dataset
from pellucid.vision.heads import HEADS
from pellucid.vision.images import Photo
from pellucid.vision.metrics import (
    ClassificationScorer,
    DetectionScorer,
    Scorer,
    Scores,
    SegmentationScorer,
)
from pellucid.vision.model import Model
from pellucid.vision.presets import PRESETS

DEFAULT_SHIFT = 2
MAX_SHIFT = 64
_SCORERS: dict[str, Callable[[Model, Dataset], Scorer]] = {
    "classify": ClassificationScorer,
    "detect": DetectionScorer,
    "segment": SegmentationScorer,
}


@dataclass(frozen=True)
class Evaluation:
    """Scores over the `photos` that could be read; `failures` are the others, by name.

    `shift_changes` is the share of photos whose top class or set of objects changed under the
    shift, or for a segmenter the share of pixels.
    """

    scores: Scores
    photos: int
    failures: list[tuple[str, PellucidError]]
    shift_changes: float | None


def evaluate(
    model: Model,
    photos: Dataset | str | os.PathLike[str],
    shift: int = DEFAULT_SHIFT,
    progress: Progress = silent,
) -> Evaluation:
    """Score the model, and again on each photo moved by `shift` input pixels unless that is 0."""
    check_shift(shift)
    dataset = _dataset(photos)
    model.require_task(model.card.task if model.card.task in _SCORERS else "classify")
    scorer = _SCORERS[model.card.task](model, dataset)

    def measure(number: int) -> tuple[Any, float] | PellucidError:
        try:
            photo = fetch(dataset.examples[number].photo)
            answer = scorer.answer(photo)
            change = _change(model, scorer, photo, answer, shift) if shift else 0
            return scorer.judge(number, photo, answer), change
        except PellucidError as error:
            return error

    measured, failures = [], []
    for number, result in enumerate(budget().map(measure, range(len(dataset.examples)))):
        if isinstance(result, PellucidError):
            failures.append((dataset.examples[number].name, result))
        else:
            measured.append(result)
        progress((number + 1) / len(dataset.examples), dataset.examples[number].name)
    if not measured:
        raise failures[0][1]
    judgements, changes = zip(*measured, strict=True)
    shift_changes = float(np.mean(changes)) if shift else None
    return Evaluation(scorer.total(judgements), len(measured), failures, shift_changes)


def rank_presets(
    model: Model, photos: Dataset | str | os.PathLike[str], progress: Progress = silent
) -> dict[str, Evaluation]:
    """Each preset that the model can run with, best first by the headline metric."""
    dataset = _dataset(photos)
    presets = [name for name in PRESETS if model.card.task == "detect" or name not in HEADS]
    ranked, refusals = {}, []
    for preset, report in zip(presets, split_progress(progress, [1] * len(presets)), strict=True):
        try:
            ranked[preset] = evaluate(model.with_card({"preset": preset}), dataset, 0, report)
        except InvalidInputError as error:
            refusals.append(error)
    if not ranked:
        raise refusals[-1]
    # A preset that overflows on some photos must not win on the rest.
    order = sorted(ranked, key=lambda name: -_headline(ranked[name]) * ranked[name].photos)
    return {preset: ranked[preset] for preset in order}


def check_shift(shift: int) -> None:
    if not 0 <= shift <= MAX_SHIFT:
        raise InvalidInputError(f"shift must be from 0 to {MAX_SHIFT} pixels, not {shift}.")


def _dataset(photos: Dataset | str | os.PathLike[str]) -> Dataset:
    dataset = photos if isinstance(photos, Dataset) else read_dataset(Path(photos))
    if not dataset.examples:
        raise InvalidInputError("There are no photos to evaluate on. Give at least one.")
    return dataset


def _headline(evaluation: Evaluation) -> float:
    return next(iter(evaluation.scores.metrics.values()))


def _change(model: Model, scorer: Scorer, source: bytes, answer: Any, shift: int) -> float:
    photo = Photo(source)
    placement = model.place(*photo.size)
    # Decoded as the model's first look was, so that the shift is the only difference. A mask
    # must keep the photo's size.
    reduced = model.card.reduced_jpeg and model.card.task != "segment"
    pixels = np.asarray(photo.decode(placement.resized_size if reduced else None))
    step = max(round(shift * pixels.shape[0] / placement.resized_size[0]), 1)
    moved = np.pad(pixels, ((step, 0), (step, 0), (0, 0)), "edge")[:-step, :-step]
    return scorer.change(answer, scorer.answer(moved), step)
