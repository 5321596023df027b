"""Explaining a photo: the library's entry points."""

from collections.abc import Sequence

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.explain.faithfulness import score_map
from pellucid.explain.method import Map
from pellucid.explain.methods import METHODS, method_name
from pellucid.explain.options import check_options
from pellucid.explain.overlay import enlarge
from pellucid.explain.requests import Request, check_requests
from pellucid.explain.result import Explanation
from pellucid.explain.subject import Subject
from pellucid.progress import Progress, part_of, silent, split_progress
from pellucid.vision import Model
from pellucid.vision.images import ImageSource

MAX_TARGETS = 100


def explain(
    model: Model,
    image: ImageSource,
    method: str | None = None,
    target: Request = None,
    *,
    faithfulness: bool = False,
    progress: Progress = silent,
    **options: object,
) -> Explanation:
    """Map which parts of a photo led the model to an answer: by default, to its best one.

    `target` is a class's name or index, a `DetectedBox`, a `Region` of a mask or a `Weighted`
    output. `options` are the method's own, such as `layer=` or `steps=`. `faithfulness` adds
    deletion and insertion scores.
    """
    return explain_targets(
        model, image, method, [target], faithfulness=faithfulness, progress=progress, **options
    )[0]


def explain_targets(
    model: Model,
    image: ImageSource,
    method: str | None = None,
    targets: Sequence[Request] = (),
    *,
    faithfulness: bool = False,
    progress: Progress = silent,
    **options: object,
) -> list[Explanation]:
    """As `explain`, for several targets, which share each forward pass."""
    requests = check_requests(targets) or [None]
    check_target_count(len(requests))
    name = method_name(method, model.card.task)
    configured = check_options(METHODS[name], options)
    subject = Subject(model, image)
    share = 0.5 if faithfulness else 1
    maps = configured.maps(subject, requests, part_of(progress, 0, share))
    stages = split_progress(part_of(progress, share, 1), [1] * len(maps))
    return [
        _finish(subject, name, found, stage if faithfulness else None)
        for found, stage in zip(maps, stages, strict=True)
    ]


def check_target_count(count: int) -> None:
    if count > MAX_TARGETS:
        raise LimitExceededError(
            f"{count} targets were given, and the limit is {MAX_TARGETS}. Ask for them in parts."
        )


def _finish(subject: Subject, method: str, found: Map, scoring: Progress | None) -> Explanation:
    target = found.target
    if not np.isfinite(found.values).all():
        raise InvalidInputError(
            f"The map for {target.label!r} is not finite: the model overflows or has no gradient "
            "on this photo. Check its preset, or use occlusion, which needs no gradient."
        )
    scores = subject.scores(target.output)
    probability = target.confidence
    if target.kind == "class":
        probability = float(subject.probabilities(scores)[target.index])
    faithfulness = None
    if scoring and found.values.any():
        values = enlarge(found.values, subject.placement.input_size)
        faithfulness = score_map(subject, target, values, scoring)
    return Explanation(
        method=method,
        target=target,
        value=target.value(scores),
        probability=probability,
        layer=found.layer,
        graph=found.graph,
        signed=found.signed,
        completeness=found.completeness,
        faithfulness=faithfulness,
        grid=found.values,
        source=subject.source,
        placement=subject.placement,
    )
