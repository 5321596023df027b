"""A model file's bytes, unpacked within limits."""

import gzip
import io
import os
import zlib
from pathlib import Path

from pellucid.errors import InvalidInputError, LimitExceededError, NotFoundError

MAX_MODEL_BYTES = 128 * 2**20
MAX_GZIP_RATIO = 250  # Real files shrink up to about 100-fold, bombs about 1,000-fold.
GZIP_ALLOWANCE = 4 * 2**20  # Unpacked sizes up to this are taken at any ratio.
MAX_NESTING = 64
GZIP_MAGIC = b"\x1f\x8b"

Source = str | os.PathLike[str] | bytes


def source_name(source: Source, name: str | None) -> str:
    """What messages call the file, and whose suffix says its format."""
    return name or ("the upload" if isinstance(source, bytes) else Path(source).name)


def check_unpacking(unpacked: int, packed: int, name: str) -> None:
    """Given how many bytes have come out of gzip so far and gone in, stop a bomb early."""
    if unpacked > max(GZIP_ALLOWANCE, packed * MAX_GZIP_RATIO):
        raise LimitExceededError(
            f"{name} unpacks to over {MAX_GZIP_RATIO} times its size. "
            "Unpack it yourself if you trust it."
        )


def open_file(path: str | os.PathLike[str]) -> io.BufferedReader:
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path}. Check the path.") from None
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None


def read_bytes(source: Source, name: str) -> bytes:
    """The content of a file or upload, unpacked if it is gzip."""
    if not isinstance(source, bytes):
        with open_file(source) as file:
            source = file.read(MAX_MODEL_BYTES + 1)
    if len(source) <= MAX_MODEL_BYTES and source.startswith(GZIP_MAGIC):
        packed, unpacked = io.BytesIO(source), bytearray()
        try:
            stream = gzip.GzipFile(fileobj=packed)
            while len(unpacked) <= MAX_MODEL_BYTES and (block := stream.read(2**20)):
                unpacked += block
                check_unpacking(len(unpacked), packed.tell(), name)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInputError(f"{name} is damaged gzip ({error}). Pack it again.") from None
        source = bytes(unpacked)
    if len(source) > MAX_MODEL_BYTES:
        raise LimitExceededError(
            f"{name} holds more than the limit of {MAX_MODEL_BYTES:,} bytes. Simplify the model."
        )
    return source
