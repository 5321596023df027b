"""What commands print and write. Users' text is never read as markup or as terminal codes."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pellucid.errors import InvalidInputError
from pellucid.progress import Progress, silent

if TYPE_CHECKING:
    from google.protobuf.message import Message

JSON_FIELDS = "pellucid.json"  # In click's context: fields that every printed object gets.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?[\d,.]*\d(e[-+]?\d+)?( ?(%|[kMG]B?|m?s))?|-?")
_PIPE_WIDTH = 10_000  # A program reads the output, so no row is wrapped.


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
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[_cell(value) for value in row] for row in rows]
    columns = [
        Column(
            Text(printable(name)),
            justify="right" if all(_NUMBER.fullmatch(row[at]) for row in cells) else "left",
            overflow="fold",
        )
        for at, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    if title:
        console.print(Text(printable(title), "bold"))
    console.print(table)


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
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else printable(value)
