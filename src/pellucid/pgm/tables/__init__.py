"""Tables of cases: CSV, TSV and Parquet, read as text and in bounded memory."""

from pellucid.pgm.tables.column import MISSING, MISSING_MARKERS, UNKNOWN, Column
from pellucid.pgm.tables.reader import TableReader, open_table, read_table
from pellucid.pgm.tables.table import Table
from pellucid.pgm.tables.writer import TableWriter

__all__ = [
    "MISSING",
    "MISSING_MARKERS",
    "UNKNOWN",
    "Column",
    "Table",
    "TableReader",
    "TableWriter",
    "open_table",
    "read_table",
]
