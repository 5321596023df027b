"""Explanations as jobs, and their drawing."""

from contextlib import suppress

from pellucid.api import Queue
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.explain import faithfulness
from pellucid.explain.choice import LayerGradients, list_layers
from pellucid.explain.explanation import check_target_count, explain_targets
from pellucid.explain.methods import METHODS, method_name
from pellucid.explain.options import check_options
from pellucid.explain.subject import Subject
from pellucid.explain.targets import resolve
from pellucid.handlers.context import Handler
from pellucid.handlers.explain_drawing import draw
from pellucid.handlers.explain_messages import explained_image, read_options, read_target
from pellucid.progress import Progress, part_of
from pellucid.status import to_item_error
from pellucid.threads import budget
from pellucid.v1 import explain_pb2 as pb
from pellucid.v1.common_pb2 import File

MAX_IMAGES = 20_000
MAX_RESULT_BYTES = 60 << 20
QUICK_PASSES = 300
_QUICK_IMAGES = 16


class ExplainHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["ExplainService"]

    def admit_explain(self, request: pb.ExplainRequest) -> Queue:
        if not request.images:
            raise InvalidInputError("There is no photo to explain. Give at least one.")
        if len(request.images) > MAX_IMAGES:
            raise LimitExceededError(f"A job explains at most {MAX_IMAGES:,} photos. Send fewer.")
        check_target_count(len(request.targets))
        # Every task's default method has the same options.
        kind = METHODS[method_name(request.method, "classify")]
        each = check_options(kind, read_options(request.options)).passes
        each += faithfulness.PASSES * request.faithfulness
        maps = len(request.images) * max(len(request.targets), 1)
        is_long = maps * each > QUICK_PASSES or len(request.images) > _QUICK_IMAGES
        return "long" if is_long else "quick"

    def explain(self, request: pb.ExplainRequest, progress: Progress) -> pb.ExplainResponse:
        loaded = self.context.vision_model(request.model, request.card)
        loaded.model.require_task(loaded.model.card.task)  # One error, and not one for each photo.
        for label in filter(None, (target.label for target in request.targets)):
            loaded.model.card.class_index(label)
        targets = [read_target(target) for target in request.targets]
        options = read_options(request.options)
        response = pb.ExplainResponse(model=loaded.name)

        def explain_one(image: File, progress: Progress) -> pb.ExplainedImage:
            found = explain_targets(
                loaded.model,
                self.context.read(image),
                request.method,
                targets,
                faithfulness=request.faithfulness,
                progress=progress,
                **options,
            )
            return explained_image(image, found)

        def explain_among_many(image: File) -> pb.ExplainedImage:
            done = len(response.images) / len(request.images)
            try:
                return explain_one(image, part_of(progress, done, done))
            except (InvalidInputError, LimitExceededError) as error:
                return pb.ExplainedImage(image=image, error=to_item_error(error))

        if len(request.images) == 1:
            items = iter([explain_one(request.images[0], progress)])
        else:
            items = budget().map(explain_among_many, request.images)
        size = 0
        for done, item in enumerate(items, 1):
            response.images.append(item)
            size += sum(len(explanation.values) for explanation in item.explanations)
            _check_size(size / done, len(request.images))
            progress(done / len(request.images), f"photo {done} of {len(request.images)}")
        return response

    def draw_explanations(
        self, request: pb.DrawExplanationsRequest, progress: Progress
    ) -> pb.DrawExplanationsResponse:
        return pb.DrawExplanationsResponse(picture=draw(request, self.context.read, progress))

    def list_explanation_methods(
        self, request: pb.ListExplanationMethodsRequest, progress: Progress
    ) -> pb.ListExplanationMethodsResponse:
        return pb.ListExplanationMethodsResponse(methods=list(METHODS))

    def list_explainable_layers(
        self, request: pb.ListExplainableLayersRequest, progress: Progress
    ) -> pb.ListExplainableLayersResponse:
        loaded = self.context.vision_model(request.model, request.card)
        image = chosen = None
        if request.HasField("image"):
            image = self.context.read(request.image)
            subject = Subject(loaded.model, image)
            with suppress(InvalidInputError):  # With no answer to explain, none is the default.
                chosen = LayerGradients(subject, None).of(resolve(subject, None)).layer
        layers = [
            pb.ExplainableLayer(
                name=layer.name,
                operator=layer.operator,
                channels=layer.channels,
                height=layer.height,
                width=layer.width,
                prefix_tokens=layer.prefix_tokens,
                chosen=layer == chosen,
            )
            for layer in list_layers(loaded.model, image)
        ]
        return pb.ListExplainableLayersResponse(model=loaded.name, layers=layers)


def _check_size(each: float, photos: int) -> None:
    """Refuse from the first photos' maps, and not after all the work."""
    if each * photos > MAX_RESULT_BYTES:
        raise LimitExceededError(
            f"These maps would take {each * photos / 2**20:,.0f} MiB, and a job returns at most "
            f"{MAX_RESULT_BYTES >> 20}. Ask for fewer targets, or for at most "
            f"{max(int(MAX_RESULT_BYTES / each), 1):,} photos a job."
        )
