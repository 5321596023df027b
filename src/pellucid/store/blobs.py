"""Content-addressed bytes, in a folder or an S3-compatible bucket."""

import contextlib
import errno
import hashlib
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO

import obstore.exceptions
import obstore.store

from pellucid.api import CHUNK_BYTES
from pellucid.errors import (
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from pellucid.logs import log
from pellucid.retries import retrying
from pellucid.settings import Settings
from pellucid.store.connection import Connection, Scripts

IN_REDIS_BYTES = 16 * 1024  # Anything larger stays out of Redis.
_DIGEST = re.compile("[0-9a-f]{64}")
_DISK_FULL = "The server's disk is full, and nothing was stored. Free some space, then try again."


class _BeingDeletedError(UnavailableError):
    pass


class Blobs:
    """A blob is held before it is written or trusted, so that collection cannot race its use."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._run = Scripts(connection, "blobs", settings)
        self._settings = settings
        self.scratch = settings.home_path / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._objects = _open(settings)

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        self._write(digest, data, len(data))
        return digest

    def put_chunks(self, chunks: Iterable[bytes]) -> str:
        checksum, limit = hashlib.sha256(), self._settings.max_upload_mb
        with _failures(), tempfile.TemporaryFile(dir=self.scratch) as spool:
            for chunk in chunks:
                if spool.tell() + len(chunk) > limit * 2**20:
                    raise LimitExceededError(
                        f"The file is over the limit of {limit:,} MB. Send a smaller one, or "
                        "raise PELLUCID_MAX_UPLOAD_MB on the server."
                    )
                self.require_space(len(chunk))
                checksum.update(chunk)
                spool.write(chunk)
            size = spool.tell()
            spool.seek(0)
            self._write(checksum.hexdigest(), spool, size)
        return checksum.hexdigest()

    def hold(self, digest: str) -> int | None:
        """Keep a blob from collection for a while. Returns its size, or None if it is absent."""
        key = _key(digest)
        retrying(2, (_BeingDeletedError,))(self._hold, digest)
        with contextlib.suppress(NotFoundError), _failures():
            return self._objects.head(key)["size"]
        return None

    def require(self, digest: str) -> int:
        """As `hold`, for a blob that must be there."""
        size = self.hold(digest)
        if size is None:
            raise _absent()
        return size

    def chunks(self, digest: str) -> Iterator[bytes]:
        with _failures():
            yield from map(bytes, self._objects.get(_key(digest)).stream(CHUNK_BYTES))

    def read(self, digest: str, max_bytes: float = math.inf) -> bytes:
        with _failures():
            found = self._objects.get(_key(digest))
            if found.meta["size"] > max_bytes:
                raise LimitExceededError(
                    f"The file is larger than {max_bytes / 2**20:,.0f} MB. Send a smaller one."
                )
            return bytes(found.bytes())

    def download(self, digest: str, path: Path) -> None:
        with _failures(), path.open("wb") as file:
            for chunk in self.chunks(digest):
                self.require_space(len(chunk))
                file.write(chunk)

    def pack(self, data: bytes) -> tuple[bytes, list[str]]:
        """A value to keep in Redis for these bytes, and the blobs that it depends on."""
        if len(data) <= IN_REDIS_BYTES:
            return b"=" + data, []
        digest = self.put(data)
        return b"#" + digest.encode(), [digest]

    def unpack(self, value: bytes) -> bytes:
        return self.read(value[1:].decode()) if value.startswith(b"#") else value[1:]

    def collect(self) -> None:
        """Delete the blobs that nothing has used or held for a while."""
        while digest := self._run("condemn"):
            with contextlib.suppress(NotFoundError), _failures():
                self._objects.delete(_key(digest.decode()))
            self._run("deleted", digest)

    def require_space(self, size: int = 0) -> None:
        """Refuse while there is still room for Redis to record the jobs under way."""
        if shutil.disk_usage(self.scratch).free < size + self._settings.reserved_disk_mb * 2**20:
            raise OverloadedError(_DISK_FULL)

    def _hold(self, digest: str) -> None:
        if not self._run("hold", digest):
            raise _BeingDeletedError("An old copy of the file is being deleted. Try again shortly.")

    def _write(self, digest: str, content: bytes | IO[bytes], size: int) -> None:
        if self.hold(digest) == size:
            return
        self.require_space(size)
        with _failures():
            self._objects.put(_key(digest), content)
            if isinstance(self._objects, obstore.store.LocalStore):
                _flush(Path(str(self._objects.prefix), _key(digest)))


def _open(settings: Settings) -> obstore.store.ObjectStore:
    url = settings.blob_url or (settings.home_path / "blobs").as_uri()
    if url.startswith("file://"):
        return obstore.store.LocalStore.from_url(url, mkdir=True)
    if not url.startswith("s3://"):
        raise InvalidInputError("PELLUCID_BLOB_URL must be s3://bucket/prefix or file:///folder.")
    return obstore.store.S3Store.from_url(
        url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)}
    )


def _key(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise InvalidInputError("A digest is a SHA-256, as 64 lowercase hexadecimal digits.")
    return f"{digest[:2]}/{digest}"


def _flush(path: Path) -> None:
    """obstore does not wait for the disk, and Redis is about to record that the file is there."""
    for entry in (path, path.parent):
        descriptor = os.open(entry, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _absent() -> NotFoundError:
    return NotFoundError("No stored file has that digest, or it has expired. Upload it again.")


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise _absent() from None
    except (OSError, obstore.exceptions.BaseError) as error:
        if os.strerror(errno.ENOSPC) in str(error):
            raise OverloadedError(_DISK_FULL) from None
        log.warning("the blob store failed", extra={"cause": str(error).partition("\n")[0]})
        raise UnavailableError(
            "The blob store cannot be reached or refused access. Try again shortly; the server's "
            "log has the cause."
        ) from None
