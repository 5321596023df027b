"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    language: str
    text: str
    line: int  # Of the fence that opens it.


def blocks(page):
    text = (ROOT / page).read_text()
    return [Block(*m.groups(), text.count("\n", 0, m.start()) + 1) for m in FENCE.finditer(text)]
