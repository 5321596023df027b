"""Parquet, a batch at a time, with every cell as text."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.tables.column import Codes, Column
from pellucid.pgm.tables.measurements import codes_of
from pellucid.pgm.tables.table import Table

MAX_ROW_GROUP_BYTES = 2**30  # Unpacked, as the file declares it.
_BATCH_CELLS = 500_000


class ParquetFile:
    def __init__(self, file: io.BufferedReader, name: str) -> None:
        self._name, self._done = name, 0
        with self._explaining():
            plain = pyarrow.parquet.ParquetFile(file)
            metadata, schema = plain.metadata, plain.schema_arrow
            for column in schema:
                if pa.types.is_nested(column.type):
                    raise InvalidInputError(
                        f"Column {column.name!r} of {name} holds lists or records. "
                        "Drop it, or flatten it into plain columns."
                    )
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            if any(group.total_byte_size > MAX_ROW_GROUP_BYTES for group in groups):
                raise LimitExceededError(
                    f"{name} has a row group of over {MAX_ROW_GROUP_BYTES:,} bytes. "
                    "Save it with smaller row groups."
                )
            # As dictionaries, a long text that is repeated is held once.
            self._file = pyarrow.parquet.ParquetFile(
                file, metadata=metadata, read_dictionary=schema.names, pre_buffer=False
            )
        self._keys = [key for key in schema.names if not key.startswith("__index_level_")]
        self.header = [key.strip() for key in self._keys]
        self.rows: int = metadata.num_rows

    @property
    def fraction(self) -> float:
        return self._done / max(self.rows, 1)

    def __iter__(self) -> Iterator[Table]:
        size = max(_BATCH_CELLS // len(self._keys), 1)
        with self._explaining():
            for batch in self._file.iter_batches(size, columns=self._keys, use_threads=False):
                lines = np.arange(self._done, self._done + len(batch)) + 1
                self._done += len(batch)
                cells = zip(self.header, map(_as_text, batch.columns), strict=True)
                yield Table(self._name, [Column(name, *text, lines) for name, text in cells], lines)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InvalidInputError(
                f"{self._name} cannot be read as Parquet ({error}). Save it again."
            ) from None


def _as_text(array: Any) -> tuple[list[str], Codes]:
    """The labels that this batch uses, and its codes."""
    array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    used = array.indices.dictionary_encode(null_encoding="encode")
    labels = array.dictionary.take(used.dictionary).cast(pa.string()).to_pylist()
    return [(label or "").strip() for label in labels], codes_of(used)
