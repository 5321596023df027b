"""CatalogService."""

from pellucid.handlers import families
from pellucid.handlers.families import model_message
from pellucid.handlers.stored import StoreHandler, page_size
from pellucid.logs import log
from pellucid.progress import Progress
from pellucid.v1 import catalog_pb2 as pb
from pellucid.vision.presets import PRESETS


class CatalogHandler(StoreHandler):
    service = pb.DESCRIPTOR.services_by_name["CatalogService"]

    def warm_up(self) -> None:
        if family := self.served.family:
            self.served.checker.keep_ready(family)

    def add_model(self, request: pb.AddModelRequest, progress: Progress) -> pb.Model:
        context = self.served
        context.check_may_change_models()
        card = context.card_fields(request.card) if request.card.ByteSize() else {}
        manifest = context.add_stored(request.name, request.family, list(request.files), card)
        if manifest.family == context.family:
            context.shelf.load(manifest, manifest.family)
        return model_message(manifest)

    def get_model(self, request: pb.GetModelRequest, progress: Progress) -> pb.Model:
        model = self.context.describe_model(request.model)
        if request.card.ByteSize():
            varied = self.context.vision_model(request.model, request.card)
            model.kind, fields = families.describe(varied)
            del model.fields[:]
            model.fields.extend(families.field_messages(fields))
        return model

    def list_models(
        self, request: pb.ListModelsRequest, progress: Progress
    ) -> pb.ListModelsResponse:
        size = page_size(request.page_size)
        page = self.served.store.catalog.page(size + 1, request.page_token)
        return pb.ListModelsResponse(
            models=map(model_message, page[:size]),
            next_page_token=page[size - 1].reference if len(page) > size else "",
        )

    def remove_model(
        self, request: pb.RemoveModelRequest, progress: Progress
    ) -> pb.RemoveModelResponse:
        self.context.check_may_change_models()
        removed = self.served.store.catalog.remove(request.model)
        log.info("model removed", extra={"model": " ".join(removed)})
        return pb.RemoveModelResponse(removed=removed)

    def list_presets(
        self, request: pb.ListPresetsRequest, progress: Progress
    ) -> pb.ListPresetsResponse:
        return pb.ListPresetsResponse(presets=PRESETS)
