"""Loading and describing a model of either family. Each engine is imported when it is needed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pellucid.api import Family
from pellucid.cache import SizedCache
from pellucid.errors import InvalidInputError, PellucidError
from pellucid.handlers.context import Loaded
from pellucid.settings import Settings
from pellucid.v1 import catalog_pb2
from pellucid.v1.common_pb2 import File

if TYPE_CHECKING:
    from pellucid.store.catalog import Manifest

FAMILY_CODES: dict[Family, "catalog_pb2.Family.ValueType"] = {
    "vision": catalog_pb2.FAMILY_VISION,
    "probabilistic": catalog_pb2.FAMILY_PROBABILISTIC,
}
Fields = list[tuple[str, str, str]]
_MEMORY_PER_FILE_BYTE = 8


def family_of(source: str | os.PathLike[str]) -> Family:
    """The family of a file, folder or hub id, going by its name."""
    text = os.fspath(source)
    is_vision = text.startswith("hf:") or text.lower().endswith(".onnx") or Path(text).is_dir()
    return "vision" if is_vision else "probabilistic"


def load(family: Family, source: str | Path, name: str, card: Mapping[str, Any]) -> Loaded[Any]:
    if family == "vision":
        from pellucid.vision import load_model

        model = load_model(source, incomplete_ok=True).with_card(card, "models add")
        return Loaded(model, name, model.path, family)
    from pellucid.pgm.formats import read_model

    return Loaded(read_model(source), name, Path(source).expanduser(), family)


def describe(loaded: Loaded[Any]) -> tuple[str, Fields]:
    """The model's kind, and each fact about it with its source."""
    model = loaded.model
    if loaded.family == "vision":
        fields = model.card.describe(model.sources)
        try:
            model.card.require_scaling()
        except PellucidError as error:  # Raw tensors, inspection and ranking presets need none.
            fields.append(("note", str(error), "card"))
        return model.card.task, fields
    from pellucid.pgm.formats import facts_of, kind_of

    return kind_of(model), [(name, value, "file") for name, value in facts_of(model)]


def field_messages(fields: Fields) -> list[catalog_pb2.ModelField]:
    return [
        catalog_pb2.ModelField(name=name, value=value, source=source)
        for name, value, source in fields
    ]


def model_message(manifest: "Manifest") -> catalog_pb2.Model:
    message = catalog_pb2.Model(
        name=manifest.name,
        version=manifest.version,
        family=FAMILY_CODES[manifest.family],
        kind=manifest.kind,
        size_mb=manifest.size / 1e6,
        files=[File(name=name, digest=digest) for name, digest in manifest.files.items()],
        fields=field_messages(manifest.fields),
    )
    message.create_time.FromMilliseconds(int(manifest.created * 1000))
    return message


def model_cache(settings: Settings) -> SizedCache[Any, Loaded[Any]]:
    def size_of(loaded: Loaded[Any]) -> int:
        if loaded.family == "vision":
            return loaded.model.network.nbytes
        from pellucid.pgm.network import Network

        variables = loaded.model.variables if isinstance(loaded.model, Network) else ()
        tables = sum(variable.table.nbytes for variable in variables)
        return max(3 * tables, loaded.path.stat().st_size * _MEMORY_PER_FILE_BYTE)

    return SizedCache(settings.model_cache_mb * 2**20, size_of)


def wrong_family(reference: str, family: Family) -> InvalidInputError:
    wanted = "probabilistic" if family == "vision" else "vision"
    return InvalidInputError(
        f"{reference} is a {family} model, and this call needs a {wanted} one. Name another."
    )
