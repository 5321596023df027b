"""The Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import re
from functools import cache
from typing import Any

from pellucid.pgm.formats.draft import Definition, Draft, LabelledRows, LineError, not_modelled
from pellucid.pgm.formats.grammar import QUOTED, parse, unquote, without_comments
from pellucid.pgm.network import Network

LEARNED_PROPERTY = "learned_structure"

# A run of rows, or a list of names, is one token: a token for each number is 30 times slower.
_NAMES = rf'(?:[^"();{{}}]++|{QUOTED})*+'
_LABELS = rf"\({_NAMES}\)"
_GRAMMAR = rf"""
start: (network | variable | probability)*
network: "network"i NAME* "{{" PROPERTY* "}}" ";"?
variable: "variable"i NAME "{{" (type | PROPERTY)* "}}" ";"?
type: "type"i NAME SIZE? STATES? ";"?
probability: "probability"i FAMILY "{{" (ROWS | TABLE | DEFAULT | PROPERTY)* "}}" ";"?

NAME: /{QUOTED}|[^\s"{{}}()\[\];,|]+/
SIZE: /\[\s*[0-9]{{1,9}}\s*\]/
STATES: /\{{(?:[^"{{}}]++|{QUOTED})*+\}}/
FAMILY: /{_LABELS}/
ROWS: /(?:{_LABELS}[^;(){{}}]*+;\s*+)++/
TABLE: /table\b[^;(){{}}]*+;/i
DEFAULT: /default\b[^;(){{}}]*+;/i
PROPERTY.2: /property\b(?:[^";\n]++|{QUOTED})*+;?/i
%ignore /\s+/
"""
_ROW = re.compile(rf"(\(({_NAMES})\)([^;]*);\s*)")
_WORD = re.compile(rf'{QUOTED}|[^\s",|]+')


def read(text: str) -> Network:
    if "//" in text or "/*" in text:
        text = without_comments(text, r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
    draft = Draft()
    splitters = cache(_names), cache(_words)  # Large networks repeat most of their rows.
    block: Any
    for block in parse(_GRAMMAR, text, "BIF").children:
        if block.data == "network":
            names = [unquote(token) for token in block.children if token.type == "NAME"]
            draft.name = " ".join(names)
            draft.learned_structure = any(
                LEARNED_PROPERTY in t for t in block.children[len(names) :]
            )
        elif block.data == "variable":
            _declare(draft, *block.children)
        else:
            _define(draft, *splitters, *block.children)
    return draft.build()


def _declare(draft: Draft, name: Any, *parts: Any) -> None:
    node = unquote(name)
    types = [part.children for part in parts if not isinstance(part, str)]
    if len(types) != 1:
        raise LineError(
            name.line, f"{node!r} needs one type, like: type discrete [2] {{ yes, no }};"
        )
    kind, *details = types[0]
    if kind.lower() != "discrete":
        raise not_modelled(kind.line, node, f"of the type {kind[:40]!r}")
    inside = {token.type: token[1:-1] for token in details}
    states = _names(inside.get("STATES", ""), size := int(inside.get("SIZE", 0)))
    if size and size != len(states):
        raise LineError(
            kind.line,
            f"{node!r} declares {size:,} states but lists {len(states)}. Make them agree.",
        )
    draft.declare(node, states, name.line)


def _define(
    draft: Draft, split_labels: Any, split_numbers: Any, family: Any, *entries: Any
) -> None:
    if not (names := [unquote(word) for word in _WORD.findall(family[1:-1])]):
        raise LineError(family.line, "This table names no variable. Write: probability ( A | B ).")
    node, *parents = names
    table = LabelledRows(draft, node, parents)
    for entry in entries:
        if entry.type == "ROWS":
            line = entry.line
            for row, labels, numbers in _ROW.findall(entry):
                table.rows.append(
                    (split_labels(labels, len(parents)), split_numbers(numbers), line)
                )
                line += row.count("\n")
        elif entry.type == "TABLE":
            words = _words(entry[len("table") : -1])
            draft.define_flat(node, parents, words, entry.line, child_slowest=True)
        elif entry.type == "DEFAULT":
            table.default = _words(entry[len("default") : -1])
        elif function := re.match(r"property\s+(function\s+\w+)", entry):
            # Its rows are parameters of a formula, and tools disagree on which.
            raise not_modelled(entry.line, node, f"given by {function[1]!r} and not by its rows")
    if table.rows or not any(entry.type == "TABLE" for entry in entries):
        draft.define(node, Definition(parents, family.line, table.fill, table.row_line))


def _words(numbers: str) -> list[str]:
    return numbers.replace(",", " ").split()


def _names(text: str, expected: int) -> list[str]:
    """Names parted by commas or spaces. Between commas, a name can have spaces of its own."""
    if '"' in text:
        return [unquote(word) for word in _WORD.findall(text)]
    names = _words(text)
    if len(names) > expected and (expected or "," in text):
        return [name.strip() for name in text.split(",")]
    return names
