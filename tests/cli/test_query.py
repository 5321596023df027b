import csv
import io
import json
import math
import os
import subprocess
import sys

import pytest

from pellucid.pgm import Network, Variable
from pellucid.pgm.formats import write_model
from tests.pgm.enumeration import FUEL_GAUGE, grid

EMPTY = ("--given", "Gauge=empty")


def tank_empty(result):
    (marginal,) = [m for m in json.loads(result.stdout)["marginals"] if m["variable"] == "Tank"]
    return marginal["probabilities"][marginal["states"].index("empty")]


def test_marginals_as_a_table(cli):
    shown = cli("query", FUEL_GAUGE, "--given", "gauge = EMPTY").stdout
    assert "0.2571" in shown
    assert "Gauge" not in shown
    assert "Method: exact. P(evidence) = 0.315" in shown


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), 0.1),
        (EMPTY, 0.257),
        ((*EMPTY, "--given", "Battery=flat"), 0.111),
        (("--not", "Gauge=full"), 0.257),
        (("--likelihood", "Gauge=full:0, empty:2e-1"), 0.257),
        (("--do", "Gauge=empty"), 0.1),
        ((*EMPTY, "--method", "likelihood-weighting", "--samples", 2_000_000), 0.257),
    ],
)
def test_each_kind_of_evidence(cli, options, expected):
    assert tank_empty(cli("query", FUEL_GAUGE, *options, "--json")) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (("Tank", "Battery", "--joint"), "0.0286"),
        (("--mpe",), "probability 0.5143"),
        (("Tank", "--mpe"), "probability 0.7429"),
        (("--cost",), "within the budget"),
        (("--method", "likelihood-weighting"), "likelihood-weighting (approximate)"),
        (("Tank=full", "--why"), "P(Tank=full) is 0.7429, from 0.9000"),
        (("--given", "Battery=flat", "--why"), "raised it from 0.1000 to 0.2571. Battery=flat"),
    ],
)
def test_each_question(cli, options, shown):
    assert shown in cli("query", FUEL_GAUGE, *EMPTY, *options).stdout
    assert json.loads(cli("query", FUEL_GAUGE, *EMPTY, *options, "--json").stdout)["model"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("Tnk",), "Did you mean 'Tank'"),
        (("--given", "Gauge"), "is not VAR=STATE"),
        ((*EMPTY, "--given", "Gauge=full"), "Keep one"),
        (("--not", "Gauge=full", "--not", "Gauge=empty"), "rule out every"),
        (("--likelihood", "Gauge=full:0,8,empty:0,2"), "as in yes:0.8"),
        (("--likelihood", "Gauge=full"), "with weights"),
        (("--joint",), "Name a few"),
        (("--joint", "--mpe"), "Ask one"),
        (("--mpe", "--method", "loopy"), "always exact"),
        (("--keep", "id"), "goes with --cases"),
        (("--seed", 3), "goes with --method"),
        ((*EMPTY, "--assume-causal"), "goes with --do"),
        (("--likelihood", "Gauge=full:1,empty:0.5,EMPTY:0"), "given twice"),
    ],
)
def test_mistakes_are_explained(cli, options, message):
    assert message in cli("query", FUEL_GAUGE, *options, ok=False).stderr


def test_the_budget_is_a_setting(cli, tmp_path, monkeypatch):
    write_model(grid(14), path := tmp_path / "grid.json")
    monkeypatch.setenv("PELLUCID_QUERY_MEMORY_MB", "1")
    assert "--method likelihood-weighting" in cli("query", path, ok=False).stderr
    assert "over the budget" in cli("query", path, "--cost").stdout


def test_cases_go_on_past_a_bad_row(cli, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("id,Gauge\n=1+1,empty\nb,half\nc,\n")
    arguments = ("query", FUEL_GAUGE, "Tank", "--cases", cases, "--keep", "id")
    result = cli(*arguments, ok=False)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(row["line"], row["id"]) for row in rows] == [("2", "'=1+1"), ("3", "b"), ("4", "c")]
    assert [round(float(row["P(Tank=empty)"] or -1), 3) for row in rows] == [0.257, -1, 0.1]
    assert [bool(row["error"]) for row in rows] == [False, True, False]
    assert "1 of 3 cases failed. The first (line 3)" in result.stderr

    first, second, _ = map(json.loads, cli(*arguments, "--json", ok=False).stdout.splitlines())
    assert (first["kept"], first["method"]) == ({"id": "=1+1"}, "exact")
    assert first["marginals"][0]["probabilities"][1] == pytest.approx(0.257, abs=1e-3)
    assert second["error"]["reason"] == "INVALID_INPUT"


