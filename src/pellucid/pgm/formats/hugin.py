"""Hugin's NET language: discrete networks, and networks whose nodes are all continuous."""

import itertools
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from pellucid.pgm.formats.draft import Draft, LineError, not_modelled
from pellucid.pgm.formats.words import (
    LEARNED_PROPERTY,
    QUOTED,
    check_block_count,
    unexpected,
    unquote,
    without_comments,
)
from pellucid.pgm.network import Network, NodeError

if TYPE_CHECKING:
    from pellucid.pgm.gaussian import GaussianNetwork

_GRAMMAR = r"""
start: _block* | "class" NAME "{" (_block | attribute)* "}"
_block: net | node | potential | instance
net: "net" attributes
node: KIND+ NAME attributes
potential: "potential" FAMILY attributes
instance: "instance" NAME /:[^{]*+/ attributes
attributes: "{" attribute* "}"
attribute: NAME VALUE

KIND.2: /(?:discrete|continuous|node|decision|utility|function|temporal)\b(?=\s++[^\s={])/
NAME: /[^\s"{}();=|:]+/
FAMILY: /\([^()]*+\)/
VALUE: /=(?:[^";{}=]++|==?(?<=[<>!=]=)|"(?:[^"\\]|\\.)*+")*+;/
%ignore /\s+/
"""
_NUMBER = r"(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+"
_TERM = re.compile(rf"\s*+([-+]?)\s*+(?:([-+]?{_NUMBER})\s*+(?:\*\s*+([\w.]++))?|([\w.]++))\s*+")

Attributes = Mapping[str, str]
Potential = tuple[str, list[str], str, int]  # The node, its parents, its data and its line.


def read(text: str) -> "Network | GaussianNetwork":
    draft = Draft()
    continuous: dict[str, int] = {}
    potentials: list[Potential] = []
    for block in _blocks(without_comments(text, "%.*")):
        if isinstance(block, str) or block.data == "attribute":
            continue
        *head, body = block.children
        attributes = {str(item.children[0]): item.children[1][1:-1] for item in body.children}
        if block.data == "net":
            draft.name = unquote(attributes.get("name", "").strip())
            draft.learned_structure = attributes.get(LEARNED_PROPERTY, "").strip() == '"true"'
        elif block.data == "instance":
            raise not_modelled(head[0].line, str(head[0]), "an instance of another network")
        elif block.data == "potential":
            potentials.append(_potential(head[0], attributes))
        elif other := [
            kind for kind in head[:-1] if kind not in ("discrete", "continuous", "node")
        ]:
            raise not_modelled(head[-1].line, str(head[-1]), f"a {other[0]} node")
        elif "continuous" in head[:-1]:
            continuous[str(head[-1])] = head[-1].line
        else:
            draft.declare(str(head[-1]), _states(attributes), head[-1].line)
    if continuous and draft.states:
        node, line = next(iter(continuous.items()))
        raise not_modelled(line, node, "a continuous node among discrete ones")
    if continuous:
        return _gaussian(draft, continuous, potentials)
    for node, parents, data, line in potentials:
        draft.define_flat(node, parents, data.replace("(", " ").replace(")", " ").split(), line)
    return draft.build()


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def _blocks(text: str) -> list[Any]:
    check_block_count(text)
    try:
        return _parser().parse(text).children
    except UnexpectedToken as error:
        raise unexpected(error.line, error.token, "Hugin") from None
    except UnexpectedCharacters as error:
        raise unexpected(error.line, text[error.pos_in_stream :], "Hugin") from None


def _potential(family: Any, attributes: Attributes) -> Potential:
    children, _, parents = family[1:-1].partition("|")
    if len(children.split()) != 1:
        raise LineError(
            family.line, "A potential must be for one node. Write: potential (A | B C)."
        )
    node = children.strip()
    if "data" not in attributes and "model_data" in attributes:
        raise not_modelled(family.line, node, "given by an expression")
    return node, parents.split(), attributes.get("data", ""), family.line


def _states(attributes: Attributes) -> list[str]:
    """The labels. Numbered, interval and Boolean nodes may leave them empty."""
    words = re.findall(rf'{QUOTED}|[^\s(),"]+', attributes.get("states", ""))
    if any(labels := [unquote(word) for word in words]):
        return labels
    values = re.findall(r"[^\s()]+", attributes.get("state_values", ""))
    subtype = attributes.get("subtype", "").strip()
    if subtype == "interval":
        return [f"{low} - {high}" for low, high in itertools.pairwise(values)]
    if subtype == "boolean":
        return ["false", "true"]
    return values or [str(index) for index in range(len(labels))]


def _gaussian(
    draft: Draft, lines: dict[str, int], potentials: list[Potential]
) -> "GaussianNetwork":
    from pellucid.pgm.gaussian import GaussianNetwork, GaussianVariable

    variables = {}
    for node, parents, data, line in potentials:
        if node not in lines or node in variables:
            raise LineError(line, f"{node!r} must be declared, and have exactly one potential.")
        lines[node] = line
        normal = re.fullmatch(rf"\s*+normal\s*+\(([^,]++),\s*+({_NUMBER})\s*+\)\s*+", data, re.I)
        weights = _linear_terms(normal[1], parents) if normal else None
        if not normal or weights is None:
            raise LineError(
                line, f"Write the data of {node!r} as normal(1.5 + 2 * Parent, variance)."
            )
        variables[node] = GaussianVariable(node, weights.pop(""), weights, float(normal[2]))
    for node, line in lines.items():
        if node not in variables:
            raise LineError(line, f"{node!r} has no potential. Give it one.")
    try:
        return GaussianNetwork(
            [variables[node] for node in lines], draft.name, draft.learned_structure
        )
    except NodeError as error:
        raise LineError(lines[error.variable], str(error)) from None


def _linear_terms(text: str, parents: list[str]) -> dict[str, float] | None:
    """Each parent's weight, and the constant under "". None where the text is no such sum."""
    weights, position = dict.fromkeys(["", *parents], 0.0), 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term or (position and not term[1]):
            return None
        if (parent := term[3] or term[4] or "") not in weights:
            return None
        weights[parent] += float(term[2] or 1) * (-1 if term[1] == "-" else 1)
        position = term.end()
    return weights
