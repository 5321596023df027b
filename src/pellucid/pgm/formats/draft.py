"""What every network reader shares: declarations with their lines, made into a network."""

import itertools
import math
from collections import Counter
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
    describe_row,
    too_many_variables,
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


def flat_table(node: str, words: Sequence[object], child_slowest: bool, shape: Shape) -> Floats:
    """A table written as one run of numbers, with the last parent varying faster than the first."""
    try:
        values = np.array(words, np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise NodeError(
            f"Expected numbers for {node!r}, in rows of one length ({str(error)[:120]}). "
            "Write them like 0.25.",
            node,
        ) from None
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
    states: dict[str, Names] = field(default_factory=dict)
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
        self.states[node], self.lines[node] = Names(states, f"state of {node!r}"), line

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

    def define_rows(
        self, node: str, parents: Sequence[str], table: "LabelledRows", line: int
    ) -> None:
        def fill(shape: Shape) -> Floats:
            return table.fill(node, [(name, self.states[name]) for name in parents], shape)

        self.define(node, Definition(parents, line, fill, table.row_line))

    def build(self) -> Network:
        shapes = self._shapes()
        try:
            variables = []
            for node, states in self.states.items():
                definition = self.definitions[node]
                table = definition.fill(shapes[node])
                variables.append(Variable(node, states.exact, definition.parents, table))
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
            shapes[node] = tuple([len(self.states[name].exact) for name in family])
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

    def __init__(self) -> None:
        self.rows: list[tuple[Sequence[str], Sequence[object], int]] = []  # Labels, words, line.
        self.default: Sequence[object] | None = None
        self._places: list[int] = []  # Of each row, in the table.

    def row_line(self, place: int) -> int | None:
        return self.rows[self._places.index(place)][2] if place in self._places else None

    def fill(self, node: str, parents: Sequence[tuple[str, Names]], shape: Shape) -> Floats:
        width, count = shape[-1], math.prod(shape[:-1])
        for labels, words, line in self.rows:
            if len(labels) != len(parents) or len(words) != width:
                raise LineError(
                    line,
                    f"A row of {node!r} has {len(labels)} parent states and {len(words)} "
                    f"numbers. It needs {len(parents)} and {width}.",
                )
        places = self._places = self._place_rows(node, [states for _, states in parents])
        placed = {place: row[1] for place, row in zip(places, self.rows, strict=True)}
        if len(placed) < len(places):
            [(place, _)] = Counter(places).most_common(1)
            labels, _, line = self.rows[places.index(place, places.index(place) + 1)]
            raise LineError(line, f"{node!r} has two rows for ({', '.join(labels)}). Remove one.")
        if len(placed) == count:
            in_order = itertools.chain.from_iterable(map(placed.__getitem__, range(count)))
            return flat_table(node, list(in_order), False, shape)
        if self.default is None:
            missing = next(place for place in range(count) if place not in placed)
            given = describe_row({name: list(states.exact) for name, states in parents}, missing)
            fault = f"has no row for {given}. Add it, or a default row."
            raise NodeError(
                f"The table of {node!r} {fault if placed else 'is empty. Fill it in.'}", node
            )
        table = np.repeat(flat_table(node, self.default, False, (width,)), count, axis=0)
        table[places] = flat_table(node, list(placed.values()), False, (len(placed), width))
        return table

    def _place_rows(self, node: str, parents: Sequence[Names]) -> list[int]:
        places = [0] * len(self.rows)
        for axis, states in enumerate(parents):
            size = len(states.exact)
            for row, (labels, _, line) in enumerate(self.rows):
                try:
                    places[row] = places[row] * size + states.index(labels[axis])
                except InvalidInputError as error:
                    raise LineError(line, f"In the table of {node!r}: {error}") from None
        return places
