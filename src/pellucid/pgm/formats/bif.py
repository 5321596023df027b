"""The Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from pellucid.pgm.formats.draft import Draft, LabelledRows, LineError, not_modelled
from pellucid.pgm.formats.words import (
    LEARNED_PROPERTY,
    QUOTED,
    check_block_count,
    unexpected,
    unquote,
    without_comments,
)
from pellucid.pgm.network import Network

# Blocks do not nest, so one pattern reads any statement. A lark grammar took most of the time.
_NAME = rf'(?:{QUOTED}|[^\s"{{}}()\[\];,|]++)'
_NAMES = rf'(?:[^"();{{}}]++|{QUOTED})*+'
_NUMBERS = r"[^;(){}]*+"
_STATEMENT = re.compile(
    rf"""(?:
      (?P<row>          \( (?P<labels>{_NAMES}) \) (?P<numbers>{_NUMBERS}) ; )
    | (?P<end>          \}} \s*+ ;? )
    | (?P<probability>  (?i:probability) \s*+ \( (?P<family>{_NAMES}) \) \s*+ \{{ )
    | (?P<variable>     (?i:variable)\b \s*+ (?P<name>{_NAME}) \s*+ \{{ )
    | (?P<type>         (?i:type)\b \s*+ (?P<kind>{_NAME}) \s*+
                        (?: \[ \s*+ (?P<size>[0-9]{{1,9}}) \s*+ \] \s*+ )?
                        (?: \{{ (?P<states>(?:[^"{{}}]++|{QUOTED})*+) \}} \s*+ )? ;? )
    | (?i:table)\b      (?P<table>{_NUMBERS}) ;
    | (?i:default)\b    (?P<default>{_NUMBERS}) ;
    | (?i:property)\b   (?P<property>(?:[^";\n]++|{QUOTED})*+) ;?
    | (?i:network)\b    (?P<network>(?:\s*+{_NAME})*+) \s*+ \{{
    | \S | \Z
    ) \s*+""",
    re.VERBOSE,
)
_CONTENTS: dict[str | None, set[str]] = {
    "network": {"property"},
    "variable": {"type", "property"},
    "probability": {"row", "table", "default", "property"},
}
_WORD = re.compile(rf'{QUOTED}|[^\s",|]+')

Statement = re.Match[str]  # Its `lastgroup` says which kind.


def read(text: str) -> Network:
    if "//" in text or "/*" in text:
        text = without_comments(text, r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
    check_block_count(text)
    # Positions in the text stand in for lines, which are counted only for a fault.
    try:
        return _Reader().read(text)
    except LineError as error:
        raise LineError(_line(text, error.line), error.message) from None


class _Reader:
    def __init__(self) -> None:
        self.draft = Draft()
        # Large networks repeat most of their rows.
        self.numbers = cache(_numbers)
        self.splitter = cache(lambda parents: cache(partial(_names, parents)))  # By their number.

    def read(self, text: str) -> Network:
        statements = _STATEMENT.finditer(text)
        for head in statements:
            body = _body(head, statements)
            if head.lastgroup == "probability":
                self.define(head, body)
            elif head.lastgroup == "variable":
                self.declare(head, body)
            elif head.lastgroup == "network":
                self.draft.name = " ".join(_words(head["network"]))
                properties = [_words(statement["property"]) for statement in body]
                self.draft.learned_structure = (LEARNED_PROPERTY, "true") in properties
            elif head[0]:  # The end of the file is an empty statement.
                raise _stray(head)
        return self.draft.build()

    def declare(self, head: Statement, body: Iterator[Statement]) -> None:
        node = unquote(head["name"])
        types = [statement for statement in body if statement.lastgroup == "type"]
        if len(types) != 1:
            raise LineError(
                head.start(), f"{node!r} needs one type, like: type discrete [2] {{ yes, no }};"
            )
        [declared] = types
        if (kind := declared["kind"]).lower() != "discrete":
            line = _line(head.string, declared.start())
            raise not_modelled(line, node, f"of the type {kind[:40]!r}")
        size = int(declared["size"] or 0)
        states = _names(size, declared["states"] or "")
        if size and size != len(states):
            raise LineError(
                declared.start(),
                f"{node!r} declares {size:,} states but lists {len(states)}. Make them agree.",
            )
        self.draft.declare(node, states, head.start())

    def define(self, head: Statement, body: Iterator[Statement]) -> None:
        if not (family := _words(head["family"])):
            raise LineError(
                head.start(), "This table names no variable. Write: probability ( A | B )."
            )
        node, *parents = family
        table, flat, split_labels = LabelledRows(), False, self.splitter(len(parents))
        for statement in body:
            kind = statement.lastgroup
            if kind == "row":
                labels, row = statement.group("labels", "numbers")
                table.rows.append((split_labels(labels), self.numbers(row), statement.start()))
            elif kind == "table":
                flat, numbers = True, _numbers(statement["table"])
                self.draft.define_flat(
                    node, parents, numbers, statement.start(), child_slowest=True
                )
            elif kind == "default":
                if table.default is not None:
                    raise LineError(statement.start(), f"{node!r} has two defaults. Remove one.")
                table.default = _numbers(statement["default"])
            elif function := re.match(r"\s+(function\s+\w+)", statement["property"]):
                # Its rows are parameters of a formula, and tools disagree on which.
                line = _line(head.string, statement.start())
                raise not_modelled(line, node, f"given by {function[1]!r} and not by its rows")
        if table.rows or not flat:
            self.draft.define_rows(node, parents, table, head.start())


def _body(head: Statement, statements: Iterator[Statement]) -> Iterator[Statement]:
    """Take the statements of the block that `head` opens, and its end."""
    allowed = _CONTENTS[head.lastgroup]
    for statement in statements:
        if statement.lastgroup in allowed:
            yield statement
        elif statement.lastgroup == "end":
            return
        else:
            raise _stray(statement)


def _stray(statement: Statement) -> LineError:
    start = statement.start()
    return unexpected(start, statement.string[start : start + 40], "BIF")


def _line(text: str, position: int) -> int:
    """The end of the file is on its last line that is not blank."""
    return text.count("\n", 0, min(position, len(text.rstrip()))) + 1


def _numbers(text: str) -> Sequence[object]:
    words = text.replace(",", " ").split()
    try:
        return tuple(map(float, words))
    except ValueError:
        return words  # The draft says what is wrong with them.


def _words(text: str) -> tuple[str, ...]:
    return tuple(map(unquote, _WORD.findall(text)))


def _names(expected: int, text: str) -> tuple[str, ...]:
    """Names parted by commas or spaces. Between commas, a name can have spaces of its own."""
    if '"' in text:
        return _words(text)
    names = text.replace(",", " ").split()
    if len(names) > expected and (expected or "," in text):
        names = [name.strip() for name in text.split(",")]
    return tuple(names)
