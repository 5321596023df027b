"""Rows of a table, held by column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.names import Names
from pellucid.pgm.tables.column import Column


@dataclass(frozen=True, eq=False)
class Table:
    """A whole table, or one batch of it.

    `lines` has each row's number as a spreadsheet would show it. A row with the wrong number
    of cells keeps its place, blank, and `errors` has the message under its index.
    """

    name: str
    columns: Sequence[Column]
    lines: NDArray[np.int64]
    errors: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def from_columns(
        cls, columns: Mapping[str, Iterable[object]], name: str = "the table"
    ) -> "Table":
        """A table of values in memory: a dict of lists or arrays, or a pandas DataFrame."""
        made = [Column.of(str(title), values) for title, values in columns.items()]
        if len({len(column) for column in made}) != 1:
            raise InvalidInputError("A table needs one or more columns, all of the same length.")
        return cls(name, made, np.arange(1, len(made[0]) + 1))

    @classmethod
    def concatenate(cls, batches: Sequence["Table"]) -> "Table":
        lines = np.concatenate([batch.lines for batch in batches])
        columns = []
        for parts in zip(*(batch.columns for batch in batches), strict=True):
            position: dict[str, int] = {}
            codes = []
            for part in parts:
                merged = [position.setdefault(label, len(position)) for label in part.labels]
                codes.append(np.array(merged, np.int32)[part.codes])
            whole = np.concatenate(codes)
            columns.append(replace(parts[0], labels=list(position), codes=whole, lines=lines))
        return cls(batches[0].name, columns, lines)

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

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Table":
        return Table(self.name, [column.take(rows) for column in self.columns], self.lines[rows])
