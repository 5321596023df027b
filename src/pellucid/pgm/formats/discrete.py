"""A discrete network as the plain data of Pellucid's own YAML and JSON."""

import itertools
from collections.abc import Sequence
from typing import Any

import msgspec

from pellucid.errors import InvalidInputError
from pellucid.pgm.formats.draft import Draft, LabelledRows, LineError
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.names import Names
from pellucid.pgm.network import Network, NodeError

_Row = list[Any] | dict[str, Any]


class _Variable(msgspec.Struct, forbid_unknown_fields=True):
    states: list[str | int | bool]
    parents: list[str] | str = []
    table: _Row | None = None
    default: _Row | None = None
    description: str = ""


class Header(msgspec.Struct, forbid_unknown_fields=True):
    """What discrete and Gaussian networks have in common."""

    variables: dict[str, Any]
    name: str = ""
    description: str = ""
    learned_structure: bool = False


def from_data(data: object) -> Network:
    header = structured(data, Header)
    draft = Draft(header.name, header.learned_structure)
    # Plain data has no lines, so each variable's number stands in until a fault needs its name.
    names = list(header.variables)
    try:
        for number, node in enumerate(names):
            _add(draft, node, header.variables[node], number)
        return draft.build()
    except LineError as error:
        raise NodeError(error.message, names[error.line]) from None


def _add(draft: Draft, node: str, data: object, number: int) -> None:
    try:
        variable = structured(data, _Variable)
        states = [str(s).lower() if isinstance(s, bool) else str(s) for s in variable.states]
        draft.declare(node, states, number)
        _define(draft, node, variable, number)
    except LineError:
        raise
    except InvalidInputError as error:
        raise NodeError(f"In {node!r}: {error}", node) from None


def _define(draft: Draft, node: str, variable: _Variable, number: int) -> None:
    parents = [variable.parents] if isinstance(variable.parents, str) else variable.parents
    table, states = variable.table, draft.states[node]
    if table is not None and (isinstance(table, list) or not parents):
        draft.define_flat(node, parents, _row(table, states), number)
        return
    rows = LabelledRows()
    for key, row in (table or {}).items():
        labels = [label.strip() for label in key.split(",")] if len(parents) > 1 else [key]
        rows.rows.append((labels, _row(row, states), number))
    if variable.default is not None:
        rows.default = _row(variable.default, states)
    draft.define_rows(node, parents, rows, number)


def _row(row: object, states: Names) -> Sequence[object]:
    """A list of numbers, or numbers by state, where a state that is left out has 0."""
    if isinstance(row, list):
        return row
    if not isinstance(row, dict):
        raise InvalidInputError("Write each row as a list, like [0.2, 0.8].")
    by_position = states.by_position(row)
    return [by_position.get(position, 0) for position in range(len(states.exact))]


def to_data(network: Network) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for variable in network.variables:
        axes = [network[parent].states for parent in variable.parents]
        table: Any = variable.table.reshape(-1, len(variable.states)).tolist()
        if not axes:
            table = table[0]
        elif all("," not in s and s == s.strip() for states in axes for s in states):
            table = dict(zip(map(", ".join, itertools.product(*axes)), table, strict=True))
        parents = {"parents": list(variable.parents)} if axes else {}
        variables[variable.name] = {"states": list(variable.states), **parents, "table": table}
    return header_data(network.name, network.learned_structure, variables)


def header_data(name: str, learned_structure: bool, variables: dict[str, Any]) -> dict[str, Any]:
    fields = {"name": name, "learned_structure": learned_structure, "variables": variables}
    return {key: value for key, value in fields.items() if value}
