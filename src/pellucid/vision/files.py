"""The files that make up a model: its graph, external data, configs, card and labels."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError, Message

from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.vision.configs import is_model_config
from pellucid.vision.labels import read_document
from pellucid.vision.paths import read_file

if TYPE_CHECKING:
    import onnx

GRAPH_NAME = "model.onnx"
HUB_PREFIX = "hf:"
MAX_GRAPH_BYTES = 2 * 1024**3  # Protocol buffers' own limit. Larger models use external data.
_LOCATION = "location"
_SIDECARS = {"card": (".yaml", ".yml", ".json"), "labels": (".txt", ".json", ".csv", ".tsv")}


def model_files(source: str | os.PathLike[str]) -> dict[str, Path]:
    """Each file of a model, by the name it must have in a folder for `load_model` to read it."""
    path = find_graph(source)
    # Importing onnx is most of a small upload's time, and few graphs name external data.
    may_name_data = _LOCATION.encode() in read_file(path, MAX_GRAPH_BYTES)
    data = external_files(read_graph(path), path.parent) if may_name_data else {}
    if GRAPH_NAME in data:
        raise InvalidInputError(f"The model calls its external data {GRAPH_NAME}. Rename that.")
    return {GRAPH_NAME: path} | sidecar_files(path) | data


def find_graph(source: str | os.PathLike[str]) -> Path:
    """The ONNX file that a path, a folder or a hub id stands for."""
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        from pellucid.vision.hub import fetch_model

        return fetch_model(source.removeprefix(HUB_PREFIX))
    path = Path(source).expanduser()
    if not path.is_dir():
        if not path.exists():
            raise NotFoundError(f"There is no file {path}. Give an ONNX file or hf:owner/repo.")
        return path
    graphs = [*path.glob("*.onnx"), *path.glob("onnx/*.onnx")]
    return path / choose_graph([str(graph.relative_to(path)) for graph in graphs], str(path))


def choose_graph(names: list[str], where: str) -> str:
    """The main one among the ONNX files of a folder or repository."""
    usual = [name for name in (GRAPH_NAME, f"onnx/{GRAPH_NAME}") if name in names]
    if usual or len(names) == 1:
        return (usual or names)[0]
    if not names:
        raise NotFoundError(f"{where} holds no .onnx file. Check the path.")
    raise InvalidInputError(
        f"{where} holds several models ({', '.join(sorted(names)[:12])}). "
        f"Name one, as in {where}/{min(names)}."
    )


def read_graph(path: Path) -> "onnx.ModelProto":
    """The graph, without its external data."""
    import onnx

    try:
        proto = onnx.ModelProto.FromString(read_file(path, MAX_GRAPH_BYTES))
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.output:
        raise InvalidInputError(
            f"{path.name} is not an ONNX model, or is cut short. Export the model to ONNX, or "
            "download it again (with `git lfs pull` if it came from a repository)."
        )
    return proto


def external_locations(proto: "onnx.ModelProto") -> list[str]:
    """Where the graph's external weights lie, relative to its folder and never outside it."""
    locations = {
        entry.value
        for tensor in _tensors(proto)
        for entry in tensor.external_data
        if entry.key == _LOCATION
    }
    for location in locations:
        path = PurePosixPath(location)
        if path.is_absolute() or ".." in path.parts or not path.parts or {*"\\:\0"} & {*location}:
            raise _outside(location)
    return sorted(str(PurePosixPath(location)) for location in locations)


def external_files(proto: "onnx.ModelProto", folder: Path) -> dict[str, Path]:
    files = {location: folder / location for location in external_locations(proto)}
    for location, path in files.items():
        if not path.resolve().is_relative_to(folder.resolve()):
            raise _outside(location)
        if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on overlong names.
            raise NotFoundError(
                f"The model keeps weights in {location!r}, which is not beside it. Copy it there."
            )
    return files


def sidecar_files(graph: Path) -> dict[str, Path]:
    """The configs, card and labels beside a graph. `net.card.yaml` wins over `card.yaml`."""
    # Hub repositories keep graphs in onnx/ and configs above it.
    folders = [graph.parent, graph.parent.parent] if graph.parent.name == "onnx" else [graph.parent]
    wanted = [[name] for name in ("config.json", "preprocessor_config.json")]
    wanted += [[kind + suffix for suffix in suffixes] for kind, suffixes in _SIDECARS.items()]
    files = {}
    for names in wanted:
        candidates = (
            (name, folder / f"{prefix}{name}")
            for prefix in (f"{graph.stem}.", "")
            for folder in folders
            for name in names
        )
        if found := next(((name, path) for name, path in candidates if path.is_file()), None):
            files[found[0]] = found[1]
    if "config.json" in files and not is_model_config(read_document(files["config.json"])):
        del files["config.json"]
    return files


def _tensors(message: Message) -> "Iterator[onnx.TensorProto]":
    """Every tensor, wherever it is: attributes, subgraphs, functions and sparse weights too."""
    import onnx

    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type is not None:
                for child in [value] if isinstance(value, Message) else value:
                    yield from _tensors(child)


def _outside(location: str) -> InvalidInputError:
    return InvalidInputError(
        f"The model's external data {location!r} points outside its folder. Save the model again "
        "with its data beside it."
    )
