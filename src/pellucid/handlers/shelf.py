"""The catalog's models as this process holds them: on its disk, and in its memory."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pellucid.errors import NotFoundError, UnavailableError
from pellucid.handlers import families
from pellucid.handlers.context import Family, Loaded
from pellucid.settings import Settings
from pellucid.store import Store
from pellucid.store.catalog import FRESH_SECONDS, Manifest

PRUNE_SECONDS = 600


@dataclasses.dataclass
class _Resolution:
    manifest: Manifest
    stale_at: float
    refreshing: threading.Lock = dataclasses.field(default_factory=threading.Lock)


class Shelf:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.cache = families.model_cache(settings)
        self._store = store
        self._settings = settings
        self._folder = settings.home_path / "cache" / "catalog"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._resolutions: dict[str, _Resolution] = {}

    def by_name(self, reference: str, family: Family) -> Loaded[Any]:
        """The model that a name stands for, or last stood for if Redis is down."""
        known = self._resolutions.get(reference)
        if known is None:
            return self._resolve(reference, family)
        # One call looks again, and loads any new version. The others go on with the old one.
        if time.monotonic() >= known.stale_at and known.refreshing.acquire(blocking=False):
            try:
                return self._resolve(reference, family)
            except UnavailableError:
                known.stale_at = time.monotonic() + FRESH_SECONDS
            except NotFoundError:
                self._resolutions.pop(reference, None)
                self.cache.discard((known.manifest.reference, known.manifest.content))
                raise
            finally:
                known.refreshing.release()
        return self.load(known.manifest, family)

    def load(self, manifest: Manifest, family: Family) -> Loaded[Any]:
        if manifest.family != family:
            raise families.wrong_family(manifest.name, manifest.family)
        return self.cache.get((manifest.reference, manifest.content), lambda: self._read(manifest))

    @contextlib.contextmanager
    def staged(self, manifest: Manifest) -> Iterator[Path]:
        """The model's own file, beside the others. They are kept if the block succeeds."""
        main = next(iter(manifest.files))
        with tempfile.TemporaryDirectory(dir=self._folder, prefix="new-") as temporary:
            folder = Path(temporary, "files")
            for name, digest in manifest.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                self._store.blobs.download(digest, folder / name)
            yield folder / main
            with contextlib.suppress(OSError):  # Another process was quicker.
                folder.rename(self._folder / manifest.content)

    def prune(self) -> None:
        """Delete copies of models that left the catalog, once no job can still be using them."""
        kept = {manifest.content for manifest in self._store.catalog.page(-1)}
        oldest = time.time() - self._settings.job_seconds
        for folder in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if folder.name in kept:
                    os.utime(folder)
                elif folder.stat().st_mtime < oldest:
                    shutil.rmtree(folder)

    def _resolve(self, reference: str, family: Family) -> Loaded[Any]:
        asked = time.monotonic()
        manifest = self._store.catalog.find(reference)
        loaded = self.load(manifest, family)
        self._resolutions[reference] = _Resolution(manifest, asked + FRESH_SECONDS)
        return loaded

    def _read(self, manifest: Manifest) -> Loaded[Any]:
        folder = self._folder / manifest.content
        if not folder.exists():
            with self.staged(manifest):
                pass
        os.utime(folder)
        path = folder / next(iter(manifest.files))
        loaded = families.load(manifest.family, path, manifest.reference, manifest.card)
        if manifest.family == "vision":
            loaded.model.session  # noqa: B018  Ready before it replaces an older version.
        return loaded
