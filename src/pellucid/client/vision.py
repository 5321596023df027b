"""Classify, detect, segment and evaluate."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from pellucid.client.calls import INLINE_BYTES, Calls, CardSource, LabelsSource
from pellucid.client.job import Job
from pellucid.client.sources import Source, display_name
from pellucid.client.vision_results import Classified, Detected, Segmented
from pellucid.errors import PellucidError
from pellucid.status import to_item_error
from pellucid.v1 import vision_pb2 as pb
from pellucid.v1.common_pb2 import File
from pellucid.v1.vision_pb2_grpc import VisionServiceStub

if TYPE_CHECKING:
    from pellucid.vision.datasets import Example

Result = TypeVar("Result", Classified, Detected, Segmented)


class CardOptions(TypedDict, total=False):
    """Changes to the model's card, for one call."""

    preset: str | None
    card: CardSource | None
    labels: LabelsSource | None


class DetectOptions(CardOptions, total=False):
    """`threshold` and `iou` default to the card's. `normalized` adds centres and sizes."""

    threshold: float | None
    iou: float | None
    limit: int
    normalized: bool
    overlay_suffix: str


class SegmentOptions(CardOptions, total=False):
    """`tile` is in the photo's pixels. An `overlay_suffix`, such as ".jpg", asks for a picture."""

    tile: int | None
    overlap: float | None
    overlay_suffix: str


