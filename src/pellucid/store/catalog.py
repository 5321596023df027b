"""Models by name, as immutable numbered versions."""

import time
from typing import Any

import msgspec

from pellucid.api import Family, is_catalog_name
from pellucid.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    UnsupportedError,
    suggest,
)
from pellucid.settings import Settings
from pellucid.store.connection import Connection, Scripts

FORMAT_VERSION = 1
# A replica trusts what a name stood for this long. A change waits as long before it returns, so
# that every replica looks the name up again for any call made after it.
FRESH_SECONDS = 0.05
_SUGGESTED_FROM = 1000


class Manifest(msgspec.Struct, frozen=True):
    """One version of a model, as it is stored."""

    name: str
    family: Family
    files: dict[str, str]  # Digests by relative name, the model's own file first.
    card: dict[str, Any]
    content: str  # A digest of the files and the card together.
    size: int
    created: float
    kind: str = ""
    fields: list[tuple[str, str, str]] = []
    version: int = 0
    format: int = FORMAT_VERSION

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Catalog:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._run = Scripts(connection, "catalog", settings)

    def find(self, reference: str) -> Manifest:
        found = self._run("find", *split_reference(reference))
        if found is None:
            raise self._unknown(reference)
        return _decode(*found)

    def add(self, manifest: Manifest) -> Manifest:
        """Store the next version of a name, unless the newest has the same content."""
        added = _decode(*self._run("add", manifest.name, msgspec.json.encode(manifest)))
        if added.family != manifest.family:
            raise ConflictError(
                f"{manifest.name!r} is already a {added.family} model. Choose another name."
            )
        time.sleep(FRESH_SECONDS)
        return added

    def remove(self, reference: str) -> list[str]:
        name, version = split_reference(reference)
        removed = self._run("remove", name, version)
        if not removed:
            raise self._unknown(reference)
        time.sleep(FRESH_SECONDS)
        return [f"{name}@{version}" for version in removed]

    def page(self, size: int, after: str = "") -> list[Manifest]:
        name, version = split_reference(after) if after else ("", "")
        return [_decode(*found) for found in self._run("page", name, version or 0, size)]

    def _unknown(self, reference: str) -> NotFoundError:
        known = self.page(_SUGGESTED_FROM)
        names = [model.reference if "@" in reference else model.name for model in known]
        advice = suggest(reference, names) if names else "Add it with `pellucid models add`."
        return NotFoundError(f"The catalog has no model {reference!r}. {advice}")


def split_reference(reference: str) -> tuple[str, str]:
    """The name, and the version or ''."""
    if not is_catalog_name(reference):
        raise InvalidInputError(
            f"{reference[:200]!r} is not a catalog name. A service opens no path or URL: add the "
            "model with `pellucid models add`, and use the name that it prints."
        )
    name, _, version = reference.partition("@")
    return name, version and str(int(version))


def _decode(version: int, stored: bytes) -> Manifest:
    fields = msgspec.json.decode(stored)
    if fields["format"] > FORMAT_VERSION:
        raise UnsupportedError("The catalog was written by a later release. Upgrade Pellucid.")
    return msgspec.convert(fields | {"version": version}, Manifest)