def test_a_kept_column_is_told_apart_from_the_answers_own(cli, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("method,Gauge\nby eye,empty\n")
    shown = cli("query", FUEL_GAUGE, "--cases", cases, "--keep", "method").stdout
    (row,) = csv.DictReader(io.StringIO(shown))
    assert (row["method (kept)"], row["method"]) == ("by eye", "exact")


def test_a_failed_run_leaves_the_old_answers(cli, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("Guage\nempty\n")
    (answers := tmp_path / "answers.csv").write_text("old")
    assert "'Gauge'" in cli("query", FUEL_GAUGE, "--cases", cases, "-o", answers, ok=False).stderr
    assert "replace" in cli("query", FUEL_GAUGE, "--cases", cases, "-o", cases, ok=False).stderr
    assert answers.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("fuel.json --json", "would replace"),
        ("fuel.bif", "cannot be saved"),
        ("rows.xlsx", "cannot be saved"),
        ("rows.parquet --json", "cannot be saved"),
    ],
)
def test_rows_go_neither_over_the_model_nor_under_a_false_name(
    cli, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    write_model(grid(2), path := tmp_path / "fuel.json")
    assert message in cli("sample", path, "-o", *options.split(), ok=False).stderr
    assert list(tmp_path.iterdir()) == [path]


def test_uai_evidence_files(cli, tmp_path):
    (network := tmp_path / "n.uai").write_text("BAYES 2 2 2 2 1 0 2 0 1 2 .5 .5 4 .9 .1 .3 .7")
    (evidence := tmp_path / "n.evid").write_text("1 1 0")
    for option in ("--evidence", "--cases"):
        answer = json.loads(cli("query", network, option, evidence, "--json").stdout)
        assert answer["marginals"][0]["probabilities"] == pytest.approx([0.75, 0.25])
    both = json.loads(cli("query", network, "--cases", evidence, "--given", "0=1", "--json").stdout)
    assert math.exp(both["log_evidence"]) == pytest.approx(0.5 * 0.3)
    evidence.write_text("2 0 0")  # Two cases, with nothing observed.
    assert len(cli("query", network, "--cases", evidence, "--json").stdout.splitlines()) == 2


@pytest.mark.parametrize("name", ["drawn.csv", "drawn.parquet"])
def test_samples_can_be_read_back_as_cases(cli, tmp_path, name):
    cli("sample", FUEL_GAUGE, "-n", 9000, *EMPTY, "-o", tmp_path / name)
    rows = list(
        csv.DictReader(io.StringIO(cli("query", FUEL_GAUGE, "--cases", tmp_path / name).stdout))
    )
    assert {row["P(Gauge=empty)"] for row in rows} == {"1"}
    assert sum(row["P(Tank=empty)"] == "1" for row in rows) / 9000 == pytest.approx(0.257, abs=0.02)


def test_samples_are_seeded(cli):
    first, again, other = (
        cli("sample", FUEL_GAUGE, "-n", 50, "--seed", seed, "--json").stdout for seed in (1, 1, 2)
    )
    assert first == again != other
    assert list(json.loads(first.splitlines()[49])) == ["Battery", "Tank", "Gauge"]


@pytest.mark.thorough
def test_the_kernels_compile_once_and_say_so(tmp_path):
    command = [sys.executable, "-m", "pellucid", "query", FUEL_GAUGE]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [
        subprocess.run(command, env=environment, capture_output=True, check=True) for _ in range(2)
    ]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]


def test_other_kinds_of_model_get_their_own_answers(cli, tmp_path):
    (model := tmp_path / "line.yaml").write_text(
        "kind: gaussian\nvariables:\n  x: {variance: 1}\n  y: {weights: {x: 2}, variance: 0.01}\n"
    )
    assert "mean" in cli("query", model, "y", "--given", "x=3").stdout
    assert "takes only" in cli("query", model, "--mpe", ok=False).stderr
    drawn = json.loads(cli("sample", model, "-n", 1, "--given", "x=3", "--json").stdout)
    assert drawn == pytest.approx({"x": 3, "y": 6}, abs=0.5)
    assert "cannot be sampled" in cli("sample", model, "--not", "x=3", ok=False).stderr


def test_cases_as_json_match_the_table_whatever_the_names(cli, tmp_path):
    odd = Variable('50% "%b"', ("%s", "a,b", "]"), (), (0.2, 0.3, 0.5))
    seen = Variable("seen", ("y", "n"), (odd.name,), (0.1, 0.9, 0.6, 0.4, 0.5, 0.5))
    write_model(Network([odd, seen]), model := tmp_path / "odd.json")
    (cases := tmp_path / "cases.csv").write_text("seen\ny\nn\n")
    arguments = ("query", model, "--cases", cases, "--method", "likelihood-weighting")
    _, *rows = (line.split(",") for line in cli(*arguments).stdout.splitlines())
    lines = cli(*arguments, "--json").stdout.splitlines()
    for row, case in zip(rows, map(json.loads, lines), strict=True):
        first, second = case["marginals"]
        assert (first["variable"], first["states"]) == (odd.name, list(odd.states))
        keys = ("probabilities", "standard_errors")
        numbers = [x for key in keys for marginal in (first, second) for x in marginal[key]]
        assert numbers == [float(cell) for cell in row[1:11]]
