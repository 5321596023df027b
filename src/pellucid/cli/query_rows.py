"""Streams of rows, from `query --cases` and `sample`, into a table file or JSON lines."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import click
import msgspec
import numpy as np

from pellucid.errors import writing
from pellucid.pgm.case_answers import CaseAnswers
from pellucid.pgm.posterior import EXACT
from pellucid.pgm.tables import Column, TableWriter
from pellucid.pgm.tables.writer import number_rows
from pellucid.suffixes import suffix_of

Batch = Sequence[tuple[str, Any]]  # Named columns: each a `Column` or an array of numbers.
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".pq")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@contextlib.contextmanager
def _destination(output: Path | None) -> Iterator[IO[bytes]]:
    """A file takes its name only once it is whole, so a failure leaves the old one."""
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    special = output.exists() and not output.is_file()  # Such as /dev/null.
    partial = output if special else output.with_name(f"{output.name}.partial")
    with writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        stream = partial.open("wb")
    try:
        with stream:
            yield stream
        if not special:
            partial.replace(output)
    finally:
        if not special:
            partial.unlink(missing_ok=True)


def check_output(output: Path | None, as_json: bool, *inputs: str | Path | None) -> None:
    """Rows must not replace an input, nor go under a name that says they are something else."""
    if output is None:
        return
    if output.is_file() and any(Path(i).is_file() and output.samefile(i) for i in inputs if i):
        raise click.UsageError(f"The results would replace {output}. Give -o another name.")
    suffixes = _JSON_SUFFIXES if as_json else _TABLE_SUFFIXES
    if suffix_of(output.name) not in ("", ".txt", *suffixes) or (
        as_json and output.suffix == ".gz"
    ):
        raise click.UsageError(
            f"{'JSON lines' if as_json else 'A table'} cannot be saved as {output.name}. End the "
            "name in .csv, .tsv or .parquet, or with --json in .jsonl."
        )


def write_table(batches: Iterable[Batch], output: Path | None) -> None:
    """CSV, or the format that the file's suffix names."""
    with _destination(output) as stream, contextlib.ExitStack() as closing:
        writer = None
        for batch in batches:
            names, columns = zip(*batch, strict=True)
            title = output.name if output else ""
            writer = writer or closing.enter_context(TableWriter(stream, names, title))
            writer.write(columns)


def write_json_lines(batches: Iterable[list[Any]], output: Path | None) -> None:
    encoder = msgspec.json.Encoder()
    with _destination(output) as stream:
        for rows in batches:
            stream.write(encoder.encode_lines(rows))


def sample_objects(batch: Batch) -> list[dict[str, Any]]:
    names = [name for name, _ in batch]
    cells = [
        column.text() if isinstance(column, Column) else column.tolist() for _, column in batch
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def case_columns(answers: CaseAnswers) -> Batch:
    events = [f"{name}={state}" for name, states in answers.states.items() for state in states]
    columns: list[tuple[str, Any]] = [("line", answers.lines)]
    ours = ("line", "log_evidence", "method", "error")
    columns += [(c.name + " (kept)" * (c.name in ours), c) for c in answers.kept]
    for label, numbers in (("P", answers.probabilities), ("SE", answers.standard_errors)):
        if numbers is not None:
            named = (f"{label}({event})" for event in events)
            columns += zip(named, np.ascontiguousarray(numbers.T), strict=True)
    first, failed = np.zeros(len(answers), np.int32), np.zeros(len(answers), np.int32)
    failed[list(answers.errors)] = np.arange(len(answers.errors)) + 1
    return [
        *columns,
        ("log_evidence", answers.log_evidence),
        ("method", Column("method", [answers.method], first)),
        ("error", Column("error", ["", *map(str, answers.errors.values())], failed)),
    ]


def case_objects(answers: CaseAnswers) -> list[dict[str, Any]]:
    """Each like a `QueryResponse`, after the case's line and kept cells."""
    kept = {column.name: column.text() for column in answers.kept}
    objects = []
    for row, marginals in enumerate(_marginals_json(answers)):
        case: dict[str, Any] = {"line": int(answers.lines[row])}
        case["kept"] = {name: cells[row] for name, cells in kept.items()}
        if error := answers.errors.get(row):
            case["error"] = {"reason": error.reason, "message": str(error)}
        else:
            case["method"], case["approximate"] = answers.method, answers.method != EXACT
            case["log_evidence"], case["marginals"] = float(answers.log_evidence[row]), marginals
        objects.append(case)
    return objects


def _marginals_json(answers: CaseAnswers) -> Iterator[msgspec.Raw]:
    """Cases differ just in their numbers, so one text with gaps serves for all."""
    tables = {"probabilities": answers.probabilities, "standard_errors": answers.standard_errors}
    present = {key: table for key, table in tables.items() if table is not None}
    gap = msgspec.Raw(b"\0")  # JSON escapes this byte in names.
    marginals, columns, start = [], [], 0
    for name, states in answers.states.items():
        gaps = dict.fromkeys(present, [gap] * len(states))
        marginals.append({"variable": name, "states": states, **gaps})
        columns += [table[:, start : start + len(states)] for table in present.values()]
        start += len(states)
    template = msgspec.json.encode(marginals).replace(b"%", b"%%").replace(b"\0", b"%b")
    for numbers in number_rows(np.hstack(columns)):
        yield msgspec.Raw(template % tuple(numbers.split(b",")))
