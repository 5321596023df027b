"""Classify, detect, segment and evaluate."""

from typing import TYPE_CHECKING, Any, TypeVar

from pellucid.client.calls import Calls, Source
from pellucid.client.vision_results import Classified, Detected, Segmented
from pellucid.v1.vision_pb2_grpc import VisionServiceStub

from pellucid.v1 import vision_pb2 as pb

if TYPE_CHECKING:
    pass

Result = TypeVar("Result", Classified, Detected, Segmented)


class VisionCalls(Calls):
    """Every call takes `preset`, `card` and `labels`, which change the model's card for that call.

    A call for one image raises if it fails. In a batch or a stream, a bad image's result has an
    `error`, and the rest go on.
    """

    def classify(self, model: str, image: Source, top: int = 5, **card: Any) -> Classified:
        """The `top` likeliest classes."""
        request = pb.ClassifyRequest(
            model=model, image=self.attach(image), top=top, card=self.card(**card)
        )
        return Classified(self._stub(VisionServiceStub).Classify(request), image)
