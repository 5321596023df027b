"""Rows of a table, held by column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.names import Names
from pellucid.pgm.tables.column import Codes, Column


@dataclass(frozen=True, eq=False)
class Table:
    """A whole table, or one batch of it.

    `lines` has each row's number as a spreadsheet would show it. A row with the wrong number
    of cells keeps its place, blank, and `errors` has the message under its index. Rows of
    separators alone are left out, and `empty_lines` has their numbers.
    """

    name: str
    columns: Sequence[Column]
    lines: NDArray[np.int64]
    errors: Mapping[int, str] = field(default_factory=dict)
    empty_lines: Sequence[int] = ()

    @classmethod
    def from_columns(
        cls, columns: Mapping[str, Iterable[object]], name: str = "the table"
    ) -> "Table":
        """A table of values in memory: a dict of lists or arrays, or a pandas DataFrame."""
        if not hasattr(columns, "items"):
            raise InvalidInputError("Give the table as a dict of columns, or a data frame.")
        made = [Column.of(str(title), values) for title, values in columns.items()]
        if len({len(column) for column in made}) != 1:
            raise InvalidInputError("A table needs one or more columns, all of the same length.")
        return cls(name, made, np.arange(1, len(made[0]) + 1))

    @classmethod
    def concatenate(cls, batches: Sequence["Table"]) -> "Table":
        lines = np.concatenate([batch.lines for batch in batches])
        columns = []
        for parts in zip(*(batch.columns for batch in batches), strict=True):
            labels, places = _merged([part.labels for part in parts])
            codes = np.concatenate([at[part.codes] for at, part in zip(places, parts, strict=True)])
            columns.append(replace(parts[0], labels=labels, codes=codes, lines=lines))
        empty_lines = [line for batch in batches for line in batch.empty_lines]
        return cls(batches[0].name, columns, lines, empty_lines=empty_lines)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def column_names(self) -> Names:
        return Names(self.names, f"column of {self.name}")

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.column_names.index(name)]

    def select(self, names: Iterable[str]) -> "Table":
        return replace(self, columns=[self[name] for name in names])

    def rows_of(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Which rows hold just these texts, one a column."""
        cells = list(zip(self.columns, texts, strict=True))
        found = np.full(len(self), all(text in column.labels for column, text in cells))
        for column, text in cells:
            if found.any():
                found &= column.holds(text)
        return found

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Table":
        return Table(self.name, [column.take(rows) for column in self.columns], self.lines[rows])


def _merged(parts: Sequence[Any]) -> tuple[Sequence[str], list[Codes]]:
    """The distinct labels of all the parts, and where each part's are among them."""
    from pellucid.pgm.tables.measurements import Measurements

    if all(isinstance(part, Measurements) for part in parts):
        return Measurements.merged(parts)
    position: dict[str, int] = {}
    places = [
        np.array([position.setdefault(label, len(position)) for label in part], np.int32)
        for part in parts
    ]
    return list(position), places
