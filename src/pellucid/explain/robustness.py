"""Accuracy under attack, over labelled photos."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError
from pellucid.explain.attacks import Attacker, AttackPlan, holds, plan_attack
from pellucid.explain.robustness_plot import plot_robustness
from pellucid.progress import Progress, part_of, silent
from pellucid.threads import budget
from pellucid.vision import Card, Model, read_image
from pellucid.vision.datasets import Example, fetch, read_dataset, true_classes
from pellucid.vision.metrics import with_both_sides

EPSILONS = (1, 2, 4, 8)
MAX_EPSILONS = 32


@dataclass(frozen=True)
class RobustnessPoint:
    """The results at one epsilon. The last two are set where there is a second model.

    `transfer_rate` is the share of the examples that fool the first model which fool the second
    too, among photos that both classed rightly. It is None where there is no such example.
    """

    epsilon: int
    accuracy: float
    other_accuracy: float | None = None
    transfer_rate: float | None = None


@dataclass(frozen=True)
class Robustness:
    """`skipped` maps the name of each photo that could not be read to the reason."""

    method: str
    photos: int
    points: list[RobustnessPoint]
    graph: str
    skipped: dict[str, PellucidError]

    def plot(self) -> bytes:
        """Accuracy against epsilon, as a PNG."""
        return plot_robustness(self)

    def _repr_png_(self) -> bytes:
        return self.plot()


def plan_robustness(
    method: str | None = None, epsilons: Sequence[float] = (), steps: int | None = None
) -> list[AttackPlan]:
    """An attack for each epsilon, in order, starting with none at all."""
    if len(epsilons) > MAX_EPSILONS:
        raise LimitExceededError(f"Give at most {MAX_EPSILONS} epsilons, not {len(epsilons)}.")
    levels = sorted({0, *(list(epsilons) or EPSILONS)})
    return [plan_attack(method, epsilon, steps) for epsilon in levels]


def measure_robustness(
    model: Model,
    photos: str | os.PathLike[str] | Sequence[Example],
    method: str | None = None,
    epsilons: Sequence[int] = EPSILONS,
    *,
    steps: int | None = None,
    other_model: Model | None = None,
    progress: Progress = silent,
) -> Robustness:
    """Attack each photo of a labelled folder, or each example, at each epsilon.

    `other_model` is shown the same examples, though they were made without it.
    """
    plans = plan_robustness(method, epsilons, steps)
    judges = [model, other_model] if other_model else [model]
    for judge in judges:
        judge.require_task("classify")
    if isinstance(photos, str | os.PathLike):
        photos = read_dataset(Path(photos)).examples
    if not photos:
        raise InvalidInputError("There are no labelled photos. Give a folder that holds some.")
    judges = [with_both_sides(judge, photos) for judge in judges]
    model = judges[0]
    labels = true_classes(photos, model.card)
    truths = {
        label: [_same_class(model.card, label, judge.card) for judge in judges]
        for label in set(labels)
    }
    finished, graphs = 0.0, set()

    def examine(position: int) -> list[list[bool]] | PellucidError:
        label = labels[position]
        try:
            photo = read_image(fetch(photos[position].photo))
        except PellucidError as error:
            return error
        attacker = Attacker(model, photo, label)
        graphs.add(attacker.gradients.description)
        right: list[list[bool]] = []
        for plan in plans:
            # A photo that is classed wrongly as it stands is its own example.
            if right and not right[0][0]:
                right.append(right[0])
                continue
            example = attacker.perturb(plan, False, part_of(progress, finished, finished))
            right.append(
                [
                    holds(judge.card, judge.class_probabilities(example), truth)
                    for judge, truth in zip(judges, truths[label], strict=True)
                ]
            )
        return right

    rows, skipped = [], {}
    for position, outcome in enumerate(budget().map(examine, range(len(photos)))):
        if isinstance(outcome, PellucidError):
            skipped[photos[position].name] = outcome
        else:
            rows.append(outcome)
        finished = (position + 1) / len(photos)
        progress(finished, f"photo {position + 1} of {len(photos)}")
    if not rows:
        raise InvalidInputError(f"No photo could be read. {skipped[photos[0].name]}")
    return Robustness(plans[0].method, len(rows), _points(plans, rows), graphs.pop(), skipped)


def _points(plans: list[AttackPlan], rows: list[list[list[bool]]]) -> list[RobustnessPoint]:
    right = np.array(rows)  # Photos x epsilons x models.
    known = right[:, 0].all(axis=1)
    points = []
    for plan, answers in zip(plans, right.swapaxes(0, 1), strict=True):
        fooled = known & ~answers[:, 0]
        figures = answers.mean(axis=0).tolist()
        if len(figures) == 2 and fooled.any():
            figures.append(float(1 - answers[fooled, 1].mean()))
        points.append(RobustnessPoint(plan.epsilon, *figures))
    return points


def _same_class(card: Card, index: int, other: Card) -> int:
    """The other model's index for a class: by name, or by position where the widths agree."""
    if card.labels == other.labels and card.classes == other.classes:
        return card.class_index(index)
    try:
        return other.class_index(card.label(index))
    except InvalidInputError:
        if card.classes == other.classes:
            return index
        raise InvalidInputError(
            f"The second model has no class {card.label(index)!r}. Use two models of the same "
            "classes, each with its labels."
        ) from None
