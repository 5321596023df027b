"""The context of handlers that run in a user's own process, on files and hub ids."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pellucid.api import Family, is_local
from pellucid.errors import NotFoundError, UnsupportedError
from pellucid.handlers import families
from pellucid.handlers.context import Context, Loaded
from pellucid.settings import Settings
from pellucid.v1 import catalog_pb2

if TYPE_CHECKING:
    from pellucid.client import Client


class LocalContext(Context):
    """A file's "digest" here is its path, so that large ones are read in place."""

    def __init__(self, settings: Settings, client_for: Callable[[str], "Client"]) -> None:
        super().__init__(settings, client_for)
        self._models = families.model_cache(settings)

    def load(self, reference: str, family: Family) -> Loaded[Any]:
        path = Path(reference).expanduser()
        if not is_local(reference) and not path.exists():
            raise NotFoundError(
                f"There is no file {reference!r}. If it is a catalog name, name every model of "
                "this call that way: a call on a file or hub id runs without the services."
            )
        if family == "probabilistic" and families.family_of(reference) == "vision":
            raise families.wrong_family(reference, "vision")
        changed = None
        with contextlib.suppress(OSError):
            changed = path.stat().st_mtime_ns
        key = (reference, family, changed)
        return self._models.get(key, lambda: families.load(family, reference, reference, {}))

    def describe_model(self, reference: str) -> catalog_pb2.Model:
        loaded = self.load(reference, families.family_of(reference))
        kind, fields = families.describe(loaded)
        return catalog_pb2.Model(
            name=reference,
            family=families.FAMILY_CODES[loaded.family],
            kind=kind,
            size_mb=loaded.path.stat().st_size / 1e6,
            fields=families.field_messages(fields),
        )

    def list_models(self) -> list[catalog_pb2.Model]:
        raise needs_stack()

    def add_model(
        self, name: str, family: "catalog_pb2.Family.ValueType", files: Mapping[str, Path | bytes]
    ) -> catalog_pb2.Model:
        raise needs_stack()

    def _read_stored(self, digest: str) -> bytes:
        return Path(digest).read_bytes()

    def _place_stored(self, digest: str, path: Path) -> None:
        path.symlink_to(digest)

    def _scratch(self) -> None:
        return None


def needs_stack() -> UnsupportedError:
    return UnsupportedError(
        "The catalog and job records belong to the services. Start them with `pellucid up`, and "
        "name a model of their catalog."
    )
