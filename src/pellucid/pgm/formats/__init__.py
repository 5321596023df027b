"""Model files in and out. A file's suffix says its format, and gzip is unpacked."""

import contextlib
import gzip
import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pellucid.errors import InvalidInputError, PellucidError, UnsupportedError, writing
from pellucid.pgm.formats import export, plain, uai
from pellucid.pgm.formats.draft import LineError
from pellucid.pgm.formats.kinds import KINDS, facts_of, kind_of, model_from_data, model_to_data
from pellucid.pgm.formats.source import Source, read_bytes, source_name, suffix_of
from pellucid.pgm.network import Network, NodeError
from pellucid.text import decode_text

__all__ = [
    "KINDS",
    "export_model",
    "facts_of",
    "is_model_file",
    "kind_of",
    "read_evidence",
    "read_model",
    "read_network",
    "write_model",
]

# The module whose `read(text)` reads each of other tools' formats.
_READERS = {
    ".bif": "bif",
    ".net": "hugin",
    ".uai": "uai",
    **dict.fromkeys([".xml", ".xmlbif", ".bifxml", ".xbif", ".xdsl"], "markup"),
}
_LOADERS = {".yaml": plain.load_yaml, ".yml": plain.load_yaml, ".json": plain.load_json}
_EXPORTERS = {".bif": export.bif_text, ".net": export.hugin_text}


def is_model_file(name: str) -> bool:
    """Whether the name's suffix is that of a probabilistic model."""
    return suffix_of(name) in _READERS | _LOADERS


def read_model(source: Source, name: str | None = None) -> Any:
    """A model of any kind, from a path, or from bytes and the `name` of their file."""
    name = source_name(source, name)
    data, suffix = read_bytes(source, name), suffix_of(name)
    if not is_model_file(name):
        raise UnsupportedError(
            f"The suffix of {name} does not say its format. "
            f"End the name in one of: {', '.join(_READERS | _LOADERS)}."
        )
    text = _text(data, name)
    with _blaming(name):
        if suffix in _READERS:
            # Weka and JavaBayes also save XML under the suffix .bif.
            module = "markup" if text.lstrip().startswith("<") else _READERS[suffix]
            return importlib.import_module(f"{__name__}.{module}").read(text)
        try:
            return model_from_data(_LOADERS[suffix](text))
        except NodeError as error:
            line = plain.line_of(text, "cpds", "variables", error.variable)
            raise LineError(line, str(error)) from None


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
    suffix, notes = suffix_of(name), list[str]()
    exporters = _EXPORTERS if isinstance(model, Network) else {}
    if suffix in exporters:
        text, notes = exporters[suffix](model)
    elif suffix == ".json":
        text = json.dumps(model_to_data(model), allow_nan=False) + "\n"
    elif suffix in _LOADERS:
        text = plain.dump_yaml(model_to_data(model))
    else:
        raise UnsupportedError(
            f"A model of the kind {kind_of(model)!r} cannot be saved as {name}. "
            f"End the name in one of: {', '.join([*_LOADERS, *exporters])}."
        )
    data = text.encode()
    return gzip.compress(data, 6, mtime=0) if name.lower().endswith(".gz") else data, notes


def _text(data: bytes, name: str) -> str:
    if not data.strip():
        raise InvalidInputError(f"{name} is empty. Check that it was saved in full.")
    return decode_text(data, name).replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Put the file's name before any error's message."""
    try:
        yield
    except PellucidError as error:
        error.args = (f"{name}{',' if str(error).startswith('line ') else ':'} {error}",)
        raise
