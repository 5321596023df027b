"""What BIF and Hugin's language share: quotes, comments and blocks in braces."""

import re

from pellucid.pgm.formats.draft import LineError
from pellucid.pgm.network import MAX_VARIABLES, too_many_variables

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
LEARNED_PROPERTY = "learned_structure"  # Ours: it marks arrows that came from data.


def check_block_count(text: str) -> None:
    if text.count("{") > 4 * MAX_VARIABLES:  # A variable takes up to three blocks.
        raise too_many_variables()


def unexpected(line: int, rest: str, language: str) -> LineError:
    """The error for a file that stops making sense where `rest` starts."""
    found = repr(rest[:40].partition("\n")[0]) if rest else "end of the file"
    return LineError(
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
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if quoted else word
