import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError
from pellucid.pgm import GaussianNetwork, GaussianVariable, read_model
from tests.outside import outside
from tests.pgm.formats.samples import GAUSSIAN_YAML

W21, W32, V1, V2, V3 = 0.7, -1.3, 2.0, 0.5, 0.25


def chain(v2=V2, **options):
    variables = [
        GaussianVariable("x3", 3, {"x2": W32}, V3),
        GaussianVariable("x1", 1, {}, V1),
        GaussianVariable("x2", 2, {"x1": W21}, v2),
    ]
    return GaussianNetwork(variables, **options)


def test_the_chain_matches_its_closed_form():
    joint = chain().query(targets=["x1", "x3"])
    assert joint.covariance[0, 1] == pytest.approx(W32 * W21 * V1, rel=1e-14)
    assert joint["x3"].variance == pytest.approx(V3 + W32**2 * (V2 + W21**2 * V1), rel=1e-14)
    assert joint["x3"].mean == pytest.approx(3 + W32 * (2 + W21))


def test_an_intervention_moves_effects_but_not_causes():
    posterior = chain().query(do={"x2": 10})
    assert posterior["x1"] == pytest.approx((1, V1))
    assert posterior["x3"] == pytest.approx((3 + 10 * W32, V3))
    with pytest.raises(InvalidInputError, match="assume_causal"):
        chain(learned_structure=True).query(do={"x2": 10})
    assert chain(learned_structure=True).query(do={"x2": 10}, assume_causal=True)["x2"] == (10, 0)


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_vector_networks_match_the_textbook_formulas(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 4, 5)
    spans = [slice(end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)]
    count = sizes.sum()
    weights, noise, offset = np.zeros((count, count)), np.eye(count), random.normal(size=count)
    variables = []
    for child, own in enumerate(spans):
        parents = np.flatnonzero(random.random(child) < 0.6)
        for parent in parents:
            weights[own, spans[parent]] = random.normal(size=(sizes[child], sizes[parent]))
        noise[own, own] += np.cov(random.normal(size=(sizes[child], 5)))
        blocks = {f"v{parent}": weights[own, spans[parent]] for parent in parents}
        variables.append(GaussianVariable(f"v{child}", offset[own], blocks, noise[own, own]))
    network, total = GaussianNetwork(variables), np.linalg.inv(np.eye(count) - weights)
    mean, covariance = total @ offset, total @ noise @ total.T
    seen, values = random.permutation(count)[:3], random.normal(size=3)
    posterior = network.query({network.columns[c]: v for c, v in zip(seen, values, strict=True)})
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    np.testing.assert_allclose(network.covariance, covariance, atol=1e-9)
    np.testing.assert_allclose(posterior.mean, mean + gain @ (values - mean[seen]), atol=1e-9)
    np.testing.assert_allclose(
        posterior.covariance, covariance - gain @ covariance[seen], atol=1e-9
    )
    density = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(values)
    assert posterior.log_evidence == pytest.approx(density)


def test_ecoli70_matches_pgmpy():
    models = pytest.importorskip("pgmpy.models")
    import pandas as pd
    from pgmpy.factors.continuous import LinearGaussianCPD

    path = outside("networks/gaussian/ecoli70.json")
    data, ours = json.loads(path.read_text()), read_model(path)
    theirs = models.LinearGaussianBayesianNetwork(data["arcs"])
    for name, cpd in data["cpds"].items():
        beta = [cpd["coefficients"][key][0] for key in ["(Intercept)", *cpd["parents"]]]
        theirs.add_cpds(LinearGaussianCPD(name, beta, cpd["variance"][0] ** 0.5, cpd["parents"]))
    evidence = {"lacA": 2.0, "sucA": -1.0, "cspG": 0.5, "yheI": 1.0}
    names, mean, covariance = theirs.predict_probability(pd.DataFrame([evidence]))
    posterior = ours.query(evidence, targets=names)
    # pgmpy rounds its joint distribution to 8 decimals.
    np.testing.assert_allclose(posterior.mean, mean[0], atol=1e-6)
    np.testing.assert_allclose(posterior.covariance, covariance, atol=1e-6)


def test_samples_follow_the_posterior_and_their_seed():
    network, evidence = read_model(GAUSSIAN_YAML.encode(), "a.yaml"), {"y": 3}
    with pytest.raises(InvalidInputError, match="seed"):
        network.sample(1, -1)
    draws, posterior = network.sample(200_000, 1, evidence), network.query(evidence)
    np.testing.assert_allclose(draws.mean(0), posterior.mean, atol=0.02)
    np.testing.assert_allclose(np.cov(draws.T), posterior.covariance, atol=0.04)
    columns = network.sample_columns(5, 1, given=evidence)
    assert list(columns) == ["x", "v[0]", "v[1]", "y"]
    np.testing.assert_allclose(columns["x"], draws[:5, 0])
    assert network.query({"V": "[1, 2]"})["y"] == network.query({"v[0]": 1, "v[1]": 2})["y"]


def test_a_noiseless_variable_allows_only_consistent_evidence():
    network = chain(v2=0)
    assert network.query({"x2": 2 + 5 * W21})["x1"] == pytest.approx((5, 0))
    assert network.query({"x1": 5, "x2": 2 + 5 * W21})["x3"].variance == pytest.approx(V3)
    with pytest.raises(ImpossibleEvidenceError):
        network.query({"x1": 5, "x2": 0})
    with pytest.raises(ImpossibleEvidenceError):
        chain().query({"x1": 5}, do={"x1": 4})


def test_scales_far_apart_do_not_lose_the_small_one():
    network = GaussianNetwork(
        [
            GaussianVariable("big", 0, {}, 1e24),
            GaussianVariable("small", 0, {}, 1e-24),
            GaussianVariable("echo", 0, {"small": 1}, 1e-24),
        ]
    )
    small = network.query({"big": 1e12, "echo": 2e-12})["small"]
    assert small == pytest.approx((1e-12, 0.5e-24), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"x1": "high"}, "finite numbers"),
        ({"x1": "nan"}, "finite numbers"),
        ({"x1": "1,5"}, "decimals with a point"),
        ({"x1": 1e200}, "too far"),
        ({"x4": 1}, "no variable named 'x4'"),
    ],
)
def test_bad_evidence(evidence, message):
    with pytest.raises(InvalidInputError, match=message):
        chain().query(evidence)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("variance: 4", "variance: -4", "line 3: The variance of 'x' cannot be negative"),
        ("[0.5, 2]", "[0.4, 2]", "line 4: .*symmetric"),
        ("[1, 1]", "[1, 1, 1]", "line 5: The weight of 'v' on 'y' must be 1 by 2"),
        ("{x: [2", "{y: [2", "cycle"),
    ],
)
def test_bad_parameters(old, new, message):
    with pytest.raises(InvalidInputError, match=message):
        read_model(GAUSSIAN_YAML.replace(old, new).encode(), "a.yaml")
