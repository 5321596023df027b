"""Opening a table, whatever its format."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.pgm.formats.source import Source, open_file, source_name
from pellucid.pgm.names import Names
from pellucid.pgm.tables.column import looks_numeric
from pellucid.pgm.tables.table import Table

if TYPE_CHECKING:
    from pellucid.pgm.tables.delimited import DelimitedFile
    from pellucid.pgm.tables.parquet import ParquetFile

MAX_COLUMNS = 50_000
MAX_TABLE_CELLS = 200_000_000  # For a table held whole. A streamed one can have any length.

_TOTALS = ("total", "grand total")
_PARQUET_MAGIC = re.compile(rb"PAR1(?![\w,;\t\r\n])")  # Not a header that starts that way.
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class TableReader:
    """A table's column `names`, and, by iterating once, its rows in batches.

    The file is closed once they are all read, or at the end of a `with` block.
    """

    def __init__(self, stream: io.BufferedReader, size: int, name: str) -> None:
        self.name, self._stream = name, stream
        self._file = _by_format(stream, size, name)
        self.names = _checked_names(self._file.header, name)
        self.rows = self._file.rows  # None where the format does not say in advance.
        self.fraction = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Table]:
        with self._stream:
            for table in self._file:
                # An unnamed first column is the row index that pandas and R write.
                for position, column in enumerate(table.columns[1:], 2):
                    if not column.name and any(column.labels):
                        raise InvalidInputError(
                            f"Column {position} of {self.name} has values but no name. Name it."
                        )
                self.fraction = self._file.fraction
                yield replace(table, columns=[column for column in table.columns if column.name])
        self.fraction = 1.0

    def close(self) -> None:
        self._stream.close()


def open_table(source: Source, name: str | None = None) -> TableReader:
    """Start streaming a CSV, TSV or Parquet table from a path or from bytes."""
    stream: io.BufferedReader
    if isinstance(source, bytes):
        stream, size = io.BufferedReader(io.BytesIO(source)), len(source)
    else:
        stream = open_file(source)
        size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
    try:
        return TableReader(stream, size, source_name(source, name))
    except BaseException:
        stream.close()
        raise


def read_table(source: Source, name: str | None = None) -> Table:
    """A whole table, less any repeats of its header."""
    batches, rows = [], 0
    with open_table(source, name) as reader:
        for batch in reader:
            rows += len(batch)
            if max(rows, reader.rows or 0) * len(reader.names) > MAX_TABLE_CELLS:
                raise LimitExceededError(
                    f"{reader.name} has over {MAX_TABLE_CELLS:,} cells. Use a sample of its rows."
                )
            for message in batch.errors.values():
                raise InvalidInputError(f"{reader.name}: {message}")
            batches.append(batch)
    if batches and len(table := _without_headers(Table.concatenate(batches))):
        _refuse_totals(table)
        return table
    raise InvalidInputError(f"{reader.name} has a header but no rows. Add the data.")


def _by_format(stream: io.BufferedReader, size: int, name: str) -> "DelimitedFile | ParquetFile":
    start = stream.peek(5)
    if start.startswith(_WORKBOOK_MAGIC):
        raise UnsupportedError(
            f"{name} is a workbook or an archive. Save the sheet as CSV or Parquet."
        )
    if _PARQUET_MAGIC.match(start):
        from pellucid.pgm.tables.parquet import ParquetFile

        return ParquetFile(stream, name)
    from pellucid.pgm.tables.delimited import DelimitedFile

    return DelimitedFile(stream, size, name)


def _checked_names(header: list[str], name: str) -> tuple[str, ...]:
    if len(header) > MAX_COLUMNS:
        raise LimitExceededError(
            f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Put each case on its own row."
        )
    names = tuple(filter(None, header))
    # Whole numbers can be names: UAI files number their variables.
    if not names or (all(map(looks_numeric, names)) and not "".join(names).isdigit()):
        raise InvalidInputError(f"{name} has no header. Add a first row of column names.")
    Names(names, f"column of {name}")
    return names


def _without_headers(table: Table) -> Table:
    """Files that were joined end to end repeat their header."""
    if len(table.columns) == 1 or any(map(looks_numeric, table.names)):
        return table
    repeats = table.rows_of(table.names)
    return replace(table.take(~repeats), empty_lines=table.empty_lines) if repeats.any() else table


def _refuse_totals(table: Table) -> None:
    first = table.columns[0]
    last = first.labels[first.codes[-1]]
    if last.casefold().rstrip(":s") in _TOTALS and first.holds(last).sum() == 1:
        raise InvalidInputError(
            f"{table.name}: line {table.lines[-1]} looks like totals, not a case. Remove it."
        )
