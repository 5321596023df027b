"""Calls on the catalog."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pellucid.api import FAMILY_HOSTS
from pellucid.client.calls import Calls, CardSource, LabelsSource
from pellucid.client.sources import display_name, existing_file
from pellucid.errors import PellucidError
from pellucid.progress import Progress, part_of, silent
from pellucid.v1 import catalog_pb2 as pb
from pellucid.v1.catalog_pb2_grpc import CatalogServiceStub


class CatalogCalls(Calls):
    def add_model(
        self,
        source: str | os.PathLike[str],
        name: str | None = None,
        preset: str | None = None,
        card: CardSource | None = None,
        labels: LabelsSource | None = None,
        progress: Progress = silent,
    ) -> pb.Model:
        """Upload a file, with what it needs from beside it, or a hub model, as a new version."""
        from pellucid.handlers.families import FAMILY_CODES, family_of

        family = family_of(source)
        request = pb.AddModelRequest(
            name=name or _default_name(source),
            family=FAMILY_CODES[family],
            card=self.card(preset, card, labels),
        )
        paths = _vision_files(source) if family == "vision" else _one_file(source)
        sizes = [path.stat().st_size + 1 for path in paths.values()]
        done, total = 0, sum(sizes)
        for (relative, path), size in zip(paths.items(), sizes, strict=True):
            file = self.attach(path, 0, part_of(progress, done / total, (done + size) / total))
            file.name = relative
            request.files.append(file)
            done += size
        progress(1, "checking")
        try:
            return self._stub(CatalogServiceStub, FAMILY_HOSTS[family]).AddModel(request)
        except PellucidError as error:  # A graph is stored under one name, whatever its own.
            stored, path = next(iter(paths.items()))
            if str(error).startswith(stored):
                error.args = (display_name(path.name) + str(error).removeprefix(stored),)
            raise

    def get_model(
        self,
        model: str,
        preset: str | None = None,
        card: CardSource | None = None,
        labels: LabelsSource | None = None,
    ) -> pb.Model:
        """A model's kind and fields, each with where it came from."""
        request = pb.GetModelRequest(model=model, card=self.card(preset, card, labels))
        host = FAMILY_HOSTS["vision"] if request.HasField("card") else None
        return self._stub(CatalogServiceStub, host).GetModel(request)

    def list_models(self) -> Iterator[pb.Model]:
        """Every version in the catalog, by name."""
        request = pb.ListModelsRequest()
        while True:
            page = self._stub(CatalogServiceStub).ListModels(request)
            yield from page.models
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def remove_model(self, model: str) -> list[str]:
        """Remove `name@version`, or every version of `name`. Returns what was removed."""
        request = pb.RemoveModelRequest(model=model)
        return list(self._stub(CatalogServiceStub).RemoveModel(request).removed)

    def list_presets(self) -> list[str]:
        """The presets that a vision model's card can take."""
        return list(self._stub(CatalogServiceStub).ListPresets(pb.ListPresetsRequest()).presets)


def _vision_files(source: str | os.PathLike[str]) -> dict[str, Path]:
    from pellucid.vision.files import GRAPH_NAME, model_files

    files = model_files(source)
    return {GRAPH_NAME: files[GRAPH_NAME]} | files


def _one_file(source: str | os.PathLike[str]) -> dict[str, Path]:
    path = existing_file(source)
    return {display_name(path.name): path}


def _default_name(source: str | os.PathLike[str]) -> str:
    text = os.fspath(source)
    if text.startswith("hf:"):
        stem = text.partition("/")[2].partition("/")[0].partition("@")[0]
    else:
        path = Path(text).absolute()
        stem = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"[^A-Za-z0-9._-]+", "-", stem).strip("._-")[:100]
