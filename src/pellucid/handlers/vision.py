"""Classify, Detect and Segment, singly, in batches and in streams; and Evaluate."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from pellucid.api import Queue
from pellucid.errors import (
    CancelledError,
    DeadlineExceededError,
    InvalidInputError,
    LimitExceededError,
    PellucidError,
)
from pellucid.handlers.context import Handler, Loaded
from pellucid.handlers.vision_evaluation import check_evaluation, run_evaluation
from pellucid.progress import Progress
from pellucid.status import to_item_error
from pellucid.threads import budget
from pellucid.v1 import vision_pb2 as pb
from pellucid.v1.common_pb2 import File
from pellucid.vision.card import Task
from pellucid.vision.classification import DEFAULT_TOP
from pellucid.vision.detection import DEFAULT_LIMIT, check_selection
from pellucid.vision.drawing import draw_boxes
from pellucid.vision.images import encode_image
from pellucid.vision.model import Model
from pellucid.vision.paths import format_for
from pellucid.vision.resampling import load_kernels
from pellucid.vision.segmentation import DEFAULT_OVERLAP, check_tiling

MAX_BATCH_IMAGES = 1024


def _classify(model: Model, image: bytes, request: Any, progress: Progress) -> dict[str, Any]:
    predictions = [
        pb.Prediction(index=found.index, label=found.label, probability=found.probability)
        for found in model.classify(image, request.top or DEFAULT_TOP)
    ]
    return {"predictions": predictions}


def _detect(model: Model, image: bytes, request: Any, progress: Progress) -> dict[str, Any]:
    options: pb.DetectOptions = request.options
    tensor, placement = model.prepare(image)
    found = model.detections(
        model.run(tensor),
        placement,
        options.threshold if options.HasField("threshold") else None,
        options.iou if options.HasField("iou") else None,
        options.limit or DEFAULT_LIMIT,
    )
    size = placement.photo_size
    detections = []
    for each in found:
        detection = pb.Detection(index=each.index, label=each.label, score=each.score)
        box, center = detection.box, detection.normalized
        box.x1, box.y1, box.x2, box.y2 = each.box
        if options.normalized:
            fractions = each.box.normalized(size)
            center.center_x, center.center_y, center.width, center.height = fractions
        detections.append(detection)
    fields = {"detections": detections, "height": size[0], "width": size[1]}
    if options.overlay_suffix:
        fields["overlay"] = encode_image(draw_boxes(image, found), options.overlay_suffix)
    return fields


def _segment(model: Model, image: bytes, request: Any, progress: Progress) -> dict[str, Any]:
    options: pb.SegmentOptions = request.options
    overlap = options.overlap if options.HasField("overlap") else DEFAULT_OVERLAP
    result = model.segment(image, options.tile or None, overlap, progress)
    with budget():
        areas = [
            pb.ClassArea(index=a.index, label=a.label, pixels=a.pixels, fraction=a.fraction)
            for a in result.areas
        ]
        height, width = result.mask.shape
        fields = {"areas": areas, "height": height, "width": width, "mask": result.png()}
        if options.overlay_suffix:
            fields["overlay"] = encode_image(result.overlay(image), options.overlay_suffix)
    return fields


def _check_options(request: Any) -> None:
    options = getattr(request, "options", None)
    if isinstance(options, pb.DetectOptions):
        check_selection(options.threshold, options.iou, options.limit or DEFAULT_LIMIT)
    if isinstance(options, pb.SegmentOptions):
        if options.tile:
            check_tiling(options.tile, options.overlap)
        elif options.HasField("overlap"):
            raise InvalidInputError("The overlap is between tiles. Give --tile too.")
    if options is not None and options.overlay_suffix:
        format_for(options.overlay_suffix)


@dataclass(frozen=True)
class _Call:
    task: Task
    answer: Callable[[Model, bytes, Any, Progress], dict[str, Any]]
    response: Callable[..., Any]


_CLASSIFY = _Call("classify", _classify, pb.ClassifyResponse)
_DETECT = _Call("detect", _detect, pb.DetectResponse)
_SEGMENT = _Call("segment", _segment, pb.SegmentResponse)


class VisionHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["VisionService"]

    def warm_up(self) -> None:
        load_kernels()

    def classify(self, request: pb.ClassifyRequest, progress: Progress) -> pb.ClassifyResponse:
        return self._single(_CLASSIFY, request, progress)

    def classify_batch(
        self, request: pb.ClassifyBatchRequest, progress: Progress
    ) -> pb.ClassifyBatchResponse:
        return pb.ClassifyBatchResponse(results=self._batch(_CLASSIFY, request, progress))

    def classify_stream(
        self, requests: Iterator[pb.ClassifyRequest], progress: Progress
    ) -> Iterator[pb.ClassifyResponse]:
        return self._stream(_CLASSIFY, requests, progress)

    def detect(self, request: pb.DetectRequest, progress: Progress) -> pb.DetectResponse:
        return self._single(_DETECT, request, progress)

    def detect_batch(
        self, request: pb.DetectBatchRequest, progress: Progress
    ) -> pb.DetectBatchResponse:
        return pb.DetectBatchResponse(results=self._batch(_DETECT, request, progress))

    def detect_stream(
        self, requests: Iterator[pb.DetectRequest], progress: Progress
    ) -> Iterator[pb.DetectResponse]:
        return self._stream(_DETECT, requests, progress)

    def segment(self, request: pb.SegmentRequest, progress: Progress) -> pb.SegmentResponse:
        return self._single(_SEGMENT, request, progress)

    def segment_batch(
        self, request: pb.SegmentBatchRequest, progress: Progress
    ) -> pb.SegmentBatchResponse:
        return pb.SegmentBatchResponse(results=self._batch(_SEGMENT, request, progress))

    def segment_stream(
        self, requests: Iterator[pb.SegmentRequest], progress: Progress
    ) -> Iterator[pb.SegmentResponse]:
        return self._stream(_SEGMENT, requests, progress)

    def admit_evaluate(self, request: pb.EvaluateRequest) -> Queue:
        check_evaluation(request)
        return "long"

    def evaluate(self, request: pb.EvaluateRequest, progress: Progress) -> pb.EvaluateResponse:
        return run_evaluation(self.context, request, progress)

    def _single(self, call: _Call, request: Any, progress: Progress) -> Any:
        return self._answer(call, self._load(call, request), request.image, request, progress)

    def _batch(self, call: _Call, request: Any, progress: Progress) -> list[Any]:
        if len(request.images) > MAX_BATCH_IMAGES:
            raise LimitExceededError(
                f"A batch holds at most {MAX_BATCH_IMAGES} images. Send them as a stream."
            )
        loaded = self._load(call, request)
        return list(
            budget().map(
                lambda image: self._item(call, loaded, image, request, progress), request.images
            )
        )

    def _stream(self, call: _Call, requests: Iterator[Any], progress: Progress) -> Iterator[Any]:
        def with_models() -> Iterator[tuple[Any, Any]]:
            # One version answers for as long as the requests name the same model.
            wanted = loaded = None
            for request in requests:
                if wanted != (request.model, request.card):
                    wanted, loaded = (request.model, request.card), self._load(call, request)
                yield loaded, request

        return budget().stream(
            lambda pair: self._item(call, pair[0], pair[1].image, pair[1], progress), with_models()
        )

    def _load(self, call: _Call, request: Any) -> Loaded[Model]:
        """The model. What would fail every image is refused here, so that it is said once."""
        _check_options(request)
        loaded = self.context.vision_model(request.model, request.card)
        loaded.model.require_task(call.task)
        return loaded

    def _item(
        self, call: _Call, loaded: Loaded[Model], image: File, request: Any, progress: Progress
    ) -> Any:
        try:
            return self._answer(call, loaded, image, request, progress)
        except (CancelledError, DeadlineExceededError):
            raise
        except PellucidError as error:
            return call.response(model=loaded.name, image=image.name, error=to_item_error(error))

    def _answer(
        self, call: _Call, loaded: Loaded[Model], image: File, request: Any, progress: Progress
    ) -> Any:
        data = self.context.read(image)
        is_tiled = call is _SEGMENT and request.options.tile  # Tiles take a core each.
        with nullcontext() if is_tiled else budget():
            progress(0)  # After the wait for a core, in which the deadline may have passed.
            fields = call.answer(loaded.model, data, request, progress)
        return call.response(model=loaded.name, image=image.name, **fields)
