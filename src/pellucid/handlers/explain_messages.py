"""Between the explanation library's objects and the API's messages."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.explain.requests import DetectedBox, Rectangle, Region, Request, Weighted
from pellucid.explain.result import Explanation
from pellucid.v1 import explain_pb2 as pb
from pellucid.v1.common_pb2 import File

PLACEMENT_FIELDS = ("photo_size", "input_size", "resized_size", "offset")


def read_options(options: pb.ExplainOptions) -> dict[str, Any]:
    return {field.name: value for field, value in options.ListFields()}


def read_target(target: pb.ExplainTarget) -> Request:
    label = target.label or None
    if target.HasField("box"):
        return DetectedBox(target.box, label)
    if target.HasField("region"):
        return Region(label, read_rectangle(target.region))
    if target.HasField("weighted"):
        if label:
            raise InvalidInputError("A weighted sum has no class. Leave out its `label`.")
        return Weighted(np.array(target.weighted.weights), target.weighted.output or None)
    return label


def read_rectangle(box: pb.PhotoRectangle) -> Rectangle:
    return box.x1, box.y1, box.x2, box.y2


def explained_image(image: File, explanations: Sequence[Explanation]) -> pb.ExplainedImage:
    placement = {name: getattr(explanations[0].placement, name) for name in PLACEMENT_FIELDS}
    return pb.ExplainedImage(
        image=image,
        placement=pb.InputPlacement(**placement),
        explanations=[_explanation(why) for why in explanations],
    )


def _explanation(why: Explanation) -> pb.Explanation:
    target, check, box = why.target, why.completeness, why.target.box
    return pb.Explanation(
        method=why.method,
        target=pb.ExplainedTarget(
            kind=target.kind,
            index=target.index,
            label=target.label,
            probability=why.probability,
            value=why.value,
            box=pb.PhotoRectangle(x1=box[0], y1=box[1], x2=box[2], y2=box[3]) if box else None,
        ),
        layer=why.layer or "",
        graph=why.graph,
        signed=why.signed,
        empty=why.empty,
        height=why.grid.shape[0],
        width=why.grid.shape[1],
        values=why.grid.astype("<f4").tobytes(),
        completeness=pb.Completeness(**asdict(check), error=check.error) if check else None,
        faithfulness=pb.Faithfulness(**asdict(why.faithfulness)) if why.faithfulness else None,
    )
