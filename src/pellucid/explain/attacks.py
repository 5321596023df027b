"""FGSM (Goodfellow et al., 2015) and PGD (Madry et al., 2018), on the photo's own pixels."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.explain.gradients import InputGradients
from pellucid.explain.options import check_options
from pellucid.explain.pixels import PixelGradient
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import Target, resolve
from pellucid.progress import Progress, silent
from pellucid.vision import Card, Model, Prediction, read_image
from pellucid.vision.images import ImageSource, Pixels, encode_png

MAX_STEPS = 10_000
_PGD_STEPS = 10
_REACH = 2.5  # The steps together cover this many epsilons: enough to cross the ball and turn.


class AttackPlan(msgspec.Struct, frozen=True):
    """`epsilon` and `step_size` are whole levels of 255, as a PNG holds them."""

    method: Literal["fgsm", "pgd"] = "pgd"
    epsilon: Annotated[int, Meta(ge=0, le=255)] = 4
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] | None = None
    step_size: Annotated[int, Meta(ge=1, le=255)] | None = None

    @property
    def step_count(self) -> int:
        return self.steps or (1 if self.method == "fgsm" else _PGD_STEPS)

    @property
    def stride(self) -> int:
        return min(
            self.step_size or math.ceil(_REACH * self.epsilon / self.step_count), self.epsilon
        )


@dataclass(frozen=True, eq=False)
class Attack:
    """A perturbed photo. `after` and `succeeded` are the model's verdict on `png` itself.

    `remaining` is the probability left to `before`'s class. `largest_change` is in levels.
    """

    plan: AttackPlan
    succeeded: bool
    before: Prediction
    after: Prediction
    remaining: float
    target: Prediction | None
    largest_change: int
    graph: str
    image: Pixels = field(repr=False)
    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


def plan_attack(
    method: str | None = None,
    epsilon: float | None = None,
    steps: int | None = None,
    step_size: float | None = None,
) -> AttackPlan:
    """The options of an attack, checked."""
    for name, levels in (("epsilon", epsilon), ("step_size", step_size)):
        if levels is not None and levels % 1:
            hint = f" {levels:g} of the range is {round(levels * 255)}." if 0 < levels < 1 else ""
            raise InvalidInputError(
                f"{name} is a whole number of levels of 255, since a PNG holds no less, so it "
                f"cannot be {levels:g}.{hint}"
            )
    options = {"epsilon": epsilon, "steps": steps, "step_size": step_size}
    plan = check_options(AttackPlan, options | {"method": method and method.lower()})
    if plan.method == "fgsm" and (plan.step_count > 1 or step_size):
        raise InvalidInputError("fgsm takes one step of size epsilon. Use pgd for other steps.")
    return plan


def attack(
    model: Model,
    image: ImageSource,
    method: str | None = None,
    epsilon: int | None = None,
    target: int | str | None = None,
    *,
    steps: int | None = None,
    step_size: int | None = None,
    progress: Progress = silent,
) -> Attack:
    """Change a classifier's answer, to `target` if given, moving no level by more than `epsilon`.

    The default is PGD at 4 levels, in 10 steps.
    """
    plan = plan_attack(method, epsilon, steps, step_size)
    model.require_task("classify")
    photo = read_image(image)
    clean = model.class_probabilities(photo)
    first = int(clean.argmax())
    attacker = Attacker(model, photo, first if target is None else target)
    index = attacker.index
    # A label that is scored on its own and is already off can only be attacked by turning it on.
    raising = target is not None or not holds(model.card, clean, index)
    perturbed = attacker.perturb(plan, raising, progress)

    png = encode_png(perturbed)
    verdict = model.class_probabilities(png)

    def prediction(probabilities: Floats, index: int) -> Prediction:
        return Prediction(index, model.card.label(index), float(probabilities[index]))

    return Attack(
        plan,
        succeeded=holds(model.card, verdict, index) == raising,
        before=prediction(clean, first),
        after=prediction(verdict, int(verdict.argmax())),
        remaining=float(verdict[first]),
        target=None if target is None else prediction(verdict, index),
        largest_change=int((np.maximum(perturbed, photo) - np.minimum(perturbed, photo)).max()),
        graph=attacker.gradients.description,
        image=perturbed,
        png=png,
    )


def holds(card: Card, probabilities: Floats, index: int) -> bool:
    """Whether the model answers with a class: it is the top one, or is on where labels are many."""
    if _independent(card):
        return bool(probabilities[index] > 0.5)
    return int(probabilities.argmax()) == index


def _independent(card: Card) -> bool:
    return card.activation == "sigmoid" and not card.two_sided


class Attacker:
    """Pushes one photo towards or away from one class."""

    def __init__(self, model: Model, photo: Pixels, label: int | str) -> None:
        self._photo = photo
        self._subject = Subject(model, photo)
        self.index = model.card.class_index(label)
        self.gradients = InputGradients(self._subject)
        self._target: Target = resolve(self._subject, self.index)
        self._pixels = PixelGradient(model.card, self._subject.placement)

    def perturb(self, plan: AttackPlan, raising: bool, progress: Progress) -> Pixels:
        """Every step is a whole image, prepared as Classify would, so rounding undoes nothing."""
        subject, photo, epsilon = self._subject, self._photo, plan.epsilon
        stride = np.int16(plan.stride if raising else -plan.stride)
        low, high = np.maximum(photo, epsilon) - epsilon, np.minimum(photo, 255 - epsilon) + epsilon
        image = photo.copy()
        for step in range(plan.step_count if epsilon else 0):
            gradient = self._slope(subject.model.prepare(image).tensor) if step else self._first
            for band, slope in self._pixels.bands(subject.planes(gradient)):
                signs = (slope > 0).view(np.int8) - (slope < 0).view(np.int8)
                moved = signs * stride + image[band]
                image[band] = np.minimum(np.maximum(moved, low[band]), high[band])
            progress((step + 1) / plan.step_count, f"step {step + 1} of {plan.step_count}")
        return image

    @cached_property
    def _first(self) -> Floats:
        """The gradient on the photo itself, which every epsilon starts from."""
        if not (gradient := self._slope(self._subject.tensor)).any():
            raise _no_gradient("zero")
        return gradient

    def _slope(self, tensor: Floats) -> Floats:
        card = self._subject.card
        against_rest = card.classes > 1 and not _independent(card)
        tensor = tensor.astype(np.float32, copy=False)
        gradient = self.gradients.of_class(tensor, self._target, against_rest)
        if not np.isfinite(gradient).all():
            raise _no_gradient("not finite")
        return gradient


def _no_gradient(fault: str) -> UnsupportedError:
    return UnsupportedError(
        f"The model's gradient on this photo is {fault}, so the attack would fail without showing "
        "that the model is robust. Check the model's preset."
    )
