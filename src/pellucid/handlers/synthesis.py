"""Feature visualisation, DeepDream and style transfer, as jobs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pellucid.api import Queue
from pellucid.errors import InvalidInputError
from pellucid.explain import synthesis
from pellucid.explain.options import check_options
from pellucid.explain.synthesis import options
from pellucid.explain.synthesis.patches import check_photo_count
from pellucid.handlers.context import Handler
from pellucid.progress import Progress
from pellucid.status import to_item_error
from pellucid.v1 import synthesis_pb2 as pb
from pellucid.v1.common_pb2 import File
from pellucid.v1.vision_pb2 import Box
from pellucid.vision.images import Photo


class SynthesisHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["SynthesisService"]

    def admit_draw_filters(self, request: pb.DrawFiltersRequest) -> Queue:
        check_options(options.Filters, _options(request))
        return "quick"

    def draw_filters(
        self, request: pb.DrawFiltersRequest, progress: Progress
    ) -> pb.SynthesisResponse:
        return self._run(synthesis.draw_filters, request)

    def admit_draw_feature_maps(self, request: pb.DrawFeatureMapsRequest) -> Queue:
        check_options(options.Maps, _options(request))
        self._photo_side(request, "image")
        return "quick"

    def draw_feature_maps(
        self, request: pb.DrawFeatureMapsRequest, progress: Progress
    ) -> pb.SynthesisResponse:
        return self._run(synthesis.draw_feature_maps, request, self.context.read(request.image))

    def admit_find_top_patches(self, request: pb.FindTopPatchesRequest) -> Queue:
        check_options(options.Patches, _options(request))
        check_photo_count(len(request.images))
        return "long"

    def find_top_patches(
        self, request: pb.FindTopPatchesRequest, progress: Progress
    ) -> pb.SynthesisResponse:
        photos = [functools.partial(self.context.read, image) for image in request.images]
        return self._run(synthesis.top_patches, request, photos, progress=progress)

    def admit_maximize(self, request: pb.MaximizeRequest) -> Queue:
        check_options(options.Maximize, _options(request))
        return "long"

    def maximize(self, request: pb.MaximizeRequest, progress: Progress) -> pb.SynthesisResponse:
        return self._run(synthesis.maximize, request, progress=progress)

    def admit_dream(self, request: pb.DreamRequest) -> Queue:
        plan = check_options(options.Dream, _options(request))
        options.check_work(plan.steps, min(plan.size, self._photo_side(request, "image")))
        return "long"

    def dream(self, request: pb.DreamRequest, progress: Progress) -> pb.SynthesisResponse:
        image = self.context.read(request.image)
        return self._run(synthesis.dream, request, image, progress=progress)

    def admit_stylize(self, request: pb.StylizeRequest) -> Queue:
        plan = check_options(options.Stylize, _options(request))
        options.check_work(plan.steps, min(plan.size, self._photo_side(request, "image")))
        self._photo_side(request, "style")
        return "long"

    def stylize(self, request: pb.StylizeRequest, progress: Progress) -> pb.SynthesisResponse:
        pictures = map(self.context.read, (request.image, request.style))
        return self._run(synthesis.stylize, request, *pictures, progress=progress)

    def _photo_side(self, request: Any, field: str) -> int:
        """The longer side of one of a request's pictures. Refuses one that is none."""
        file = getattr(request, field)
        if not (file.digest or file.data):
            raise InvalidInputError(f"The {field} is missing or empty. Give a picture.")
        try:
            return max(Photo(self.context.read(file)).size)  # Decodes the header alone.
        except InvalidInputError as error:
            raise InvalidInputError(f"{file.name or field}: {error}") from None

    def _run(
        self, method: Callable[..., synthesis.Synthesis], request: Any, *given: Any, **named: Any
    ) -> pb.SynthesisResponse:
        loaded = self.context.vision_model(request.model, request.card)
        made = method(loaded.model, *given, **named, **_options(request))
        photos: Sequence[File] = getattr(request, "images", ())

        def name(position: int) -> str:
            return photos[position].name or f"photo {position + 1}"

        panels = [
            pb.SynthesisPanel(
                label=panel.label,
                index=panel.index,
                value=panel.value,
                probability=panel.probability,
                image="" if panel.photo is None else name(panel.photo),
                box=panel.box
                and Box(**dict(zip(("x1", "y1", "x2", "y2"), panel.box, strict=True))),
            )
            for panel in made.panels
        ]
        return pb.SynthesisResponse(
            model=loaded.name,
            png=made.png,
            width=made.pixels.shape[1],
            height=made.pixels.shape[0],
            layers=made.layers,
            panels=panels,
            objective=made.objective,
            skipped={name(at): to_item_error(error) for at, error in made.skipped.items()},
        )


def _options(request: Any) -> dict[str, Any]:
    """The fields that are set, less those that say what to work on."""
    return {
        field.name: list(value) if field.is_repeated else value
        for field, value in request.ListFields()
        if not field.message_type and field.name not in ("model", "request_id")
    }
