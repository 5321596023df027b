"""The answer for one image: its message's fields, and a picture of it in a notebook."""

from typing import TYPE_CHECKING, Any, ClassVar

from pellucid.client.notebook import message_html
from pellucid.errors import PellucidError
from pellucid.status import from_item_error
from pellucid.v1 import vision_pb2 as pb
from pellucid.v1.common_pb2 import File

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pellucid.client.sources import Source
    from pellucid.vision.images import ImageSource
    from pellucid.vision.masks import Mask


def boxes_png(photo: "Source", detections: "Sequence[pb.Detection]") -> bytes:
    from pellucid.vision.drawing import draw_boxes
    from pellucid.vision.images import encode_png

    return encode_png(draw_boxes(_image(photo), detections))


def _image(photo: "Source") -> "ImageSource":
    return photo.data if isinstance(photo, File) else photo


class ImageResult:
    """Has every field of `message`. `source` is the image as it was given."""

    kind: ClassVar[Any]

    def __init__(self, message: Any, source: "Source") -> None:
        self.message = message
        self.source = source

    @property
    def error(self) -> PellucidError | None:
        """Why this image failed, in a batch or a stream."""
        return from_item_error(self.message.error) if self.message.HasField("error") else None

    def __getattr__(self, name: str) -> Any:
        if name not in self.kind.DESCRIPTOR.fields_by_name:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return getattr(self.message, name)

    def _described(self, parts: "Sequence[str]") -> str:
        return f"<{type(self).__name__}: {self.error or ', '.join(parts) or 'nothing'}>"


class Classified(ImageResult):
    kind = pb.ClassifyResponse
    message: pb.ClassifyResponse
    predictions: "Sequence[pb.Prediction]"

    def __repr__(self) -> str:
        return self._described([f"{p.label} {p.probability:.3g}" for p in self.predictions])

    def _repr_html_(self) -> str:
        return message_html(self.message)


class Detected(ImageResult):
    kind = pb.DetectResponse
    message: pb.DetectResponse
    detections: "Sequence[pb.Detection]"

    def __repr__(self) -> str:
        return self._described([f"{d.label} {d.score:.2f}" for d in self.detections])

    def _repr_png_(self) -> bytes | None:
        return None if self.error else boxes_png(self.source, self.detections)


class Segmented(ImageResult):
    """`mask` is the PNG, and `classes` its array."""

    kind = pb.SegmentResponse
    message: pb.SegmentResponse
    areas: "Sequence[pb.ClassArea]"

    @property
    def classes(self) -> "Mask":
        """The class index of each pixel, height x width."""
        from pellucid.vision.images import Photo

        return Photo(self.message.mask).indices()

    def __repr__(self) -> str:
        return self._described([f"{area.label} {area.fraction:.1%}" for area in self.areas])

    def _repr_png_(self) -> bytes | None:
        from pellucid.vision.drawing import draw_mask
        from pellucid.vision.images import encode_png

        if self.error:
            return None
        return encode_png(draw_mask(_image(self.source), self.classes, self.areas))
