"""Writing tables a batch at a time, so that spreadsheets show their text as text."""

import contextlib
import gzip
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from pellucid.errors import writing
from pellucid.pgm.tables.column import Column, looks_numeric
from pellucid.suffixes import suffix_of

Cells = Column | NDArray[Any] | Sequence[object]

_FORMULA = re.compile(r"'*\s*[-=+@].", re.DOTALL)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not looks_numeric(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def number_rows(matrix: NDArray[Any]) -> list[bytes]:
    """Each row as JSON numbers between commas, in the fewest digits that are exact."""
    text = orjson.dumps(np.ascontiguousarray(matrix), option=orjson.OPT_SERIALIZE_NUMPY)
    return [row[2:] for row in text.split(b"]")[: len(matrix)]]  # Each starts with [[ or ,[


class TableWriter:
    """CSV, or by the suffix TSV or Parquet, to a path or to a binary stream that stays open."""

    def __init__(
        self, target: str | os.PathLike[str] | IO[bytes], names: Sequence[str], name: str = ""
    ) -> None:
        self._names, self._closing = list(names), contextlib.ExitStack()
        self._stream: Any = target
        if isinstance(target, str | os.PathLike):
            name = name or Path(target).name
            with writing(target):
                self._stream = self._closing.enter_context(Path(target).open("wb"))  # noqa: SIM115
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
        prepared = [
            cells if isinstance(cells, Column) or _number_kind(cells) else Column.of("", cells)
            for cells in columns
        ]
        if self._is_parquet:
            self._write_parquet(prepared)
        elif len(prepared[0]):
            runs = itertools.groupby(prepared, _number_kind)
            pieces = [piece for kind, run in runs for piece in self._pieces(kind, list(run))]
            rows = map(self._separator.encode().join, zip(*pieces, strict=True))
            self._stream.write(b"\n".join(rows) + b"\n")

    def _pieces(self, kind: str, run: list[Any]) -> Iterator[list[bytes]]:
        """Each row's text for each column, or for a run of numeric columns at once."""
        if kind:
            matrix = np.column_stack(run)
            rows = number_rows(matrix)
            if kind == "f":
                for row in np.flatnonzero((matrix == np.rint(matrix)).any(1)).tolist():
                    rows[row] = rows[row].replace(b".0,", b",").removesuffix(b".0")
            for row in np.flatnonzero(~np.isfinite(matrix).all(1)).tolist():
                rows[row] = rows[row].replace(b"null", b"")
            yield rows if self._separator == "," else [row.replace(b",", b"\t") for row in rows]
            return
        for column in run:
            labels = [self._cell(label).encode() for label in column.labels]
            yield np.array([*labels, b""], object)[column.codes.clip(-1)].tolist()

    def _write_parquet(self, columns: list[Any]) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        arrays = [
            pa.array(cells, from_pandas=True)
            if _number_kind(cells)
            else pa.array([label or None for label in cells.labels], pa.string()).take(
                pa.array(cells.codes, mask=cells.codes < 0)
            )
            for cells in columns
        ]
        table = pa.table(arrays, names=self._names)
        self._parquet = self._parquet or pyarrow.parquet.ParquetWriter(self._stream, table.schema)
        self._parquet.write_table(table)

    def _cell(self, text: str) -> str:
        text = escape(text)
        # Other separators are quoted too, since a spreadsheet may split on any of them.
        return '"' + text.replace('"', '""') + '"' if re.search(r'[,;|\t"\r\n]', text) else text


def _number_kind(cells: object) -> str:
    """NumPy's letter for an array of floats or integers, and "" for anything else."""
    return cells.dtype.kind if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu" else ""
