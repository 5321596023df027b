"""The Evaluate job."""

import functools
import math
from typing import TYPE_CHECKING

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.progress import Progress
from pellucid.status import to_item_error
from pellucid.v1 import vision_pb2 as pb
from pellucid.vision.datasets import Dataset, Example, TrueBox
from pellucid.vision.evaluation import DEFAULT_SHIFT, check_shift, evaluate, rank_presets

if TYPE_CHECKING:
    from pellucid.handlers.context import Context

MAX_EXAMPLES = 200_000


def check_evaluation(request: pb.EvaluateRequest) -> None:
    if len(request.examples) > MAX_EXAMPLES:
        raise LimitExceededError(f"An evaluation takes at most {MAX_EXAMPLES:,} photos. Use fewer.")
    check_shift(request.shift)
    if request.rank_presets and request.shift:
        raise InvalidInputError("Presets are ranked without a shift. Leave out one or the other.")


def run_evaluation(
    context: "Context", request: pb.EvaluateRequest, progress: Progress
) -> pb.EvaluateResponse:
    loaded = context.vision_model(request.model, request.card)
    examples = [read_example(context, example) for example in request.examples]
    dataset = Dataset(examples, list(request.box_classes), list(request.mask_classes))
    ranked = rank_presets(loaded.model, dataset, progress) if request.rank_presets else {}
    shift = request.shift if request.HasField("shift") else DEFAULT_SHIFT
    best = next(iter(ranked.values()), None) or evaluate(loaded.model, dataset, shift, progress)
    return pb.EvaluateResponse(
        model=loaded.name,
        task=loaded.model.card.task,
        photos=best.photos,
        metrics=best.scores.metrics,
        shift_changes=best.shift_changes,
        classes=[pb.ClassScore(**vars(scored)) for scored in best.scores.classes],
        unmatched=best.scores.unmatched,
        failures=[
            pb.FailedExample(image=name, error=to_item_error(error))
            for name, error in best.failures
        ],
        presets=[
            pb.PresetScore(preset=preset, metrics=result.scores.metrics)
            for preset, result in ranked.items()
        ],
    )


def read_example(context: "Context", example: pb.EvaluationExample) -> Example:
    """Files are read when their turn comes, so that memory does not follow the folder's size."""
    boxes = [
        TrueBox(b.category, b.box.center_x, b.box.center_y, b.box.width, b.box.height, b.is_crowd)
        for b in example.boxes
    ]
    if any(box.category < 0 or not math.isfinite(sum(box)) for box in boxes):
        raise InvalidInputError(
            f"A box of {example.image.name} has a negative category or is not a number. Correct it."
        )
    return Example(
        example.image.name,
        functools.partial(context.read, example.image),
        example.label,
        example.index if example.HasField("index") else None,
        boxes,
        functools.partial(context.read, example.mask) if example.HasField("mask") else None,
    )
