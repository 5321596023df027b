"""Explain, attack, and measure robustness."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pellucid.client.calls import Calls, CardSource, LabelsSource
from pellucid.client.explain_results import Explained, ExplainedPhotos
from pellucid.client.job import Job
from pellucid.client.sources import Source, display_name, existing_file
from pellucid.client.vision import attach_examples
from pellucid.errors import InvalidInputError, PellucidError, suggest
from pellucid.explain.requests import DetectedBox, Region, Request, Weighted, check_requests
from pellucid.status import to_item_error
from pellucid.v1 import attack_pb2
from pellucid.v1 import explain_pb2 as pb
from pellucid.v1.attack_pb2_grpc import AttackServiceStub
from pellucid.v1.common_pb2 import File
from pellucid.v1.explain_pb2_grpc import ExplainServiceStub


class ExplainCalls(Calls):
    """Every call takes `preset`, `card` and `labels`, which change the card for that call."""

    def explain(
        self,
        /,
        model: str,
        image: Source,
        method: str | None = None,
        target: Request = None,
        **options: Any,
    ) -> Job[Explained]:
        """Start mapping which parts of a photo led to an answer: by default, the best one.

        `options` are the method's own (see `ExplainOptions`), `faithfulness` and `request_id`.
        """
        request = self._explain_request(model, method, [target], **options)
        request.images.append(self.attach(image))
        return self._submit(
            self._stub(ExplainServiceStub).Explain,
            request,
            pb.ExplainResponse,
            lambda response: self.explained(response).maps[0],
        )

    def explain_all(
        self,
        /,
        model: str,
        images: Iterable[Source],
        method: str | None = None,
        targets: Sequence[Request] = (),
        **options: Any,
    ) -> Job[ExplainedPhotos]:
        """`explain` for several photos and targets, as one job. A bad photo does not stop it."""
        request = self._explain_request(model, method, targets, **options)
        sources = list(images)
        unread = {at: item for at, item in enumerate(map(_unread, sources)) if item}
        if len(unread) == len(sources):  # There is no job to run, so the first error is raised.
            unread = {}
        request.images.extend(
            self.attach_all(s for at, s in enumerate(sources) if at not in unread)
        )

        def with_unread(response: pb.ExplainResponse) -> ExplainedPhotos:
            for at, item in unread.items():
                response.images.insert(at, item)
            return self.explained(response)

        stub = self._stub(ExplainServiceStub)
        return self._submit(stub.Explain, request, pb.ExplainResponse, with_unread)

    def explained(self, response: pb.ExplainResponse) -> ExplainedPhotos:
        """The result of an `Explain` job, as arrays and pictures."""
        return ExplainedPhotos(response, self.draw_explanations)

    def draw_explanations(
        self, images: Sequence[pb.ExplainedImage], max_side: int = 0, image_format: str = "png"
    ) -> bytes:
        """An overlay of one map, or a contact sheet of several."""
        request = pb.DrawExplanationsRequest(images=images, max_side=max_side, format=image_format)
        return self._stub(ExplainServiceStub).DrawExplanations(request).picture

    def explanation_methods(self) -> list[str]:
        """The names that `method` takes."""
        request = pb.ListExplanationMethodsRequest()
        return list(self._stub(ExplainServiceStub).ListExplanationMethods(request).methods)

    def explainable_layers(
        self, /, model: str, image: Source | None = None, **card: Any
    ) -> pb.ListExplainableLayersResponse:
        """The layers that suit the Grad-CAM family. With a photo, the default is marked."""
        request = pb.ListExplainableLayersRequest(
            model=model, card=self.card(**card), image=None if image is None else self.attach(image)
        )
        return self._stub(ExplainServiceStub).ListExplainableLayers(request)

    def attack(
        self,
        /,
        model: str,
        image: Source,
        method: str | None = None,
        epsilon: float | None = None,
        target: int | str | None = None,
        *,
        steps: int | None = None,
        step_size: float | None = None,
        request_id: str = "",
        **card: Any,
    ) -> Job[attack_pb2.AttackResponse]:
        """Start changing a classifier's answer, moving no level by more than `epsilon` of 255."""
        request = attack_pb2.AttackRequest(
            model=model,
            card=self.card(**card),
            image=self.attach(image),
            method=method or "",
            epsilon=epsilon,
            target=_label(target),
            steps=steps,
            step_size=step_size,
            request_id=request_id,
        )
        stub = self._stub(AttackServiceStub)
        return self._submit(stub.Attack, request, attack_pb2.AttackResponse)

    def measure_robustness(
        self,
        /,
        model: str,
        folder: str | os.PathLike[str],
        method: str | None = None,
        epsilons: Sequence[float] = (),
        *,
        steps: int | None = None,
        other_model: str | None = None,
        other_preset: str | None = None,
        other_card: CardSource | None = None,
        other_labels: LabelsSource | None = None,
        request_id: str = "",
        **card: Any,
    ) -> Job[attack_pb2.MeasureRobustnessResponse]:
        """Start measuring accuracy against epsilon on a labelled folder.

        `other_model` is shown the same examples, to see how often they fool it too.
        """
        from pellucid.vision.datasets import read_dataset

        if not other_model and (other_preset or other_card or other_labels):
            raise InvalidInputError("A second model's card is given. Name that model too.")
        request = attack_pb2.MeasureRobustnessRequest(
            model=model,
            card=self.card(**card),
            method=method or "",
            examples=attach_examples(self, read_dataset(Path(folder)).examples),
            epsilons=epsilons,
            steps=steps,
            other_model=other_model or "",
            other_card=self.card(other_preset, other_card, other_labels),
            request_id=request_id,
        )
        stub = self._stub(AttackServiceStub)
        return self._submit(stub.MeasureRobustness, request, attack_pb2.MeasureRobustnessResponse)

    def _explain_request(
        self,
        model: str,
        method: str | None,
        targets: Sequence[Request],
        faithfulness: bool = False,
        request_id: str = "",
        preset: str | None = None,
        card: CardSource | None = None,
        labels: LabelsSource | None = None,
        **options: Any,
    ) -> pb.ExplainRequest:
        known = pb.ExplainOptions.DESCRIPTOR.fields_by_name
        if name := min(options.keys() - known.keys(), default=None):
            raise InvalidInputError(f"No method has an option {name!r}. {suggest(name, known)}")
        try:
            return pb.ExplainRequest(
                model=model,
                card=self.card(preset, card, labels),
                method=method or "",
                options=pb.ExplainOptions(**options),
                targets=[_target(target) for target in check_requests(targets)],
                faithfulness=faithfulness,
                request_id=request_id,
            )
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"An option or a target does not fit: {error}.") from None


def _unread(image: Source) -> pb.ExplainedImage | None:
    """The answer for a file that cannot be sent."""
    if isinstance(image, str | os.PathLike):
        try:
            existing_file(image)
        except PellucidError as error:
            file = File(name=display_name(image))
            return pb.ExplainedImage(image=file, error=to_item_error(error))
    return None


def _target(target: Request) -> pb.ExplainTarget:
    if isinstance(target, Weighted):
        weighted = pb.WeightedSum(weights=target.flat(), output=target.output or "")
        return pb.ExplainTarget(weighted=weighted)
    if isinstance(target, DetectedBox):
        return pb.ExplainTarget(label=_label(target.label), box=target.rank)
    if not isinstance(target, Region):
        return pb.ExplainTarget(label=_label(target))
    box = target.box
    region = None if box is None else pb.PhotoRectangle(x1=box[0], y1=box[1], x2=box[2], y2=box[3])
    return pb.ExplainTarget(label=_label(target.label), region=region)


def _label(label: int | str | None) -> str:
    return "" if label is None else str(label)
