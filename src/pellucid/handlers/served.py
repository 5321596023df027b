"""The context of handlers that run in a service or a worker, on the catalog."""

import copy
import hashlib
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import msgspec

from pellucid.api import CHUNK_BYTES, Family, is_catalog_name
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.handlers import families
from pellucid.handlers.checking import Checker
from pellucid.handlers.context import Context, Loaded
from pellucid.handlers.families import model_message
from pellucid.handlers.shelf import Shelf
from pellucid.logs import log
from pellucid.settings import Settings
from pellucid.store import Store
from pellucid.store.catalog import Manifest
from pellucid.v1 import catalog_pb2
from pellucid.v1.common_pb2 import File

if TYPE_CHECKING:
    from pellucid.client import Client

MAX_MODEL_FILES = 5000
MAX_READ_BYTES = 2**30  # Of a file that is held in memory whole, such as a photo.


class ServedContext(Context):
    """`family` is that of the models which this process answers calls on, if any."""

    def __init__(
        self,
        settings: Settings,
        client_for: Callable[[str], "Client"],
        family: Family | None = None,
    ) -> None:
        super().__init__(settings, client_for)
        self.family = family
        self.draining = threading.Event()
        self.store = Store(settings)
        self.shelf = Shelf(self.store, settings)
        self.checker = Checker(settings)
        self._pinned: Mapping[str, Manifest] = {}

    def pinned_to(self, models: Mapping[str, Manifest]) -> "ServedContext":
        """This context, with names standing for what they did when a job was accepted."""
        context = copy.copy(self)
        context._pinned = models
        return context

    def load(self, reference: str, family: Family) -> Loaded[Any]:
        if reference in self._pinned:
            return self.shelf.load(self._pinned[reference], family)
        return self.shelf.by_name(reference, family)

    def describe_model(self, reference: str) -> catalog_pb2.Model:
        return model_message(self._pinned.get(reference) or self.store.catalog.find(reference))

    def list_models(self) -> list[catalog_pb2.Model]:
        return [model_message(manifest) for manifest in self.store.catalog.page(-1)]

    def add_model(
        self, name: str, family: "catalog_pb2.Family.ValueType", files: Mapping[str, Path | bytes]
    ) -> catalog_pb2.Model:
        self.check_may_change_models()
        stored = [File(name=name, digest=self._put(content)) for name, content in files.items()]
        return model_message(self.add_stored(name, family, stored, {}, made_here=True))

    def add_stored(
        self,
        name: str,
        family_code: "catalog_pb2.Family.ValueType",
        files: list[File],
        card: dict[str, Any],
        made_here: bool = False,
    ) -> Manifest:
        check_name(name)
        _check_file_names([file.name for file in files])
        named = {code: family for family, code in families.FAMILY_CODES.items()}
        family = named.get(family_code) or families.family_of(f"/upload/{files[0].name}")
        if card and family != "vision":
            raise InvalidInputError(
                f"{files[0].name} is not an ONNX model, so it takes no preset, card or labels. "
                "Leave them out."
            )
        digests = {file.name: file.digest or self._put(file.data) for file in files}
        size = sum(map(self.store.blobs.require, digests.values()))
        content = hashlib.sha256(msgspec.json.encode([family, digests, card])).hexdigest()
        manifest = Manifest(name, family, digests, card, content, size, time.time())
        with self.shelf.staged(manifest) as path:
            if made_here:  # A job has just held it in memory, so loading it needs no guard.
                kind, fields = families.describe(families.load(family, path, "", card))
            else:
                kind, fields = self.checker.check(family, path, card)
        for digest in digests.values():  # The check may have outlasted their hold.
            self.store.blobs.require(digest)
        added = self.store.catalog.add(msgspec.structs.replace(manifest, kind=kind, fields=fields))
        log.info("model added", extra={"model": added.reference})
        return added

    def _put(self, content: Path | bytes) -> str:
        if isinstance(content, bytes):
            return self.store.blobs.put(content)
        with content.open("rb") as file:
            return self.store.blobs.put_chunks(iter(lambda: file.read(CHUNK_BYTES), b""))

    def _read_stored(self, digest: str) -> bytes:
        return self.store.blobs.read(digest, MAX_READ_BYTES)

    def _place_stored(self, digest: str, path: Path) -> None:
        self.store.blobs.download(digest, path)

    def _scratch(self) -> Path:
        return self.store.blobs.scratch


def check_name(name: str) -> None:
    if not is_catalog_name(name) or "@" in name:
        raise InvalidInputError(
            f"{name[:120]!r} cannot name a model. Give --name up to 100 letters, digits, dots, "
            "dashes and underscores, starting with a letter or digit and not ending like a "
            "model's file."
        )


def _check_file_names(names: list[str]) -> None:
    if not names:
        raise InvalidInputError("The model has no files. Send its own file, then any it needs.")
    if len(names) > MAX_MODEL_FILES:
        raise LimitExceededError(
            f"A model may have {MAX_MODEL_FILES:,} files. Save its external data as one file."
        )
    seen: set[str] = set()
    for name in names:
        path = PurePosixPath(name)
        plain = str(path) == name and path.parts and not {"..", "/"} & {*path.parts}
        if not plain or len(name.encode()) > 240 or not name.isprintable() or "\\" in name:
            raise InvalidInputError(
                f"{name[:120]!r} cannot name a model's file. Use a relative path of up to 240 "
                "bytes that stays inside the model's folder."
            )
        seen.update(map(str, path.parents))
    if len({*names}) < len(names) or seen & {*names}:
        raise InvalidInputError("Two of the model's files have one name. Send each once.")
