"""Write the reference half of docs/api.md from the protos: `python -m scripts.api_docs`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.longrunning.operations_proto_pb2 import operation_info
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from pellucid.api import SERVICES
from scripts.protos import ROOT, protoc

PAGE = ROOT / "docs" / "api.md"
MARK = "<!-- Everything below is generated from protos/ by `make protos`. -->\n"
_PACKAGE = ".pellucid.v1."
# Field numbers in descriptor.proto, by which comments are addressed.
_FILE_MESSAGES, _FILE_ENUMS, _FILE_SERVICES, _MEMBERS, _NESTED, _NESTED_ENUMS = 4, 5, 6, 2, 3, 4
Comments = dict[tuple[int, ...], str]


def render() -> str:
    with tempfile.TemporaryDirectory() as folder:
        protoc(["--include_source_info", f"--descriptor_set_out={folder}/all"])
        files = FileDescriptorSet.FromString(Path(folder, "all").read_bytes()).file
    services, types = [], []
    for file in sorted(files, key=lambda file: file.name):
        if f".{file.package}." != _PACKAGE:
            continue
        comments = {
            tuple(at.path): _prose(at.leading_comments) for at in file.source_code_info.location
        }
        for number, service in enumerate(file.service):
            services += _service(service, (_FILE_SERVICES, number), comments)
        for number, message in enumerate(file.message_type):
            types += _message(message, message.name, (_FILE_MESSAGES, number), comments)
        for number, enum in enumerate(file.enum_type):
            types += _enum(enum, enum.name, (_FILE_ENUMS, number), comments)
    written = PAGE.read_text().partition(MARK)[0]
    return "\n".join([written + MARK, "## Services", *services, "\n## Messages", *types, ""])


def _prose(comment: str) -> str:
    lines = (line.strip() for line in comment.splitlines() if "buf:lint" not in line)
    return " ".join(filter(None, lines)).replace("|", "\\|")


def _link(type_name: str) -> str:
    name = type_name.removeprefix(_PACKAGE)
    return f"`{name[1:]}`" if name[0] == "." else f"[{name}](#{name.lower().replace('.', '')})"


def _section(title: str, about: str, header: str, rows: list[str]) -> Iterator[str]:
    yield f"\n### {title}\n\n{about}"
    if rows:
        yield f"\n| {header} |\n|{' --- |' * (header.count('|') + 1)}"
        yield from (f"| {row} |" for row in rows)


def _service(service: Any, path: tuple[int, ...], comments: Comments) -> Iterator[str]:
    rows = []
    for number, rpc in enumerate(service.method):
        result = rpc.options.Extensions[operation_info].response_type
        response = f"a job, giving {_link(result)}" if result else _link(rpc.output_type)
        request = "a stream of " * rpc.client_streaming + _link(rpc.input_type)
        response = "a stream of " * rpc.server_streaming + response
        rows.append(f"{rpc.name} | {request} | {response} | {comments[*path, _MEMBERS, number]}")
    host = SERVICES[_PACKAGE[1:] + service.name].host
    title = f"{service.name} ({host} port)" if host else service.name
    return _section(title, comments[path], "Call | Takes | Returns | Meaning", rows)


def _message(message: Any, name: str, path: tuple[int, ...], comments: Comments) -> Iterator[str]:
    maps = {entry.name: entry.field for entry in message.nested_type if entry.options.map_entry}

    def kind(field: Any) -> str:
        if entry := maps.get(field.type_name.rpartition(".")[2]):
            return f"map of {kind(entry[0])} to {kind(entry[1])}"
        scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
        single = _link(field.type_name) if field.type_name else scalar
        return "list of " * (field.label == field.LABEL_REPEATED) + single

    rows = [
        f"`{field.name}` | {kind(field)} | {comments[*path, _MEMBERS, number]}"
        for number, field in enumerate(message.field)
    ]
    yield from _section(name, comments[path], "Field | Type | Meaning", rows)
    for number, inner in enumerate(message.nested_type):
        if inner.name not in maps:
            yield from _message(inner, f"{name}.{inner.name}", (*path, _NESTED, number), comments)
    for number, enum in enumerate(message.enum_type):
        yield from _enum(enum, f"{name}.{enum.name}", (*path, _NESTED_ENUMS, number), comments)


def _enum(enum: Any, name: str, path: tuple[int, ...], comments: Comments) -> Iterator[str]:
    rows = [
        f"`{value.name}` | {comments[*path, _MEMBERS, n]}" for n, value in enumerate(enum.value)
    ]
    return _section(name, comments[path], "Value | Meaning", rows)


if __name__ == "__main__":
    PAGE.write_text(render())
