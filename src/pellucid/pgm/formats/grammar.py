"""Running a lark grammar over a user's file."""

import re
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from pellucid.pgm.formats.draft import LineError, too_many_variables
from pellucid.pgm.network import MAX_VARIABLES

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'


@cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr")


def parse(grammar: str, text: str, language: str) -> Tree[Token]:
    if text.count("{") > 4 * MAX_VARIABLES:  # A variable takes up to three blocks.
        raise too_many_variables()
    try:
        return _parser(grammar).parse(text)
    except UnexpectedCharacters as error:
        line, found = error.line, repr(text[error.pos_in_stream :][:40].partition("\n")[0])
    except UnexpectedToken as error:
        line = error.line
        found = repr(error.token[:40].partition("\n")[0]) if error.token else "end of the file"
    raise LineError(
        line,
        f"Unexpected {found}. Check the {language} syntax here, "
        "and for a missing semicolon, bracket or quote just before.",
    )


def without_comments(text: str, comment: str) -> str:
    """The text with the same lines, less what matches `comment` outside quotes."""
    # An unclosed quote runs to the end of its line, so that nothing is scanned twice.
    pattern = rf"({QUOTED}?)|{comment}"
    return re.sub(pattern, lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)


def unquote(word: str) -> str:
    quoted = len(word) > 1 and word[0] == word[-1] == '"'
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if quoted else str(word)
