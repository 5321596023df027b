import json
import sys

import numpy as np
import pytest

from pellucid import Client
from pellucid.errors import CancelledError, InvalidInputError, MissingExtraError
from pellucid.pgm import read_model
from pellucid.pgm.formats import kind_of


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random = np.random.default_rng(0)
    wet = np.repeat(random.random(30) < 0.5, 5)
    wind = random.normal(3 + 5 * wet, 1).round(2)
    columns = {
        "day": np.arange(150) + 1,
        "sky": np.where(wet, "grey", "clear"),
        "coat": np.where(wet ^ (random.random(150) < 0.1), "yes", "no"),
        "wind": wind,
        "waves": (wind / 2 + random.normal(0, 0.3, 150)).round(2),
    }
    path = tmp_path_factory.mktemp("fit") / "weather.csv"
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("kind", "options", "used"),
    [
        ("network", "--column sky --column coat --require sky->coat", "sky coat"),
        ("network", "--column sky --column coat --structure given --require coat->sky", "sky coat"),
        ("gaussian", "--column wind --column waves", "wind waves"),
        ("classifier", "--target Sky --kind wind=gamma", "coat wind waves"),
        ("mixture", "--clusters 2 --ignore sky --restarts 1", "coat wind waves"),
        ("chain", "--column sky --order 2", "sky"),
        ("hmm", "--states 2 --diagonal --restarts 1", "sky coat wind waves"),
        ("state-space", "--column wind --restarts 1", "wind"),
    ],
)
def test_every_kind_is_fitted_saved_sampled_and_drawn(cli, table, tmp_path, kind, options, used):
    path = tmp_path / "model.yaml"
    report = json.loads(cli("fit", kind, table, *options.split(), "-o", path, "--json").stdout)
    assert [c["name"] for c in report["columns"] if c["kind"] != "ignore"] == used.split()
    assert kind_of(read_model(path)) == report["kind"] == kind
    assert report["bic"] < report["log_likelihood"] < 0
    header, *rows = cli("sample", path, "-n", 3).stdout.splitlines()
    assert set(used.split()) <= set(header.split(","))
    assert len(rows) == 3
    cli("graph", path, "-o", tmp_path / "graph.svg")
    plated = kind not in ("network", "gaussian")
    assert ("each " in (tmp_path / "graph.svg").read_text()) == plated


def test_a_classifier_shows_its_kinds_and_answers_rows_and_tables(cli, table, tmp_path):
    path, cases = tmp_path / "sky.json", tmp_path / "cases.csv"
    shown = cli("fit", "classifier", table, "--target", "sky", "-o", path).stdout.split()
    assert " ".join(shown).count("day ignore counts the rows sky ignore the target") == 1
    answer = json.loads(cli("query", path, "--given", "wind=8.5", "--json").stdout)
    assert (answer["label"], answer["shares"][0]["feature"]) == ("grey", "wind")
    assert (
        "Log odds of grey against clear" in cli("query", path, "--given", "wind=8", "--why").stdout
    )
    explained = cli("query", path, "Sky=clear", "--given", "wind=8", "--why").stdout
    assert "Log odds of clear against grey" in explained
    assert "only for 'sky'" in cli("query", path, "wind", ok=False).stderr
    twice = ["--given", "wind=8", "--given", "Wind=2"]
    assert "twice" in cli("query", path, *twice, ok=False).stderr
    assert "takes only" in cli("query", path, "--why", "--top", 1, ok=False).stderr

    cases.write_text("id,sky,wind,coat\na,grey,8.5,\nb,clear,windy,no\nc,clear,3,maybe\nd,,?,no\n")
    assert "--keep" in cli("query", path, "--cases", cases, ok=False).stderr
    lines = cli("query", path, "--cases", cases, "--keep", "id", "--json", ok=False).stdout
    first, second, third, last = map(json.loads, lines.splitlines())
    assert first["kept"] == {"id": "a", "sky": "grey"}
    assert first["marginals"][0]["probabilities"] == pytest.approx(
        answer["marginals"][0]["probabilities"]
    )
    assert "'windy'" in second["error"]["message"]
    assert "knows no, yes" in third["error"]["message"]
    assert last["marginals"][0]["probabilities"][0] > 0.5


def test_learned_arrows_are_not_causes_until_the_user_says_so(cli, table, tmp_path):
    path = tmp_path / "weather.json"
    cli("fit", "network", table, "--column", "sky", "--column", "coat", "-o", path)
    assert "causal" in cli("query", path, "--do", "coat=yes", ok=False).stderr
    cli("query", path, "--do", "coat=yes", "--assume-causal")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hmm --states 2", "-o FILE"),
        ("hmm -o m.json", "--states or --target"),
        ("chain --states 2 -o m.json", "no option 'states'"),
        ("chain -o m.json", "--column"),
        ("mixture --clusters 2 -o m.bif", ".yml, .json"),
        ("mixture --clusters 999 -o m.json", "Ask for fewer"),
        ("mixture --clusters 2 --restarts 0 -o m.json", "restarts"),
        ("classifier --target skye -o m.json", "Did you mean 'sky'"),
        ("state-space -o m.json", "'sky' is categorical"),
        ("network --kind wind=gamma -o m.json", "'categorical' or 'ignore'"),
        ("network --require sky -o m.json", "PARENT->CHILD"),
    ],
)
def test_refusals(cli, table, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    kind, *options = arguments.split()
    assert message in cli("fit", kind, table, *options, ok=False).stderr
    assert not list(tmp_path.iterdir())


def test_only_a_fit_that_uses_pomegranate_needs_it(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "pomegranate", None)
    fit = Client.local().fit
    for kind, column in [("network", "sky"), ("chain", "sky"), ("gaussian", "wind")]:
        assert fit(kind, table, columns=[column]).wait().rows == 150
    with pytest.raises(MissingExtraError, match=r"\.\[pomegranate\]"):
        fit("hmm", table, states=2).wait()


def test_a_fit_on_the_stack_goes_into_the_catalog(client, stack_cli, table, tmp_path):
    options = ["--column", "sky", "--name", "fitted-sky", "--detach"]
    job = client.job(json.loads(stack_cli("fit", "chain", table, *options).stdout)["id"])
    assert (job.wait(120).model, job.metadata.queue) == ("fitted-sky@1", "fit")
    assert client.query_sequences("fitted-sky", {"sky": ["grey"]})["sky"].tolist() == ["grey"]
    stack_cli("jobs", "fetch", job.id, "-o", tmp_path / "sky.yaml")
    assert read_model(tmp_path / "sky.yaml").symbols == ("clear", "grey")

    rows = {"sky": ["grey", "clear"] * 3, "coat": ["yes", "no", None, "no", "yes", "yes"]}
    client.fit("classifier", rows, "fitted-coat", target="sky").wait(120)
    assert client.query_mixture("fitted-coat", {"coat": "no"}).label == "clear"
    (answers,) = client.query_mixture_cases("fitted-coat", rows)
    assert answers["sky"][2].tolist() == pytest.approx([0.5, 0.5])
    with pytest.raises(InvalidInputError, match="catalog name"):
        client.fit("chain", table, "sky.json")


def test_a_long_fit_reports_progress_and_can_be_cancelled(client, table):
    job = client.fit("hmm", table, columns=["sky"], states=3, restarts=1000, tolerance=0)

    def cancel_once_under_way(fraction, note="", preview=None):
        if "iteration" in note:
            job.cancel()

    with pytest.raises(CancelledError):
        job.wait(120, cancel_once_under_way)
