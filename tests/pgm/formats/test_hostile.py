"""Whatever a file holds, reading it gives a sound model or an error meant for users."""

import contextlib
import gzip
import json
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pellucid.errors import LimitExceededError, PellucidError, UnsupportedError
from pellucid.pgm import Network, read_model
from pellucid.pgm.formats import export_model
from tests.pgm.formats import samples

SEEDS = {
    **samples.GARDENS,
    "noisy.xdsl": samples.NOISY_XDSL,
    "a.uai": samples.UAI,
    "gaussian.yaml": samples.GAUSSIAN_YAML,
    "gaussian.net": samples.GAUSSIAN_HUGIN,
    "gaussian.json": samples.GAUSSIAN_PGMPY,
}
ODD = [
    *("", "0", "-1", "nan", "inf", "1e999", "1e300", "9" * 30, "9" * 5000, "null", "true", "²"),
    *("[]", "{}", "[[1]]", '""', '"\\ud800"', "\0", "\\", "/*", "*a", "&a", "!!python/none"),
    *"(){}[];,:|\"'<>%#=\n",
]
LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))


def wide_bif(parents, states):
    labels = ", ".join(f"s{state}" for state in range(states))
    names = [f"v{index}" for index in range(parents)]
    text = "".join(f"variable {name} {{ type discrete {{ {labels} }}; }}" for name in [*names, "c"])
    return f"{text} probability ( c | {', '.join(names)} ) {{ default 1; }}"


BOMBS = {
    "laughs.xml": (f'<!DOCTYPE b [<!ENTITY e0 "ha">{LAUGHS}]><b>&e9;</b>', UnsupportedError),
    "external.xdsl": ('<!DOCTYPE b [<!ENTITY e SYSTEM "secret">]><b>&e;</b>', UnsupportedError),
    "deep.xml": ("<a>" * 100_000, LimitExceededError),
    "flat.xml": ("<b>" + "<a/>" * 1_000_000, LimitExceededError),
    "variables.bif": ("variable a { type discrete { x }; }" * 50_000, LimitExceededError),
    "deep.json": ("[" * 100_000, LimitExceededError),
    "deep.yaml": ("[" * 100_000, PellucidError),
    "deep-blocks.yaml": ("- " * 100_000, LimitExceededError),
    "deep.net": ("node a { x = " + "(" * 100_000, PellucidError),
    "laughs.yaml": (
        "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(12)),
        LimitExceededError,
    ),
    "loop.yaml": ("variables: &a [*a]", PellucidError),
    "wide.bif": (wide_bif(12, 10), LimitExceededError),
    "many-parents.bif": (wide_bif(500, 1), LimitExceededError),
    "states.uai": ("BAYES 1 99999999999 1 1 0 1 1", LimitExceededError),
    "variables.uai": ("BAYES 99999999999", PellucidError),
    "table.uai": ("BAYES 1 2 1 1 0 99999999999 1 0", PellucidError),
    "vector.json": (
        f'{{"kind": "gaussian", "variables": {{"a": {{"variance": {[1] * 100_000}}}}}}}',
        LimitExceededError,
    ),
    "comments.bif": ("/*" * 200_000, PellucidError),
    "quotes.bif": ('//\n"' + '\\"' * 200_000, PellucidError),
    "rows.bif": ("probability (a) {" + "(" * 200_000, PellucidError),
}


@pytest.mark.parametrize("name", [*BOMBS, "zeros.bif.gz"])
def test_bombs_are_refused_before_they_take_memory(name):
    text, error = BOMBS.get(name, (None, LimitExceededError))
    data = text.encode() if text else gzip.compress(b" " * 2**20) * 64
    with contextlib.suppress(PellucidError):
        read_model(b"?", name)  # Imports the reader.
    tracemalloc.start()
    try:
        with pytest.raises(error):
            read_model(data, name)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "piece", "count"),
    [
        ("a.yaml", "  v:\n    states: [a]\n", 20_001),
        ("a.json", '"v": {"states": ["a"]},', 20_001),
        ("a.json", ",", 50_000_001),
    ],
)
def test_too_large_a_network_is_refused_without_being_parsed(name, piece, count):
    with pytest.raises(LimitExceededError):
        read_model(b"]" + piece.encode() * count, name)  # A parser would stop at the bracket.


def test_rows_that_merely_end_in_states_are_not_counted_as_variables():
    states = [f"{number} united states" for number in range(20_001)]
    variables = {
        "a": {"states": states, "table": {states[0]: 1}},
        "b": {"states": ["x"], "parents": "a", "table": {state: [1] for state in states}},
    }
    assert len(read_model(json.dumps({"variables": variables}).encode(), "a.json")) == 2


def survives(name, text):
    try:
        model = read_model(text.encode(), name)
    except PellucidError:
        return
    if isinstance(model, Network):
        assert all(np.allclose(variable.table.sum(-1), 1) for variable in model.variables)
    assert read_model(export_model(model, "a.yaml")[0], "a.yaml").names == model.names


@st.composite
def damaged(draw):
    name = draw(st.sampled_from(list(SEEDS)))
    words = re.findall(r"[\w.]+|\s+|.", SEEDS[name])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(words) - 1))
        other = st.sampled_from(ODD) | st.sampled_from(words) | st.text(max_size=3)
        words[start : start + draw(st.sampled_from([0, 1, 1, 1, 2, 3, 8]))] = [draw(other)]
    return name, "".join(words)


@example(("a.json", samples.JSON.replace('"Wet"', '"\\ud800"')))
@example(("gaussian.json", samples.GAUSSIAN_PGMPY.replace('"parents"', '"\\ud800"')))
@settings(max_examples=500)
@given(damaged())
def test_damaged_files(file):
    survives(*file)


@pytest.mark.thorough
@pytest.mark.parametrize("name", SEEDS)
def test_every_word_replaced_by_every_odd_one(name):
    for word in re.finditer(r"[\w.]+|\"[^\"]*\"|\[[^\[\]]*\]|\S", text := SEEDS[name]):
        for odd in ODD:
            survives(name, text[: word.start()] + odd + text[word.end() :])
