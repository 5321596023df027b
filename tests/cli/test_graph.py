"""`pellucid graph`, `convert`, and Gaussian networks through `query` and `sample`."""

import json
from xml.etree import ElementTree

import pytest

from pellucid.pgm import read_network, read_table
from tests.pgm.formats.samples import BIF, GAUSSIAN_YAML, XDSL, assert_same


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.bif": BIF, "a.xdsl": XDSL, "g.yaml": GAUSSIAN_YAML}.items():
        (tmp_path / name).write_text(text)


def test_summary(cli):
    output = cli("graph", "a.bif").output
    assert "P(Rain) P(Hose) P(Wet | Rain, Hose)" in output
    assert "Free parameters: 9, against 11" in output
    summary = json.loads(cli("graph", "g.yaml", "--json").stdout)
    assert (summary["kind"], summary["free_parameters"]) == ("gaussian", 14)


def test_separation_and_blanket(cli):
    question = ("graph", "a.bif", "--from", "rain", "--to", "Hose")
    assert "are d-separated given nothing" in cli(*question).output
    lines = cli(*question, "--given", "Wet=yes", "--blanket", "rain", "--json").stdout.splitlines()
    verdict, blanket = map(json.loads, lines)
    assert verdict["separated"] is False
    assert verdict["paths"][0]["junctions"][0]["kind"] == "head-to-head"
    assert (blanket["children"], blanket["co_parents"]) == (["Wet"], ["Hose"])


def test_a_table_that_contradicts_the_graph(cli, tmp_path):
    (tmp_path / "t.csv").write_text("Rain;Hose\n" + "yes;off\nno;high\n" * 30)
    assert "contradicts 1 of 1" in cli("graph", "a.bif", "--test", "t.csv").output


def test_drawings(cli, tmp_path):
    cli("graph", "a.bif", "--given", "Wet=yes", "-o", "a.svg")
    assert "56.2%" in ElementTree.parse("a.svg").getroot().itertext()
    cli("graph", "g.yaml", "--do", "x=3", "-o", "g.dot")
    assert r'"do(x)\n3"' in (tmp_path / "g.dot").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("graph a.bif --from Rain", "both --from and --to"),
        ("graph a.bif --from Rain --to Hoes", "Did you mean 'Hose'"),
        ("graph a.bif -o a.png", ".svg"),
        ("graph a.bif --given Wet --beliefs -o a.svg", "need a value"),
        ("graph a.bif --given Wet=maybe -o a.svg", "no state of 'Wet' named 'maybe'"),
        ("convert a.bif a.xdsl", "End the name in one of"),
        ("convert a.bif a.bif", "overwrite the source"),
        ("graph a.xdsl --alpha 0.1", "goes with --test"),
        ("graph a.xdsl --paths 3", "goes with --from"),
        ("graph a.xdsl --no-beliefs", "goes with -o"),
        ("graph a.xdsl --assume-causal -o a.svg", "goes with --do"),
    ],
)
def test_mistakes(cli, tmp_path, arguments, message):
    assert message in cli(*arguments.split(), ok=False).output
    assert (tmp_path / "a.xdsl").read_text() == XDSL


@pytest.mark.parametrize("name", ["b.bif", "b.net", "b.yaml", "b.json.gz"])
def test_convert(cli, name):
    assert json.loads(cli("convert", "a.xdsl", name, "--json").stdout)["output"] == name
    assert_same(read_network(name), read_network("a.bif"))


def test_gaussian_query_and_sample(cli):
    answer = json.loads(
        cli("query", "g.yaml", "y", "--given", "v=1,2", "--do", "x=4", "--json").stdout
    )
    assert answer["marginals"] == [
        {"variable": "y", "columns": ["y"], "mean": [pytest.approx(5)], "covariance": [0.25]}
    ]
    assert "v[1]" in cli("query", "g.yaml", "--joint").output
    cli("sample", "g.yaml", "-n", 2000, "--do", "x=4", "--seed", 1, "-o", "s.csv")
    assert read_table("s.csv")["v[0]"].numbers().mean() == pytest.approx(8, abs=0.1)
    assert "contradicts 0" in cli("graph", "g.yaml", "--test", "s.csv").output
