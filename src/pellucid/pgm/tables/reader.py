"""Opening a table, whatever its format."""

import io
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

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
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class TableReader:
    """A table's column `names`, and, by iterating once, its rows in batches."""

    def __init__(self, source: Source, name: str | None = None) -> None:
        self.name = source_name(source, name)
        self._stream: io.BufferedReader
        if isinstance(source, bytes):
            self._stream, size = io.BufferedReader(io.BytesIO(source)), len(source)
        else:
            self._stream = open_file(source)
            size = os.fstat(self._stream.fileno()).st_size if self._stream.seekable() else 0
        try:
            self._file = self._open(size)
            self.names = self._checked_names(self._file.header)
        except BaseException:
            self.close()
            raise
        self.rows = self._file.rows  # None where the format does not say in advance.
        self.fraction = 0.0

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
        """Needed only if the rows are never read."""
        self._stream.close()

    def _open(self, size: int) -> "DelimitedFile | ParquetFile":
        start = self._stream.peek(5)
        if start.startswith(_WORKBOOK_MAGIC):
            raise UnsupportedError(
                f"{self.name} is a workbook or an archive. Save the sheet as CSV or Parquet."
            )
        if (
            start.startswith(b"PAR1")
            and not start[4:5].isalnum()
            and start[4:5] not in b",;\t\r\n_"
        ):
            from pellucid.pgm.tables.parquet import ParquetFile

            return ParquetFile(self._stream, self.name)
        from pellucid.pgm.tables.delimited import DelimitedFile

        return DelimitedFile(self._stream, size, self.name)

    def _checked_names(self, header: list[str]) -> tuple[str, ...]:
        if len(header) > MAX_COLUMNS:
            raise LimitExceededError(
                f"{self.name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Put each case on its own row."
            )
        names = tuple(filter(None, header))
        # Whole numbers can be names: UAI files number their variables.
        if not names or (all(map(looks_numeric, names)) and not "".join(names).isdigit()):
            raise InvalidInputError(f"{self.name} has no header. Add a first row of column names.")
        Names(names, f"column of {self.name}")
        return names


def open_table(source: Source, name: str | None = None) -> TableReader:
    """Start streaming a CSV, TSV or Parquet table from a path or from bytes."""
    return TableReader(source, name)


def read_table(source: Source, name: str | None = None) -> Table:
    """A whole table, less the blank rows at its end and any repeats of its header."""
    reader = open_table(source, name)
    batches, rows = [], 0
    for batch in reader:
        rows += len(batch)
        if max(rows, reader.rows or 0) * len(reader.names) > MAX_TABLE_CELLS:
            raise LimitExceededError(
                f"{reader.name} has over {MAX_TABLE_CELLS:,} cells. Use a sample of its rows."
            )
        for message in batch.errors.values():
            raise InvalidInputError(f"{reader.name}: {message}")
        batches.append(batch)
    if batches and len(table := _trimmed(Table.concatenate(batches))):
        return table
    raise InvalidInputError(f"{reader.name} has a header but no rows. Add the data.")


def _trimmed(table: Table) -> Table:
    def rows_of(texts: list[str]) -> np.ndarray:
        matches = np.ones(len(table), bool)
        for column, text in zip(table.columns, texts, strict=True):
            if text not in column.labels:
                return np.zeros(len(table), bool)
            matches &= column.codes == column.labels.index(text)
        return matches

    blank = rows_of([""] * len(table.columns))
    drop = np.logical_and.accumulate(blank[::-1])[::-1]
    if len(table.columns) > 1 and not any(map(looks_numeric, table.names)):
        drop |= rows_of(list(table.names))
    table = table.take(~drop) if drop.any() else table
    first = table.columns[0]
    for code in first.codes[-1:]:
        if (
            first.labels[code].casefold().rstrip(":s") in _TOTALS
            and (first.codes == code).sum() == 1
        ):
            raise InvalidInputError(
                f"{table.name}: line {table.lines[-1]} looks like totals, not a case. Remove it."
            )
    return table
