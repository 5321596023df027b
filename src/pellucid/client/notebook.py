"""How any message of the API draws itself in a notebook: its pictures, fields and lists."""

import base64
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.message import Message

from pellucid.notebook import ROWS_SHOWN, Probability, as_text, html_table

_PICTURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg"}


def draw_in_notebooks(generated: Any) -> None:
    """Give a view to the messages that go with a stub or message class. protoc writes none."""
    if generated.__module__.startswith("pellucid."):
        module = sys.modules[generated.__module__.removesuffix("_grpc")]
        for name in module.DESCRIPTOR.message_types_by_name:
            getattr(module, name)._repr_html_ = message_html
            getattr(module, name)._repr_pretty_ = _print_briefly


def message_html(message: Message) -> str:
    pictures, facts, lists = [], [], []
    for name, value in _fields(message):
        if isinstance(value, bytes) and (picture := _picture(name, value)):
            pictures.append(picture)
        elif _is_list(value) and isinstance(value[0], Message):
            lists.append(_rows(name, value))
        elif isinstance(value, Mapping):
            lists.append(html_table((), ((k, _cell(k, value[k])) for k in sorted(value)), name))
        else:
            facts.append((name, _cell(name, value)))
    return "".join([*pictures, html_table((), facts), *lists])


def _print_briefly(message: Message, printer: Any, is_cycle: bool) -> None:
    """A notebook saves text beside each view, and a message's own spells out every byte."""
    printer.text(f"<{message.DESCRIPTOR.name}: {_cell(None, message)}>")


def _fields(message: Message) -> Iterator[tuple[str, Any]]:
    """Those that say something. A zero or `False` does, and an empty text or list does not."""
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if message.HasField(field.name) if field.has_presence else value or value == 0:
            if field.enum_type and isinstance(value, int):
                value = getattr(field.enum_type.values_by_number.get(value), "name", value)
            yield field.name, value


def _rows(name: str, messages: Sequence[Message]) -> str:
    rows = [dict(_fields(message)) for message in messages]
    used = {column for row in rows for column in row}
    header = [field.name for field in messages[0].DESCRIPTOR.fields if field.name in used]
    return html_table(header, ([_cell(c, row.get(c)) for c in header] for row in rows), name)


def _cell(name: object, value: Any) -> object:
    if name == "probability" and isinstance(value, float):
        return Probability(value)
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    if hasattr(value, "ToJsonString"):  # A time or a duration.
        return value.ToJsonString()
    if isinstance(value, Message | Mapping):
        pairs = _fields(value) if isinstance(value, Message) else sorted(value.items())
        return ", ".join(f"{key}: {as_text(_cell(key, part))}" for key, part in pairs)
    if _is_list(value):
        shown = ", ".join(as_text(_cell(name, item)) for item in value[:ROWS_SHOWN])
        return f"{shown}, ..." if len(value) > ROWS_SHOWN else shown
    return value


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _picture(name: str, data: bytes) -> str | None:
    for start, kind in _PICTURES.items():
        if data.startswith(start):
            source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
            return f'<img alt="{name}" style="max-width: min(100%, 640px)" src="{source}">'
    return None
