"""The table that results show in a notebook. Everything in it is escaped."""

import html
import itertools
import math
from collections.abc import Iterable, Sequence

ROWS_SHOWN = 200
# Without these classes, Jupyter reads a user's "$5 to $9" as a formula.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">'


class Probability(float):
    """A cell that is drawn with a bar."""


def html_table(header: Sequence[str], rows: Iterable[Iterable[object]], caption: str = "") -> str:
    shown = list(itertools.islice(rows, ROWS_SHOWN + 1))
    if len(shown) > ROWS_SHOWN:
        shown[-1] = ["..."]
    head = "".join(f"<th>{html.escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in shown)
    return f"{_TABLE}<caption>{html.escape(caption)}</caption><tr>{head}</tr>{body}</table>"


def as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    return str(value)


def _cell(value: object) -> str:
    bar = f' <meter value="{value:.4f}"></meter>' if isinstance(value, Probability) else ""
    return f"<td>{html.escape(as_text(value))}{bar}</td>"
