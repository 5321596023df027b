"""CSV and TSV, a block at a time. Arrow parses regular blocks, and `csv` those with faults."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.formats.source import GZIP_MAGIC, check_unpacking
from pellucid.pgm.tables.column import Codes, Column, looks_numeric
from pellucid.pgm.tables.dialect import sniff
from pellucid.pgm.tables.measurements import Measurements, codes_of
from pellucid.pgm.tables.table import Table
from pellucid.pgm.tables.writer import unescape
from pellucid.text import decode_text

MAX_ROW_BYTES = 2 * 2**20  # Also the size of a block.
_WORTH_ARROW = 1000  # Distinct numbers in a block's column.
_TEXT = pa.dictionary(pa.int32(), pa.string())


class DelimitedFile:
    rows = None  # Not known until the end.

    def __init__(self, file: io.BufferedReader, size: int, name: str) -> None:
        self._file, self._size, self._name = file, size, name
        self._separator = ","
        self._measured: set[int] = set()
        self._blocks = self._read_blocks()
        block = next(self._blocks, b"")
        if b"\0" in block:
            raise InvalidInputError(f"{name} is not a text table. Save it as CSV or Parquet.")
        text = decode_text(block, name) if block else ""
        self._separator, header, self._line, start = sniff(text, name)
        self.header = [unescape(title) for title in header]
        self._first = text[start:].encode()

    @property
    def fraction(self) -> float:
        return self._file.tell() / self._size if self._size else 0.0

    def __iter__(self) -> Iterator[Table]:
        for block in itertools.chain([self._first], self._blocks):
            if block and (table := self._parse_regular(block) or self._parse_any(block)):
                # With one column, a blank cell has no other way to be written.
                table = _without_empty_rows(table) if len(self.header) > 1 else table
                if len(table):
                    yield table

    def _read_blocks(self) -> Iterator[bytes]:
        """Runs of whole rows."""
        stream: Any = self._file
        if packed := stream.peek(2).startswith(GZIP_MAGIC):
            stream = gzip.GzipFile(fileobj=stream)
        try:
            if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                stream = codecs.EncodedFile(stream, "utf-8", "utf-16")
            block, total = stream.read(MAX_ROW_BYTES), MAX_ROW_BYTES
            while more := stream.read(MAX_ROW_BYTES):
                total += len(more)
                if packed and self._size:
                    check_unpacking(total, self._file.tell(), self._name)
                end = self._last_row_end(block)
                yield block[:end]
                block = block[end:] + more
            yield block.rstrip(b" \r\n\x1a")
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            raise InvalidInputError(f"{self._name} is damaged ({error}). Save it again.") from None

    def _last_row_end(self, block: bytes) -> int:
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if b'"' in block and block.count(b'"', 0, end) % 2:
            # Either a quoted cell spans the cut, or a quote within a cell is just a character.
            rows = re.match(rb'(?:(?:[^"\r\n]++|(?<=\w)"|"[^"]*+")*+(?:\r?\n|\r(?=.)))*+', block)
            end = rows.end() if rows else 0
        if not end:
            raise LimitExceededError(
                f"{self._name} has a row of over {MAX_ROW_BYTES:,} bytes. "
                "Look for a quote that is never closed."
            )
        return end

    def _parse_regular(self, block: bytes) -> Table | None:
        """None where the block has an empty line, a ragged row or another encoding."""
        keys = [str(index) for index in range(len(self.header))]
        try:
            parsed = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(
                    column_names=keys, block_size=len(block) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    ignore_empty_lines=len(keys) > 1,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, _TEXT)),
            )
        except pa.ArrowInvalid:
            return None
        if len(parsed) != block.count(b"\n") + (not block.endswith(b"\n")):
            return None
        arrays = [column.combine_chunks() for column in parsed.columns]
        cells = [(self._labels(i, array), codes_of(array)) for i, array in enumerate(arrays)]
        lines = self._line + 1 + np.arange(len(parsed))
        self._line += len(parsed)
        return self._table(cells, lines, {})

    def _labels(self, position: int, array: Any) -> Sequence[str]:
        texts = array.dictionary
        many = len(texts) > _WORTH_ARROW and looks_numeric(texts[_WORTH_ARROW].as_py())
        worth = self._separator != ";" and (many or position in self._measured)
        if worth and (numbers := Measurements.of(texts)):
            self._measured.add(position)  # So that a short last block is read alike.
            return numbers
        return _cleaned(texts.to_pylist())

    def _parse_any(self, block: bytes) -> Table:
        width, rows, lines, errors = len(self.header), list[list[str]](), [], {}
        text = decode_text(block, self._name)
        # A last row of our own is swallowed only by a quote that is never closed.
        source = io.StringIO(
            text + ("" if text.endswith(("\n", "\r")) else "\n") + "\0", newline=""
        )
        try:
            for cells in csv.reader(source, delimiter=self._separator, skipinitialspace=True):
                self._line += 1
                if cells and cells[-1].endswith("\0"):
                    if cells != ["\0"]:
                        raise csv.Error
                    continue
                if len(cells) != width:
                    if width > 1 and not "".join(cells).strip():
                        continue
                    if (cells and any(self.header[len(cells) :])) or "".join(cells[width:]).strip():
                        errors[len(rows)] = (
                            f"Line {self._line} has {len(cells)} cell(s), not {width}. "
                            "Add the missing separators, or quote a cell that holds one."
                        )
                        cells = []
                    cells = (cells + [""] * width)[:width]
                rows.append(cells)
                lines.append(self._line)
        except csv.Error:
            raise InvalidInputError(
                f"{self._name}, near line {self._line}: a quote is never closed, or a cell has "
                f"over {csv.field_size_limit():,} characters. Close the quote."
            ) from None
        self._line -= 1
        columns = [
            pa.array(cells, pa.string()).dictionary_encode() for cells in zip(*rows, strict=True)
        ]
        coded = [(_cleaned(c.dictionary.to_pylist()), codes_of(c)) for c in columns]
        return self._table(coded, np.array(lines, np.int64), errors)

    def _table(
        self,
        cells: Sequence[tuple[Sequence[str], Codes]],
        lines: NDArray[np.int64],
        errors: dict[int, str],
    ) -> Table:
        columns = [
            Column(title, labels, codes, lines, self._separator == ";")
            for title, (labels, codes) in zip(self.header, cells, strict=False)
        ]
        return Table(self._name, columns, lines, errors)


def _without_empty_rows(table: Table) -> Table:
    """Spreadsheets save an empty row as separators alone."""
    empty = table.rows_of([""] * len(table.columns))
    empty[list(table.errors)] = False
    if not empty.any():
        return table
    places = np.cumsum(~empty) - 1
    errors = {int(places[row]): message for row, message in table.errors.items()}
    return replace(table.take(~empty), errors=errors, empty_lines=table.lines[empty].tolist())


def _cleaned(labels: list[str]) -> list[str]:
    everything = "".join(labels)
    if "'" in everything or '"' in everything:
        # Arrow takes a quote that follows `, ` for part of the cell.
        labels = [re.sub(r'\A +"(.*)" *\Z', r"\1", label) for label in labels]
        return [unescape(label.strip()) for label in labels]
    return list(map(str.strip, labels))
