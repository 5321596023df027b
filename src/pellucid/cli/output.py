"""What commands print and write. Users' text is never read as markup or as terminal codes."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pellucid.errors import writing
from pellucid.progress import Progress, silent

if TYPE_CHECKING:
    from google.protobuf.message import Message

JSON_FIELDS = "pellucid.json"  # In click's context: fields that every printed object gets.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?[\d,.]*\d(e[-+]?\d+)?( ?(%|[kMG]B?|m?s))?|-?")


def printable(text: object) -> str:
    return _CONTROL.sub("\ufffd", str(text))


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def to_dict(message: "Message") -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def print_json(value: "Message | Mapping[str, Any]") -> None:
    shared = click.get_current_context().meta.get(JSON_FIELDS, {})
    click.echo(json.dumps({**shared, **(value if isinstance(value, Mapping) else to_dict(value))}))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Columns of numbers are set to the right. A float is shown to four significant digits."""
    from rich.cells import cell_len  # Its tables take half a millisecond a row.

    cells = [[_cell(name) for name in header], *([_cell(value) for value in row] for row in rows)]
    columns = []
    for column in zip(*cells, strict=True):
        widths = [cell_len(text) for text in column]
        widest, right = max(widths), all(map(_NUMBER.fullmatch, column[1:]))
        pads = (" " * (widest - width) for width in widths)
        columns.append(
            [pad + text if right else text + pad for text, pad in zip(column, pads, strict=True)]
        )
    names, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    if title:
        click.secho(printable(title), bold=True)
    click.secho(names, dim=True)
    if lines:
        click.echo("\n".join(lines))


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
    )
    console = Console(stderr=True)
    with bars.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(printable(title), total=1, note="")

        def report(
            fraction: float, note: str = "", preview: Callable[[], bytes] | None = None
        ) -> None:
            bar.update(task, completed=fraction, note=printable(note))

        yield report


def write_file(path: Path, data: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else " ".join(printable(value).split("\n"))
