"""What a user can say about a structure."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError, suggest
from pellucid.pgm.names import Names
from pellucid.pgm.network import MAX_PARENTS, topological_order
from pellucid.pgm.tables import Table, read_table

HILL_CLIMB, CHOW_LIU, EXACT = SEARCHES = ("hill-climb", "chow-liu", "exact")

Arrow = tuple[str, str]  # From the parent to the child.
Parents = list[tuple[int, ...]]  # Of each variable, by position.


class Constraints:
    """`required[parent, child]` and `allowed[parent, child]`. A `*` stands for any variable."""

    def __init__(
        self,
        names: Sequence[str],
        required: Iterable[Arrow] = (),
        forbidden: Iterable[Arrow] = (),
        max_parents: int | None = None,
    ) -> None:
        self.names = names
        self.required = self._matrix(required)
        self.allowed = ~self._matrix(forbidden) & ~np.eye(len(names), dtype=bool)
        self.max_parents = MAX_PARENTS if max_parents is None else min(max_parents, MAX_PARENTS)
        for parent, child in np.argwhere(self.required & ~self.allowed):
            raise InvalidInputError(
                f"{names[parent]} -> {names[child]} is both required and forbidden. Drop one."
            )
        for child in np.flatnonzero(self.required.sum(0) > self.max_parents).tolist():
            raise InvalidInputError(
                f"{names[child]!r} is required to have {self.required[:, child].sum()} parents, "
                f"but max_parents is {self.max_parents}. Raise it, or require fewer."
            )
        topological_order(named(names, parents_of(self.required)))

    @property
    def has_arrows(self) -> bool:
        return bool(self.required.any()) or (~self.allowed).sum() > len(self.names)

    def _matrix(self, arrows: Iterable[Arrow]) -> np.ndarray:
        lookup, matrix = Names(self.names), np.zeros((len(self.names),) * 2, bool)
        for arrow in arrows:
            ends = [slice(None) if end == "*" else lookup.index(end) for end in arrow]
            if ends[0] == ends[1]:
                raise InvalidInputError(f"{arrow[0]} -> {arrow[1]} needs two different ends.")
            matrix[ends[0], ends[1]] = True
        np.fill_diagonal(matrix, False)
        return matrix


def parents_of(arrows: np.ndarray) -> Parents:
    return [tuple(np.flatnonzero(column).tolist()) for column in arrows.T]


def named(names: Sequence[str], parents: Parents) -> dict[str, list[str]]:
    return {name: [names[p] for p in above] for name, above in zip(names, parents, strict=True)}


def stated_parents(
    structure: Any, names: Sequence[str], constraints: Constraints
) -> Parents | None:
    """The parents that a network or a mapping gives, or None where a search is named."""
    if isinstance(structure, str):
        if structure not in SEARCHES:
            raise InvalidInputError(
                f"There is no structure search {structure!r}. {suggest(structure, SEARCHES)}"
            )
        if structure == CHOW_LIU and (constraints.has_arrows or not constraints.max_parents):
            raise InvalidInputError(
                "Chow-Liu takes no required or forbidden arrows, and no latent variables. "
                "Use hill-climb with max_parents 1."
            )
        return None
    if constraints.has_arrows:
        raise InvalidInputError(
            "Required and forbidden arrows guide a search, but the structure is given. Drop either."
        )
    if not isinstance(structure, Mapping):
        structure = {variable.name: variable.parents for variable in structure.variables}
    lookup, parents = Names(names), [tuple[int, ...]() for _ in names]
    for child, above in structure.items():
        listed = [above] if isinstance(above, str) else above
        parents[lookup.index(child)] = tuple(map(lookup.index, listed))
        if len(listed) > constraints.max_parents:
            raise InvalidInputError(
                f"{child!r} is given {len(listed)} parents, and max_parents is "
                f"{constraints.max_parents}. Give it fewer."
            )
    topological_order(named(names, parents))
    return parents


def as_table(data: Any) -> Table:
    """From a table, a file's path, or columns by name."""
    if isinstance(data, str | os.PathLike):
        return read_table(data)
    table = data if isinstance(data, Table) else Table.from_columns(data)
    if not len(table):
        raise InvalidInputError(f"{table.name} has no rows. Add the data.")
    return table


def unused_columns(table: Table, names: Iterable[str]) -> list[str]:
    """A note, if the table has columns that match none of the names."""
    used = {table.column_names.find(name) for name in names}
    extra = [name for position, name in enumerate(table.names) if position not in used]
    return [f"Ignored columns that match no variable: {', '.join(extra)}."] if extra else []
