"""`python -m tests.autodiff.test_operator_table` writes the table in docs/operators.md."""

import re
from pathlib import Path

from pellucid.autodiff import lowering, rules
from pellucid.autodiff.lowering.control import CONTROL
from pellucid.autodiff.tensor import MARKERS
from tests.autodiff.cases import CASES

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
GENERATED = re.compile(r"(?<=<!-- operators -->\n).*(?=<!-- end -->)", re.DOTALL)
CHECKED = {example.operator for example in CASES}


def table():
    named = {*rules.RULES, *lowering.LOWERINGS}
    rows = [
        *(("A rule", family, found) for family, found in rules.FAMILIES.items()),
        *(("Rewritten", k, set(v) - set(rules.RULES)) for k, v in lowering.FAMILIES.items()),
        ("Rewritten", "Control flow", CONTROL),
        ("Rewritten", "Others, by their definitions", CHECKED - named),
        ("Zero", "Steps", rules.STEPWISE),
    ]
    lines = ["| Gradient | Family | Operators |", "| --- | --- | --- |"]
    for how, family, found in rows:
        names = sorted(
            re.sub(r"com\.microsoft\.(?:nchwc\.)?(.*)", r"\1†", name)
            for name in found
            if name not in MARKERS
        )
        lines.append(f"| {how} | {family} | {', '.join(names)} |")
    return "\n".join(lines) + "\n"


def test_the_page_lists_the_rules():
    assert GENERATED.search(PAGE.read_text("utf-8"))[0] == table(), __doc__


def test_every_rule_has_a_case():
    assert set(rules.RULES) - set(MARKERS) <= CHECKED


if __name__ == "__main__":
    PAGE.write_text(GENERATED.sub(table(), PAGE.read_text("utf-8")), "utf-8")
