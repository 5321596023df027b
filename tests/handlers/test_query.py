"""The query service through a real stack, against the library."""

import numpy as np
import pytest

from pellucid import Client
from pellucid.errors import ImpossibleEvidenceError, InvalidInputError
from pellucid.handlers.query_messages import findings_of
from pellucid.pgm import read_network
from pellucid.pgm.formats import write_model
from pellucid.v1.query_pb2 import Evidence
from tests.pgm.enumeration import FUEL_GAUGE, random_findings, random_network

EMPTY = {"Gauge": "empty"}


@pytest.fixture(scope="module")
def fuel(client):
    return client.add_model(FUEL_GAUGE, name="query-fuel").name


def test_marginals(client, fuel):
    answer = client.query(fuel, EMPTY)
    assert answer == read_network(FUEL_GAUGE).query(EMPTY)
    assert answer["tank"]["empty"] == pytest.approx(0.257, abs=5e-4)
    assert (answer.method, answer.approximate, answer.message.model) == (
        "exact",
        False,
        f"{fuel}@1",
    )
    assert list(client.query(fuel, targets=["Tank", "Battery"])) == ["Tank", "Battery"]


def test_pomegranate_answers_when_asked_and_is_labelled_approximate(client, fuel):
    pytest.importorskip("pomegranate")
    answer = client.query(fuel, EMPTY, method="loopy")
    assert (answer.method, answer.message.approximate, answer.log_evidence) == ("loopy", True, None)
    assert answer["Tank"]["empty"] == pytest.approx(0.257, abs=5e-4)


def test_errors_keep_their_type(client, fuel):
    with pytest.raises(InvalidInputError, match="Did you mean 'empty'"):
        client.query(fuel, {"Gauge": "emty"})
    with pytest.raises(ImpossibleEvidenceError):
        client.query(fuel, EMPTY, excluded=EMPTY)


def test_a_likelihood_is_stated_one_way():
    evidence = Evidence(likelihoods={"Gauge": {"weights": {"full": 1}, "in_order": [0, 1]}})
    with pytest.raises(InvalidInputError, match="both `weights` and `in_order`"):
        findings_of(evidence)


def test_cases_and_samples_stream(client, fuel):
    network = read_network(FUEL_GAUGE)
    table = ("id,Gauge\n" + "a,empty\nb,\n" * 20_000 + "c,half\n").encode()
    fractions = []
    batches = list(client.query_cases(fuel, table, keep="id", progress=fractions.append))
    for remote, local in zip(batches, network.query_cases(table, keep="id"), strict=True):
        np.testing.assert_array_equal(remote.probabilities, local.probabilities)
        assert (remote.lines == local.lines).all()
        assert remote.kept[0].text() == local.kept[0].text()
    assert len(batches) > 1
    assert fractions[0] < fractions[-1]
    assert isinstance(list(batches[-1])[-1], InvalidInputError)

    drawn, expected = (
        client.sample(fuel, 20_000, EMPTY, seed=4),
        network.sample(20_000, EMPTY, seed=4),
    )
    assert all((drawn[name] == expected[name]).all() for name in network.names)


@pytest.mark.parametrize("seed", range(8))
def test_every_question_matches_the_library(tmp_path, seed):
    network, client = (
        random_network(seed, size=9, zeros=0, states=(2, 20), parents=1),
        Client.local(),
    )
    write_model(network, model := str(tmp_path / "random.json"))
    known = random_findings(network, seed)
    target = next(name for name in network.names if name not in known["given"] | known["do"])
    pair = network.names[:2]
    for method in ("exact", "likelihood-weighting"):
        ours, theirs = (
            ask(method=method, samples=500, **known)
            for ask in (network.query, lambda **k: client.query(model, **k))
        )
        assert ours == theirs
        assert ours.standard_errors == theirs.standard_errors
        assert ours.log_evidence == pytest.approx(theirs.log_evidence)
    joint = client.query_joint(model, targets=pair, **known).combinations
    assert {tuple(c.states): c.probability for c in joint} == network.joint(
        targets=pair, **known
    ).probabilities
    best = client.query_most_probable(model, **known)
    assert (
        dict(zip(best.variables, best.states, strict=True)) == network.most_probable(**known).states
    )
    reasons = client.query_why(model, target=target, **known)
    expected = network.why(target=target, **known)
    assert [e.slope for e in reasons.sensitivities] == [e.slope for e in expected.sensitivities]
    assert client.estimate_cost(model, **known).entries == network.cost(**known).entries


def test_renormalised_rows_are_reported(tmp_path):
    (path := tmp_path / "rounded.bif").write_text(
        FUEL_GAUGE.read_text().replace("0.1, 0.9;", "0.1, 0.895;")
    )
    (note,) = Client.local().query(str(path)).message.notes
    assert "Renormalised" in note