class VisionCalls(Calls):
    """A call for one image raises if it fails. In a batch or a stream, a bad image's result has
    an `error`, and the rest go on.
    """

    def classify(
        self, /, model: str, image: Source, top: int = 5, **card: Unpack[CardOptions]
    ) -> Classified:
        """The `top` likeliest classes."""
        request = pb.ClassifyRequest(model=model, top=top, card=self.card(**card))
        return self._single(self._vision.Classify, request, image, Classified)

    def classify_batch(
        self, /, model: str, images: Iterable[Source], top: int = 5, **card: Unpack[CardOptions]
    ) -> list[Classified]:
        """`classify` for several images, in one call."""
        request = pb.ClassifyBatchRequest(model=model, top=top, card=self.card(**card))
        return self._batch(self._vision.ClassifyBatch, request, images, Classified)

    def classify_stream(
        self, /, model: str, images: Iterable[Source], top: int = 5, **card: Unpack[CardOptions]
    ) -> Iterator[Classified]:
        """`classify` for any number of images, each answered in order as soon as it is ready."""
        request = pb.ClassifyRequest(model=model, top=top, card=self.card(**card))
        return self._streamed(self._vision.ClassifyStream, request, images, Classified)

    def detect(self, /, model: str, image: Source, **options: Unpack[DetectOptions]) -> Detected:
        """The objects in an image, with boxes in the upright photo's pixels."""
        request = self._request(pb.DetectRequest, pb.DetectOptions, model, **options)
        return self._single(self._vision.Detect, request, image, Detected)

    def detect_batch(
        self, /, model: str, images: Iterable[Source], **options: Unpack[DetectOptions]
    ) -> list[Detected]:
        """`detect` for several images, in one call."""
        request = self._request(pb.DetectBatchRequest, pb.DetectOptions, model, **options)
        return self._batch(self._vision.DetectBatch, request, images, Detected)

    def detect_stream(
        self, /, model: str, images: Iterable[Source], **options: Unpack[DetectOptions]
    ) -> Iterator[Detected]:
        """`detect` for any number of images, each answered in order as soon as it is ready."""
        request = self._request(pb.DetectRequest, pb.DetectOptions, model, **options)
        return self._streamed(self._vision.DetectStream, request, images, Detected)

    def segment(self, /, model: str, image: Source, **options: Unpack[SegmentOptions]) -> Segmented:
        """A class for each pixel, and the area of each class."""
        request = self._request(pb.SegmentRequest, pb.SegmentOptions, model, **options)
        return self._single(self._vision.Segment, request, image, Segmented)

    def segment_batch(
        self, /, model: str, images: Iterable[Source], **options: Unpack[SegmentOptions]
    ) -> list[Segmented]:
        """`segment` for several images, in one call."""
        request = self._request(pb.SegmentBatchRequest, pb.SegmentOptions, model, **options)
        return self._batch(self._vision.SegmentBatch, request, images, Segmented)

    def segment_stream(
        self, /, model: str, images: Iterable[Source], **options: Unpack[SegmentOptions]
    ) -> Iterator[Segmented]:
        """`segment` for any number of images, each answered in order as soon as it is ready."""
        request = self._request(pb.SegmentRequest, pb.SegmentOptions, model, **options)
        return self._streamed(self._vision.SegmentStream, request, images, Segmented)

    def evaluate(
        self,
        /,
        model: str,
        folder: str | os.PathLike[str],
        shift: int | None = None,
        rank_presets: bool = False,
        request_id: str = "",
        **card: Unpack[CardOptions],
    ) -> Job[pb.EvaluateResponse]:
        """Start measuring a model on a labelled folder, or ranking the presets for it."""
        from pellucid.vision.datasets import read_dataset

        dataset = read_dataset(Path(folder))
        request = pb.EvaluateRequest(
            model=model,
            card=self.card(**card),
            examples=attach_examples(self, dataset.examples),
            box_classes=dataset.box_classes,
            mask_classes=dataset.mask_classes,
            shift=shift,
            rank_presets=rank_presets,
            request_id=request_id,
        )
        return self._submit(self._vision.Evaluate, request, pb.EvaluateResponse)

    @property
    def _vision(self) -> VisionServiceStub:
        return self._stub(VisionServiceStub)

    def _request(
        self,
        kind: Callable[..., Any],
        options_kind: Callable[..., Any],
        model: str,
        preset: str | None = None,
        card: Any = None,
        labels: Any = None,
        **options: Any,
    ) -> Any:
        return kind(
            model=model, card=self.card(preset, card, labels), options=options_kind(**options)
        )

    def _single(self, call: Any, request: Any, image: Source, result: type[Result]) -> Result:
        request.image.CopyFrom(self.attach(image))
        return result(call(request), image)

    def _batch(
        self, call: Any, request: Any, images: Iterable[Source], result: type[Result]
    ) -> list[Result]:
        room = INLINE_BYTES

        def attach(image: Source) -> File:
            nonlocal room
            file = self.attach(image, room)
            room -= len(file.data)
            return file

        def answers(files: Iterator[File]) -> Iterable[Any]:
            request.images.extend(files)
            return call(request).results

        return list(self._in_order(attach, answers, images, result))

    def _streamed(
        self, call: Any, template: Any, images: Iterable[Source], result: type[Result]
    ) -> Iterator[Result]:
        def request_for(file: File) -> Any:
            request = type(template)(image=file)
            request.MergeFrom(template)
            return request

        return self._in_order(
            self.attach, lambda files: call(map(request_for, files)), images, result
        )

    def _in_order(
        self,
        attach: Callable[[Source], File],
        answers: Callable[[Iterator[File]], Iterable[Any]],
        images: Iterable[Source],
        result: type[Result],
    ) -> Iterator[Result]:
        """A result for each image. One that cannot be read here is answered here, in its turn."""
        waiting: deque[tuple[Source, PellucidError | None]] = deque()
        interruptions: list[Exception] = []

        def files() -> Iterator[File]:
            try:
                for image in images:
                    try:
                        file = attach(image)
                    except PellucidError as error:
                        waiting.append((image, error))
                    else:
                        waiting.append((image, None))
                        yield file
            except Exception as error:  # The caller's own, which gRPC's thread would swallow.
                interruptions.append(error)

        def unread() -> Iterator[Result]:
            while waiting and (error := waiting[0][1]) is not None:
                image = waiting.popleft()[0]
                name = display_name(image) if isinstance(image, str | os.PathLike) else ""
                yield result(result.kind(image=name, error=to_item_error(error)), image)

        for message in answers(files()):
            yield from unread()
            yield result(message, waiting.popleft()[0])
        yield from unread()
        if interruptions:
            raise interruptions[0]


def attach_examples(calls: Calls, examples: "Sequence[Example]") -> list[pb.EvaluationExample]:
    """A folder's labelled photos, as a request carries them."""
    paths = [path for e in examples for path in (e.photo, e.mask) if isinstance(path, Path)]
    files = iter(calls.attach_all(paths))
    messages = []
    for example in examples:
        message = pb.EvaluationExample(
            image=next(files),
            mask=next(files) if example.mask else None,
            label=example.label,
            index=example.index,
        )
        message.image.name = example.name
        for category, x, y, width, height, is_crowd in example.boxes or ():
            box = pb.NormalizedBox(center_x=x, center_y=y, width=width, height=height)
            message.boxes.add(category=category, box=box, is_crowd=is_crowd)
        messages.append(message)
    return messages
