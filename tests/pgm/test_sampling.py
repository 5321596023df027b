import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError, LimitExceededError
from pellucid.pgm import approximate, read_network
from tests.pgm.enumeration import (
    FUEL_GAUGE,
    chain,
    random_findings,
    random_network,
    summed_to,
    whole_joint,
)


@given(seed=st.integers(0, 10**6), informed=st.booleans())
def test_samples_follow_the_whole_posterior(seed, informed):
    network, count = random_network(seed, size=5), 10_000
    findings = random_findings(network, seed) if informed else {}
    joint = whole_joint(network, **findings)
    if not joint.sum():
        with pytest.raises(ImpossibleEvidenceError):
            network.sample(count, **findings)
        return
    columns = network.sample(count, seed=seed, **findings)
    states = [[v.states.index(state) for state in columns[v.name]] for v in network.variables]
    seen = np.bincount(np.ravel_multi_index(states, joint.shape), minlength=joint.size)
    expected = count * joint.ravel() / joint.sum()
    assert not seen[expected == 0].any()
    assert (np.abs(seen - expected) < 5 * np.sqrt(expected) + 4).all()


def test_a_seed_repeats_its_samples():
    network = read_network(FUEL_GAUGE)
    first, again, other = (network.sample(200, seed=seed)["Gauge"].tolist() for seed in (1, 1, 2))
    assert first == again != other
    with pytest.raises(InvalidInputError, match="seed"):
        network.sample(1, seed=-1)
    with pytest.raises(LimitExceededError, match="pellucid sample"):
        network.sample(10**9)


def test_evidence_too_rare_for_rejection_is_sampled_exactly():
    seen = {f"x{i}": "ab"[i % 2] for i in range(600) if i != 300}
    drawn = chain(600).sample(4000, seen)["x300"]
    assert np.mean(drawn == "a") == pytest.approx(0.09 / 0.58, abs=0.02)


@given(seed=st.integers(0, 10**6))
def test_likelihood_weighting_is_within_its_standard_errors(seed):
    network = random_network(seed)
    findings = random_findings(network, seed)
    joint = whole_joint(network, **findings)
    if not joint.sum():
        with pytest.raises(InvalidInputError, match="impossible"):
            network.query(method="likelihood-weighting", samples=100, **findings)
        return
    estimate = network.query(method="likelihood-weighting", samples=20_000, **findings)
    assert estimate.approximate
    assert estimate.log_evidence == pytest.approx(math.log(joint.sum()), abs=0.1)
    for name, states in estimate.items():
        gaps = np.abs(list(states.values()) - summed_to(network, joint, [name]))
        assert (gaps <= 5 * np.array(list(estimate.standard_errors[name].values())) + 1e-12).all()


def test_standard_errors_match_the_spread_between_seeds():
    network = read_network(FUEL_GAUGE)
    runs = [
        network.query({"Gauge": "empty"}, method="likelihood-weighting", samples=1000, seed=seed)
        for seed in range(200)
    ]
    stated = np.mean([run.standard_errors["Tank"]["empty"] for run in runs])
    assert np.std([run["Tank"]["empty"] for run in runs]) == pytest.approx(stated, rel=0.15)


@pytest.mark.parametrize("seed", range(12))
def test_loopy_propagation_is_exact_without_loops(seed):
    pytest.importorskip("pomegranate")
    network = random_network(seed, parents=1, zeros=0) if seed else read_network(FUEL_GAUGE)
    findings = random_findings(network, seed) if seed else {"given": {"Gauge": "empty"}}
    joint = whole_joint(network, **findings)
    if joint.sum():
        loopy = network.query(method="loopy", **findings)
        assert (loopy.method, loopy.approximate, loopy.log_evidence) == ("loopy", True, None)
        assert not loopy.notes
        for name, states in loopy.items():
            assert list(states.values()) == pytest.approx(
                summed_to(network, joint, [name]), abs=1e-4
            )


def test_loopy_propagation_says_when_it_has_not_converged(monkeypatch):
    pytest.importorskip("pomegranate")
    monkeypatch.setattr(approximate, "LOOPY_ROUNDS", 3)
    (note,) = chain(6).query({"x0": "a"}, method="loopy").notes
    assert "did not converge" in note
    (answers,) = chain(6).query_cases(b"x0\na\n", method="loopy")
    assert str(answers.errors[0]) == note


def test_loopy_propagation_reports_each_round():
    pytest.importorskip("pomegranate")
    fractions = []
    chain(6).query({"x0": "a"}, method="loopy", progress=fractions.append)
    assert fractions[:3] == [0, 0.01, 0.02]
