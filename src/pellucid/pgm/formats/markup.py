"""The XML formats: XMLBIF, and GeNIe's XDSL."""

import re
from collections.abc import Sequence
from functools import partial
from typing import cast
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.pgm.formats.draft import (
    AGRUM_ORDER,
    Definition,
    Draft,
    LineError,
    Shape,
    flat_table,
    not_modelled,
)
from pellucid.pgm.formats.source import MAX_NESTING
from pellucid.pgm.network import ROW_SUM_TOLERANCE, Network, NodeError
from pellucid.pgm.parameters import Floats

MAX_XML_TAGS = 1_000_000


class _Builder(TreeBuilder):
    """Lower-cases names, bounds the tree, and notes each element's line as an attribute."""

    def __init__(self) -> None:
        super().__init__()
        self.reader = DefusedXMLParser(target=self)
        self.reader.parser.specified_attributes = True  # A DTD's defaults could multiply the size.
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        line = self.reader.parser.CurrentLineNumber
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitExceededError(
                f"line {line}: The XML is nested over {MAX_NESTING} levels deep. "
                "Save the network again from its editor."
            )
        lowered = {key.lower(): value for key, value in attributes.items()}
        return super().start(tag.rpartition("}")[2].lower(), lowered | {" line": str(line)})

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2].lower())


def read(text: str) -> Network:
    if text.count("<") > MAX_XML_TAGS:
        raise LimitExceededError(f"The XML has over {MAX_XML_TAGS:,} tags. Convert it to BIF.")
    # The text is already decoded, and JavaBayes writes a declaration that is not valid XML.
    text = re.sub(r"(?i)\A(\s*)<\?xml[^>]*>", r"\1", text)
    reader = _Builder().reader
    try:
        reader.feed(text)
        root = cast(Element, reader.close())
    except DefusedXmlException:
        raise UnsupportedError(
            "XML entities are refused, as they can expand without bound. Write their text in place."
        ) from None
    except ParseError as error:
        reason = str(error).partition(":")[0]
        raise LineError(
            error.position[0], f"This is not valid XML ({reason}). Correct it."
        ) from None
    if root.tag == "smile":
        return _read_xdsl(root)
    if len(networks := list(root.iter("network"))) != 1:
        raise InvalidInputError(
            f"Expected GeNIe's <smile> or one XMLBIF <NETWORK>, but <{root.tag}> holds "
            f"{len(networks)}. Save one network in either format."
        )
    return _read_xmlbif(networks[0])


def _line(element: Element) -> int:
    return int(element.attrib[" line"])


def _texts(element: Element, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in element if child.tag in tags]


def _text(element: Element, tag: str) -> str:
    return " ".join(_texts(element, tag))


def _read_xmlbif(network: Element) -> Network:
    draft = Draft(_text(network, "name"))
    for element in network:
        line = _line(element)
        if element.tag == "variable":
            node = _text(element, "name")
            kind = (element.get("type") or _text(element, "type") or "nature").lower()
            if kind not in ("nature", "chance", "discrete"):
                raise not_modelled(line, node, f"a {kind} node")
            draft.declare(node, _texts(element, "outcome", "value"), line)
        elif element.tag in ("definition", "probability"):
            node, words = _text(element, "for"), _text(element, "table").split()
            before_0_3 = element.tag == "probability"
            draft.define_flat(node, _texts(element, "given"), words, line, before_0_3)
    return draft.build()


def _read_xdsl(root: Element) -> Network:
    writer = next((genie.get("app", "") for genie in root.iterfind("extensions/genie")), "")
    # aGrUM 3.3 orders tables against the standard. What its other releases do is unchecked.
    by_agrum = writer.startswith("aGrUM 3.3.")
    draft = Draft(root.get("id", ""), notes=[AGRUM_ORDER] if by_agrum else [])
    for element in root.iterfind("dynamic/*"):
        raise not_modelled(_line(element), element.get("id", ""), "a temporal node")
    for element in root.iterfind("nodes/*"):
        node, line = element.get("id", ""), _line(element)
        if element.tag not in ("cpt", "deterministic", "noisymax") or element.get("dynamic"):
            kind = "temporal" if element.get("dynamic") else element.tag
            raise not_modelled(line, node, f"a node of the type {kind!r}")
        states = [state.get("id", "") for state in element.iterfind("state")]
        parents = _text(element, "parents").split()[:: -1 if by_agrum else 1]
        if len(parents) > 1 and writer.startswith("aGrUM") and not by_agrum:
            raise UnsupportedError(
                f"line {line}: {writer[:40]} may have written the rows of {node!r} in its own "
                "order, and not GeNIe's. Save the network from there as BIF."
            )
        draft.declare(node, states, line)
        if element.tag == "cpt":
            draft.define_flat(node, parents, _text(element, "probabilities").split(), line)
        elif element.tag == "deterministic":
            results = _text(element, "resultingstates").split()
            fill = partial(_deterministic, node, states, results)
            draft.define(node, Definition(parents, line, fill))
        else:
            draft.define(node, Definition(parents, line, partial(_noisy_max, node, element)))
    return draft.build()


def _deterministic(node: str, states: Sequence[str], results: list[str], shape: Shape) -> Floats:
    position = {state: index for index, state in enumerate(states)}
    if len(results) != np.prod(shape[:-1]) or not position.keys() >= set(results):
        raise NodeError(
            f"{node!r} needs one of its own states for each combination of its parents' states.",
            node,
        )
    table = np.zeros((len(results), len(states)))
    table[np.arange(len(results)), [position[result] for result in results]] = 1
    return table


def _noisy_max(node: str, element: Element, shape: Shape) -> Floats:
    """Each parent state, and the leak, proposes a state; the one declared earliest wins.

    There is a row of parameters for each state of each parent, in the order that `strengths`
    lists them, and a last one for the leak.
    """
    *sizes, width = shape
    rows = flat_table(node, _text(element, "parameters").split(), False, (sum(sizes) + 1, width))
    if not (rows >= 0).all() or not (abs(rows.clip(max=2).sum(1) - 1) <= ROW_SUM_TOLERANCE).all():
        raise NodeError(
            f"Each row of the parameters of {node!r} must sum to 1. Correct them.", node
        )
    strengths = _text(element, "strengths").split()
    no_stronger = rows[:, ::-1].cumsum(axis=1)[:, ::-1]
    joint, start = no_stronger[-1], 0
    for size in sizes:
        states = [str(state) for state in range(size)]
        order = strengths[start : start + size] if strengths else states
        if sorted(order) != sorted(states):
            raise NodeError(f"The strengths of {node!r} must list each parent state once.", node)
        by_state = no_stronger[start + np.argsort([int(state) for state in order])]
        joint = joint[..., None, :] * by_state
        start += size
    return np.maximum(-np.diff(joint, axis=-1, append=0), 0)
