"""Writing BIF and Hugin files that other tools can read."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial

from pellucid.pgm.formats.words import LEARNED_PROPERTY
from pellucid.pgm.network import Network, Variable

# The names that both pyAgrum and pgmpy take. Neither reads a quoted name in BIF.
_WORD = r"[A-Za-z_]\w*|[0-9]+[A-DF-Za-df-z_]\w*"
_BIF_WORD = rf"[A-Za-z_][\w.-]*|{_WORD}"
_BIF_STATE = rf"-?[0-9]+|{_BIF_WORD}"
_HUGIN_STATE = r"[\w<>=+*/.:%&@#$!?^~\[\]-]+"
_KEYWORDS = {
    *("network", "variable", "probability", "property", "type", "discrete", "default", "table"),
    *("net", "node", "potential", "data", "continuous", "decision", "utility"),
    *("class", "instance", "function", "temporal"),
}
_SIGNS = {"<": "lt_", ">": "gt_", "=": "eq_", "+": "_plus", "%": "_pct"}


def write_bif(network: Network) -> tuple[str, list[str]]:
    """The file, and a note for each name that the format made us change."""
    network, notes = _portable(network, _BIF_WORD, _BIF_STATE)
    lines = [f"network {network.name} {{"]
    if network.learned_structure:
        lines.append(f"  property {LEARNED_PROPERTY} true;")
    lines.append("}")
    for variable in network.variables:
        states = f"[ {len(variable.states)} ] {{ {', '.join(variable.states)} }}"
        lines += [f"variable {variable.name} {{", f"  type discrete {states};", "}"]
    for variable in network.variables:
        given = f" | {', '.join(variable.parents)}" if variable.parents else ""
        lines.append(f"probability ( {variable.name}{given} ) {{")
        combinations = itertools.product(*(network[name].states for name in variable.parents))
        for labels, row in zip(combinations, _rows(variable, ", "), strict=True):
            lines.append(f"  ({', '.join(labels)}) {row};" if labels else f"  table {row};")
        lines.append("}")
    return "\n".join(lines) + "\n", notes


def write_hugin(network: Network) -> tuple[str, list[str]]:
    """The file, and a note for each name that the format made us change."""
    network, notes = _portable(network, _WORD, _HUGIN_STATE)
    lines = ["net", "{", f'  name = "{network.name}";']
    if network.learned_structure:
        lines.append(f'  {LEARNED_PROPERTY} = "true";')
    lines.append("}")
    for variable in network.variables:
        states = " ".join(f'"{state}"' for state in variable.states)
        lines += [f"node {variable.name}", "{", f"  states = ( {states} );", "}"]
    for variable in network.variables:
        given = f" | {' '.join(variable.parents)}" if variable.parents else ""
        groups = [f"( {row} )" for row in _rows(variable, " ")]
        for size in reversed(variable.table.shape[:-1]):
            starts = range(0, len(groups), size)
            groups = ["(" + "\n    ".join(groups[at : at + size]) + ")" for at in starts]
        lines += [f"potential ( {variable.name}{given} )", "{", f"  data = {groups[0]};", "}"]
    return "\n".join(lines) + "\n", notes


def _rows(variable: Variable, separator: str) -> Iterator[str]:
    for row in variable.table.reshape(-1, len(variable.states)).tolist():
        yield separator.join(map(repr, row))


def _legal(allowed: str, name: str) -> str:
    """The name if it matches `allowed`, or else the nearest plain word."""
    if re.fullmatch(allowed, name, re.ASCII) and name not in _KEYWORDS:
        return name
    plain = "".join(
        _SIGNS.get(character, character)
        for character in unicodedata.normalize("NFKD", name)
        if not unicodedata.combining(character)
    )
    plain = re.sub(r"(?<!\w)-(?=\w)", "minus_", plain)
    word = re.sub(r"[\W_]+", "_", plain, flags=re.ASCII).strip("_")
    return word if re.fullmatch(_WORD, word) and word not in _KEYWORDS else f"_{word}"


def _portable(network: Network, variable_name: str, state_name: str) -> tuple[Network, list[str]]:
    names = _renamed(network.names, variable_name)
    notes = [f"Renamed {old!r} to {new!r}." for old, new in names.items() if old != new]
    variables = []
    for variable in network.variables:
        states = _renamed(variable.states, state_name)
        if changes := [f"{old!r} to {new!r}" for old, new in states.items() if old != new]:
            notes.append(f"Renamed states of {variable.name!r}: {', '.join(changes)}.")
        parents = [names[parent] for parent in variable.parents]
        variables.append(Variable(names[variable.name], states.values(), parents, variable.table))
    name = _legal(_WORD, network.name or "unnamed")
    return Network(variables, name, network.learned_structure), notes


def _renamed(names: Sequence[str], allowed: str) -> dict[str, str]:
    """Legal names stay as they are, and the others get distinct legal ones."""
    legal = partial(_legal, allowed)
    taken = {name for name in names if legal(name) == name}
    renamed, serial = {}, itertools.count(2)
    for name in names:
        new = legal(name)
        while new != name and new in taken:
            new = f"{legal(name)}_{next(serial)}"
        taken.add(new)
        renamed[name] = new
    return renamed
