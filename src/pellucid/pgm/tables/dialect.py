"""Finding the separator and the header of a delimited file, as people save one."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

from pellucid.errors import InvalidInputError
from pellucid.pgm.tables.column import looks_numeric

NO_SEPARATOR = "\x1f"  # For one column, whose cells may hold a decimal comma.
_SEPARATORS = "\t;,| "
_SAMPLE_ROWS = 100
_MAX_TITLE_ROWS = 30


class Dialect(NamedTuple):
    separator: str
    header: list[str]
    header_line: int
    body_start: int  # Characters from the start of the text.


class _Row(NamedTuple):
    cells: list[str]
    line: int
    end: int
    height: int  # Lines of text, as a quoted cell can span several.

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def heading(self, separator: str) -> Dialect:
        return Dialect(separator, self.cells, self.line, self.end)


def sniff(text: str, name: str) -> Dialect:
    """The separator under which most lines are in rows as wide as the header wins."""
    declared = re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE)
    stream, best, most = io.StringIO(text, newline=""), None, 0
    for separator in declared[1] if declared else _SEPARATORS:
        rows = _sample(stream, separator)[bool(declared) :]
        if (start := _header_index(rows)) is None:
            continue
        if _looks_like_data(*rows[start:]):  # So what stands above it was no title.
            start = next(index for index, row in enumerate(rows) if row.filled)
        header, *body = rows[start:]
        if len(header.cells) < 2:
            continue
        if separator == " " and not (body and _all_numbers(body[0])):
            continue
        agreeing = sum(row.height for row in rows[start:] if len(row.cells) == len(header.cells))
        if agreeing > most:
            best, most = header.heading(separator), agreeing
    return best or _single_column(_sample(stream, NO_SEPARATOR)[bool(declared) :], name)


def _sample(stream: io.StringIO, separator: str) -> list[_Row]:
    stream.seek(0)
    reader = csv.reader(iter(stream.readline, ""), delimiter=separator, skipinitialspace=True)
    rows, above = [], 0
    try:
        for line, cells in enumerate(itertools.islice(reader, _SAMPLE_ROWS), 1):
            height, above = reader.line_num - above, reader.line_num
            rows.append(_Row([cell.strip() for cell in cells], line, stream.tell(), height))
    except csv.Error:
        pass  # A cell that long means the wrong separator, or is reported with the body.
    return rows


def _header_index(rows: list[_Row]) -> int | None:
    """Skips blank rows, comments, and titles: rows far emptier than the table is wide."""
    widths = Counter(len(row.cells) for row in rows if row.filled)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if not row.filled:
            continue
        set_apart = index + 1 < len(rows) and not rows[index + 1].filled
        narrow = len(row.cells) < width
        lone = row.filled == 1 and row.cells[0] and (narrow or _filled_below(rows, index) > 1)
        comment = row.cells[0].startswith("#") and len(row.cells) != width
        if not (lone or comment or (narrow and (set_apart or 2 * row.filled < width))):
            return index
    return None


def _looks_like_data(row: _Row, *below: _Row) -> bool:
    others = (other.cells for other in below if other.cells != row.cells)
    recurs = any(a and a == b for cells in others for a, b in zip(row.cells, cells, strict=False))
    return recurs or _all_numbers(row)


def _filled_below(rows: list[_Row], index: int) -> int:
    return max((row.filled for row in rows[index + 1 :]), default=0)


def _single_column(rows: list[_Row], name: str) -> Dialect:
    filled = [row for row in rows if row.filled and not row.cells[0].startswith("# ")]
    if not filled:
        raise InvalidInputError(f"{name} is empty. It needs a row of column names, then the data.")
    counts = Counter(row.cells[0] for row in filled)
    for above, below in itertools.pairwise(filled[:4]):
        # A gap followed by text that never recurs is a title's end, not a missing first value.
        is_name = counts[below.cells[0]] == 1 and not _all_numbers(below)
        values_differ = any(map(_all_numbers, filled)) or len(counts) < len(filled) / 2
        if below.line > above.line + 1 and is_name and values_differ and " " in above.cells[0]:
            return below.heading(NO_SEPARATOR)
    return filled[0].heading(NO_SEPARATOR)


def _all_numbers(row: _Row) -> bool:
    return bool(row.filled) and all(looks_numeric(cell) for cell in row.cells if cell)
