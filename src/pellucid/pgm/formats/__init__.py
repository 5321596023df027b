"""Model files in and out. A file's suffix says its format, and gzip is unpacked."""

import contextlib
import gzip
import os
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pellucid.errors import InvalidInputError, PellucidError, UnsupportedError, writing
from pellucid.pgm.formats import uai
from pellucid.pgm.formats.kinds import facts_of, kind_of
from pellucid.pgm.formats.source import Source, read_bytes, source_name
from pellucid.pgm.network import Network
from pellucid.suffixes import FORMATS, suffix_of, writers
from pellucid.text import decode_text

__all__ = [
    "export_model",
    "facts_of",
    "kind_of",
    "read_evidence",
    "read_model",
    "read_network",
    "write_model",
]


def read_model(source: Source, name: str | None = None) -> Any:
    """A model of any kind, from a path, or from bytes and the `name` of their file."""
    name = source_name(source, name)
    data, suffix = read_bytes(source, name), suffix_of(name)
    if suffix not in FORMATS:
        raise UnsupportedError(
            f"The suffix of {name} does not say its format. "
            f"End the name in one of: {', '.join(FORMATS)}."
        )
    text = _text(data, name)
    # Weka and JavaBayes also save XML under the suffix .bif.
    reader = FORMATS[".xml" if text.lstrip().startswith("<") else suffix].reader
    with _blaming(name):
        return pkgutil.resolve_name(f"{__name__}.{reader}")(text)


def read_network(source: Source, name: str | None = None) -> Network:
    """A discrete Bayesian network. Its `notes` report any rows that were renormalised."""
    model = read_model(source, name)
    if not isinstance(model, Network):
        raise UnsupportedError(
            f"{source_name(source, name)} holds a model of the kind {kind_of(model)!r}, "
            "not a discrete network. Open it with read_model."
        )
    return model


def read_evidence(
    source: Source, network: Network, name: str | None = None
) -> list[dict[str, str]]:
    """The cases of a UAI evidence file, each as a state by variable."""
    name = source_name(source, name)
    text = _text(read_bytes(source, name), name)
    with _blaming(name):
        return uai.read_evidence(text, network)


def write_model(model: Any, path: str | os.PathLike[str]) -> list[str]:
    """Save a model. Returns notes on any names that BIF or Hugin's syntax made us change."""
    data, notes = export_model(model, Path(path).name)
    with writing(path):
        Path(path).write_bytes(data)
    return notes


def export_model(model: Any, name: str) -> tuple[bytes, list[str]]:
    """The bytes of a file of this name, and the notes that `write_model` would return."""
    able = writers(isinstance(model, Network))
    if (writer := able.get(suffix_of(name))) is None:
        raise UnsupportedError(
            f"A model of the kind {kind_of(model)!r} cannot be saved as {name}. "
            f"End the name in one of: {', '.join(able)}."
        )
    text, notes = pkgutil.resolve_name(f"{__name__}.{writer}")(model)
    data = text.encode()
    return gzip.compress(data, 6, mtime=0) if name.lower().endswith(".gz") else data, notes


def _text(data: bytes, name: str) -> str:
    if not data.strip():
        raise InvalidInputError(f"{name} is empty. Check that it was saved in full.")
    text = decode_text(data, name)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Put the file's name before any error's message."""
    try:
        yield
    except PellucidError as error:
        error.args = (f"{name}{',' if str(error).startswith('line ') else ':'} {error}",)
        raise
