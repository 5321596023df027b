"""The catalog's models as this process holds them: on its disk, and in its memory."""

import contextlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pellucid.api import Family
from pellucid.errors import NotFoundError, UnavailableError
from pellucid.handlers import families
from pellucid.handlers.context import Loaded
from pellucid.settings import Settings
from pellucid.store import Store
from pellucid.store.catalog import FRESH_SECONDS, Catalog, Manifest

PRUNE_SECONDS = 600
_PATIENCE_SECONDS = 0.5  # A lookup that takes longer is taken for an outage of Redis.


class _Name:
    """What a name stands for, or last stood for if Redis is down."""

    def __init__(self, catalog: Catalog, reference: str) -> None:
        self._catalog = catalog
        self._reference = reference
        self._looking = threading.Lock()
        self._stale_at = self._patience = 0.0
        self._look()
        self.answering = self._manifest  # The version that calls last got.

    def manifest(self) -> Manifest:
        """One call looks again, and the others wait for what it finds."""
        called = time.monotonic()
        if called < self._stale_at:
            return self._manifest
        if not self._looking.acquire(timeout=self._patience):
            self._patience = 0.0
            return self._manifest
        try:
            if called >= self._stale_at:
                self._look()
        except UnavailableError:
            self._stale_at, self._patience = time.monotonic() + FRESH_SECONDS, 0.0
        finally:
            self._looking.release()
        return self._manifest

    def _look(self) -> None:
        asked = time.monotonic()
        self._manifest = self._catalog.find(self._reference)
        self._stale_at, self._patience = asked + FRESH_SECONDS, _PATIENCE_SECONDS


class Shelf:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.cache = families.model_cache(settings)
        self._store = store
        self._settings = settings
        self._folder = settings.home_path / "cache" / "catalog"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._names: dict[str, _Name] = {}

    def by_name(self, reference: str, family: Family) -> Loaded[Any]:
        """While one call loads a name's new version, the others go on with the old one."""
        name = self._names.get(reference)
        if name is None:
            name = self._names[reference] = _Name(self._store.catalog, reference)
        old = name.answering
        try:
            new = name.manifest()
        except NotFoundError:
            self._names.pop(reference, None)
            self.cache.discard(_key(old))
            raise
        old_will_do = old.version < new.version and old.family == family and _key(old) in self.cache
        if old_will_do and self.cache.is_loading(_key(new)):
            return self.load(old, family)
        try:
            loaded = self.load(new, family)
        except UnavailableError:  # The blob store is down.
            if not old_will_do:
                raise
            return self.load(old, family)
        name.answering = new
        return loaded

    def load(self, manifest: Manifest, family: Family) -> Loaded[Any]:
        if manifest.family != family:
            raise families.wrong_family(manifest.name, manifest.family)
        return self.cache.get(_key(manifest), lambda: self._read(manifest))

    @contextlib.contextmanager
    def staged(self, manifest: Manifest) -> Iterator[Path]:
        """The model's own file, beside the others. They are kept if the block succeeds."""
        with tempfile.TemporaryDirectory(dir=self._folder, prefix="new-") as folder:
            for name, digest in manifest.files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                self._store.blobs.download(digest, Path(folder, name))
            yield Path(folder, next(iter(manifest.files)))
            for name, kept in zip(manifest.files, self._paths(manifest), strict=True):
                kept.parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).replace(kept)

    def prune(self) -> None:
        """Delete copies of removed models, and what killed jobs left, once no job can use them."""
        kept = {manifest.content for manifest in self._store.catalog.page(-1)}
        oldest = time.time() - self._settings.job_seconds
        for folder in (*self._folder.iterdir(), *self._store.blobs.scratch.glob("*/")):
            with contextlib.suppress(FileNotFoundError):
                if folder.name in kept:
                    os.utime(folder)
                elif folder.stat().st_mtime < oldest:
                    shutil.rmtree(folder)

    def _paths(self, manifest: Manifest) -> list[Path]:
        return [self._folder / manifest.content / name for name in manifest.files]

    def _read(self, manifest: Manifest) -> Loaded[Any]:
        paths = self._paths(manifest)
        if not _is_whole(paths, manifest.size):
            with self.staged(manifest):
                pass
        os.utime(self._folder / manifest.content)
        loaded = families.load(manifest.family, paths[0], manifest.reference, manifest.card)
        if manifest.family == "vision":
            loaded.model.session  # noqa: B018  Ready before it replaces an older version.
        return loaded


def _key(manifest: Manifest) -> tuple[str, str]:
    return manifest.reference, manifest.content


def _is_whole(paths: list[Path], size: int) -> bool:
    """A power cut can leave a copy's files missing or cut short."""
    return all(map(Path.exists, paths)) and sum(path.stat().st_size for path in paths) == size
