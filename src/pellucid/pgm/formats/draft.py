"""What every network reader shares: declarations with their lines, made into a network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError, suggest
from pellucid.pgm.names import Names
from pellucid.pgm.network import (
    MAX_PARENTS,
    MAX_TABLE_ENTRIES,
    MAX_VARIABLES,
    Network,
    NodeError,
    Variable,
)
from pellucid.pgm.parameters import Floats

AGRUM_ORDER = (
    "aGrUM wrote this file, so its tables were read with the first parent varying fastest."
)

Shape = tuple[int, ...]


class LineError(InvalidInputError):
    """A fault at one line of a file."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
        self.line, self.message = line, message


def not_modelled(line: int, name: str, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"line {line}: {name!r} is {what}, which Pellucid does not model. "
        "Remove it, or make it a chance node with a full table."
    )


def too_many_variables() -> LimitExceededError:
    return LimitExceededError(f"A network can have {MAX_VARIABLES:,} variables. Split this one.")


def numbers(words: Sequence[object], node: str) -> Floats:
    try:
        return np.array(words, np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise NodeError(
            f"Expected numbers for {node!r}, in rows of one length ({str(error)[:120]}). "
            "Write them like 0.25.",
            node,
        ) from None


def flat_table(node: str, words: Sequence[object], child_slowest: bool, shape: Shape) -> Floats:
    """A table written as one run of numbers, with the last parent varying faster than the first."""
    values = numbers(words, node)
    if values.size != math.prod(shape):
        raise NodeError(
            f"The table of {node!r} has {values.size:,} numbers, but its states and parents "
            f"call for {math.prod(shape):,}. Give one for each combination.",
            node,
        )
    return values.reshape(shape[-1], -1).T if child_slowest else values.reshape(-1, shape[-1])


@dataclass
class Definition:
    """`fill` makes the table only once the sizes of all tables are known to be within limits."""

    parents: Sequence[str]
    line: int
    fill: Callable[[Shape], Floats]
    row_line: Callable[[int], int | None] = lambda row: None


@dataclass
class Draft:
    name: str = ""
    learned_structure: bool = False
    notes: list[str] = field(default_factory=list)
    states: dict[str, Sequence[str]] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)

    def declare(self, node: str, states: Sequence[str], line: int) -> None:
        if not node:
            raise LineError(line, "This variable has no name. Give it one.")
        if node in self.states:
            raise LineError(line, f"{node!r} is declared twice. Rename or remove one.")
        if not states or len(set(states)) < len(states) or "" in states:
            raise LineError(line, f"{node!r} needs at least one state, each with its own name.")
        if len(self.states) == MAX_VARIABLES:
            raise too_many_variables()
        self.states[node], self.lines[node] = states, line

    def define(self, node: str, definition: Definition) -> None:
        if node in self.definitions:
            raise LineError(definition.line, f"{node!r} has a second table. Remove one.")
        self.definitions[node] = definition

    def define_flat(
        self,
        node: str,
        parents: Sequence[str],
        words: Sequence[object],
        line: int,
        child_slowest: bool = False,
    ) -> None:
        fill = partial(flat_table, node, words, child_slowest)
        self.define(node, Definition(parents, line, fill))

    def build(self) -> Network:
        shapes = self._shapes()
        try:
            variables = [
                Variable(node, states, definition.parents, definition.fill(shapes[node]))
                for node, states in self.states.items()
                for definition in [self.definitions[node]]
            ]
            return Network(variables, self.name, self.learned_structure, self.notes)
        except NodeError as error:
            culprit = self.definitions[error.variable]
            row_line = None if error.row is None else culprit.row_line(error.row)
            raise LineError(row_line or culprit.line, str(error)) from None

    def _shapes(self) -> dict[str, Shape]:
        shapes, entries = {}, 0
        for node, definition in self.definitions.items():
            family = (*definition.parents, node)
            for name in family:
                if name not in self.states:
                    raise LineError(
                        definition.line,
                        f"The table of {node!r} names {name!r}, which is not declared. "
                        + suggest(name, self.states),
                    )
            shapes[node] = tuple(len(self.states[name]) for name in family)
            entries += math.prod(shapes[node][: MAX_PARENTS + 1])
            if entries > MAX_TABLE_ENTRIES or len(definition.parents) > MAX_PARENTS:
                raise LimitExceededError(
                    f"With {node!r}, the network passes the limit of "
                    f"{MAX_TABLE_ENTRIES:,} table entries or {MAX_PARENTS} parents a variable. "
                    "Group parents under intermediate variables."
                )
        for node, line in self.lines.items():
            if node not in shapes:
                raise LineError(line, f"{node!r} has no table. Give it one.")
        return shapes


class LabelledRows:
    """A table whose rows say which parent states they are for, in any order."""

    def __init__(self, draft: Draft, node: str, parents: Sequence[str]) -> None:
        self._draft, self._node, self._parents = draft, node, parents
        self.rows: list[tuple[Sequence[str], Sequence[object], int]] = []  # Labels, words, line.
        self.default: Sequence[object] | None = None
        self._lines: dict[int, int] = {}

    def row_line(self, row: int) -> int | None:
        return self._lines.get(row)

    def fill(self, shape: Shape) -> Floats:
        node, width, count = self._node, shape[-1], math.prod(shape[:-1])
        for labels, words, line in self.rows:
            if len(labels) != len(self._parents) or len(words) != width:
                raise LineError(
                    line,
                    f"A row of {node!r} has {len(labels)} parent states and {len(words)} "
                    f"numbers. It needs {len(self._parents)} and {width}.",
                )
        all_labels, all_words, lines = zip(*self.rows, strict=True) if self.rows else ((), (), ())
        places = np.zeros(len(lines), np.intp)
        for parent, size, column in zip(
            self._parents, shape, zip(*all_labels, strict=True), strict=False
        ):
            places = places * size + self._positions(parent, column, lines)
        self._lines = dict(zip(places.tolist(), lines, strict=True))
        if len(self._lines) < len(lines):
            labels, _, line = self.rows[np.flatnonzero(np.bincount(places)[places] > 1)[-1]]
            raise LineError(line, f"{node!r} has two rows for ({', '.join(labels)}). Remove one.")
        if self.default is None and len(self._lines) < count:
            raise self._missing_row(shape)
        table = np.empty((count, width))
        if self.default is not None:
            table[:] = flat_table(node, self.default, False, (width,))
        table[places] = flat_table(node, all_words, False, (len(lines), width))
        return table

    def _positions(self, parent: str, labels: Sequence[str], lines: Sequence[int]) -> list[int]:
        states, position = Names(self._draft.states[parent], f"state of {parent!r}"), {}
        for label in dict.fromkeys(labels):
            try:
                position[label] = states.index(label)
            except InvalidInputError as error:
                message = f"In the table of {self._node!r}: {error}"
                raise LineError(lines[labels.index(label)], message) from None
        return [position[label] for label in labels]

    def _missing_row(self, shape: Shape) -> NodeError:
        if not self.rows:
            return NodeError(f"The table of {self._node!r} is empty. Fill it in.", self._node)
        row = next(row for row in range(len(self._lines) + 1) if row not in self._lines)
        states = zip(self._parents, map(int, np.unravel_index(row, shape[:-1])), strict=True)
        given = ", ".join(f"{name}={self._draft.states[name][state]}" for name, state in states)
        return NodeError(
            f"The table of {self._node!r} has no row for {given}. Add it, or a default row.",
            self._node,
        )
