"""Writing tables a batch at a time, so that spreadsheets show their text as text."""

import contextlib
import gzip
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.formats.source import suffix_of
from pellucid.pgm.tables.column import Column, looks_numeric

Cells = Column | NDArray[Any] | Sequence[object]

_FORMULA = re.compile(r"'*\s*[-=+@].", re.DOTALL)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not looks_numeric(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


class TableWriter:
    """CSV, or by the suffix TSV or Parquet, to a path or to a binary stream that stays open."""

    def __init__(
        self, target: str | os.PathLike[str] | IO[bytes], names: Sequence[str], name: str = ""
    ) -> None:
        self._names, self._closing = list(names), contextlib.ExitStack()
        self._stream: Any = target
        if isinstance(target, str | os.PathLike):
            name = name or Path(target).name
            try:
                self._stream = self._closing.enter_context(Path(target).open("wb"))  # noqa: SIM115
            except OSError as error:
                raise InvalidInputError(f"Cannot write {target}: {error.strerror}.") from None
        self._is_parquet = suffix_of(name) in (".parquet", ".pq")
        self._parquet: Any = None
        self._separator = "\t" if suffix_of(name) in (".tsv", ".tab") else ","
        if not self._is_parquet:
            if name.lower().endswith(".gz"):
                packed = gzip.GzipFile("", "wb", 1, self._stream, mtime=0)
                self._stream = self._closing.enter_context(packed)
            self._stream.write((self._separator.join(map(self._cell, names)) + "\n").encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._closing:
            if self._is_parquet and self._parquet is None:
                self.write([[] for _ in self._names])
            if self._is_parquet:
                self._parquet.close()

    def write(self, columns: Sequence[Cells]) -> None:
        """Add rows, given by column. NaN, None and a negative code are written as blank."""
        import pyarrow as pa
        import pyarrow.compute
        import pyarrow.parquet

        arrays = [self._array(cells) for cells in columns]
        if self._is_parquet:
            table = pa.table(arrays, names=self._names)
            self._parquet = self._parquet or pyarrow.parquet.ParquetWriter(
                self._stream, table.schema
            )
            self._parquet.write_table(table)
        elif len(arrays[0]):
            join = pyarrow.compute.binary_join_element_wise
            texts = [array.cast(pa.string()) for array in arrays]
            rows = join(join(*texts, self._separator, null_handling="replace"), "", "\n")
            size = np.frombuffer(rows.buffers()[1], np.int32)[len(rows)]
            self._stream.write(rows.buffers()[2][:size].to_pybytes())

    def _array(self, cells: Cells) -> Any:
        import pyarrow as pa

        if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
            return pa.array(cells, from_pandas=True)
        column = cells if isinstance(cells, Column) else Column.of("", cells)
        labels = [label or None for label in column.labels]
        if not self._is_parquet:
            labels = [label and self._cell(label) for label in labels]
        codes = np.where(column.codes < 0, len(labels), column.codes)
        return pa.array([*labels, None], pa.string()).take(codes)

    def _cell(self, text: str) -> str:
        text = escape(text)
        # Other separators are quoted too, since a spreadsheet may split on any of them.
        return '"' + text.replace('"', '""') + '"' if re.search(r'[,;|\t"\r\n]', text) else text
