import itertools

import numpy as np
import pytest
import torch
from pomegranate import distributions as d
from pomegranate.bayesian_network import BayesianNetwork
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM, SparseHMM

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm import HiddenMarkovModel, NaiveBayes, from_pomegranate, to_pomegranate
from tests.pgm.emissions.test_families import each_family

MOVES = [[0.9, 0.1], [0.3, 0.7]]


def normals():
    return [d.Normal([mean], [1.5], covariance_type="diag") for mean in (0.0, 3.0)]


@pytest.fixture
def data():
    return torch.randn(4, 9, 1, generator=torch.Generator().manual_seed(0)) * 2 + 1


def test_a_network_with_a_loop_gets_exact_answers():
    random = np.random.default_rng(0)
    a = d.Categorical([[0.3, 0.7]])
    b, c, e = (
        d.ConditionalCategorical([random.dirichlet(np.ones(size), shape).tolist()])
        for shape, size in [(2, 3), (2, 2), ((2, 3), 2)]
    )
    theirs = BayesianNetwork([a, b, c, e], [(a, b), (a, c), (c, e), (b, e)])
    rows = torch.tensor(list(itertools.product(range(2), range(3), range(2), range(2))))
    joint = theirs.probability(rows).numpy().reshape(2, 3, 2, 2)
    ours = from_pomegranate(theirs, list("abce"), {"e": ["no", "yes"]})
    expected = joint[1, ..., 1].sum() / joint[..., 1].sum()
    assert ours.query({"e": "yes"})["a"]["1"] == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(to_pomegranate(ours).probability(rows), joint.ravel(), atol=1e-6)


def test_an_hmm_without_ends_gets_back_the_likelihood_that_pomegranate_drops(data):
    theirs = DenseHMM(normals(), MOVES, [0.5, 0.5])
    lowered = theirs.log_probability(data).numpy()
    ours = from_pomegranate(theirs)
    assert ours.ends is None
    np.testing.assert_allclose(
        ours.log_likelihood(data.numpy().ravel(), [9] * 4), lowered + np.log(2), atol=1e-4
    )


def test_a_fitted_hmm_keeps_or_drops_its_ends(data):
    theirs = DenseHMM(normals(), MOVES, [0.5, 0.5], max_iter=3).fit(data)
    assert theirs.edges.exp().sum(dim=1).max() < 0.99
    smoothed = from_pomegranate(theirs).smooth(data[0].numpy())
    np.testing.assert_allclose(smoothed.probabilities, theirs.predict_proba(data)[0], atol=1e-4)
    assert smoothed.log_likelihood == pytest.approx(
        float(theirs.log_probability(data)[0]), abs=1e-4
    )
    np.testing.assert_allclose(from_pomegranate(theirs, ends=False).transitions.sum(axis=1), 1)


def test_a_sparse_hmm(data):
    first, second = states = normals()
    edges = [[first, first, 0.6], [first, second, 0.4], [second, second, 0.8]]
    theirs = SparseHMM(states, edges, starts=[1.0, 0.0], ends=[0.0, 0.2])
    ours = from_pomegranate(theirs, ["x"], hidden=["early", "late"])
    assert ours.log_likelihood(data[0].numpy())[0] == pytest.approx(
        float(theirs.log_probability(data)[0]), abs=1e-4
    )
    assert ours.sample_columns(10_000, seed=0)["state"][-1] == "late"


@each_family
def test_every_family_goes_there_and_back(family, peer):
    ours, values = HiddenMarkovModel("ab", [0.4, 0.6], MOVES, [family]), np.array([1.0, 2, 7, 3])
    theirs = to_pomegranate(ours)
    beliefs = theirs.predict_proba(torch.tensor(values)[None, :, None])[0]
    np.testing.assert_allclose(beliefs, ours.smooth(values).probabilities, atol=1e-7)
    if family.name != "lognormal":  # pomegranate's density is that of the logarithm.
        total = theirs.log_probability(torch.tensor(values)[None, :, None])
        np.testing.assert_allclose(total, ours.log_likelihood(values), atol=1e-7)
    np.testing.assert_allclose(
        from_pomegranate(theirs).log_likelihood(values), ours.log_likelihood(values)
    )


def test_mixtures_and_classifiers():
    rows = torch.tensor([[0.0, 1], [1, 1], [1, 0]])
    parts = [d.IndependentComponents([d.Bernoulli([p]), d.Poisson([2 * p])]) for p in (0.2, 0.7)]
    theirs = GeneralMixtureModel(parts, [0.25, 0.75])
    ours = from_pomegranate(theirs)
    np.testing.assert_allclose(
        ours.predict(rows.numpy()).probabilities, theirs.predict_proba(rows), atol=1e-6
    )
    counts = NaiveBayes("ab", ours.prior, ours.emissions.families[1:])
    assert type(from_pomegranate(to_pomegranate(counts))) is type(counts)


def test_refusals():
    with pytest.raises(InvalidInputError, match="Fit it"):
        from_pomegranate(DenseHMM([d.Normal(), d.Normal()]))
    with pytest.raises(UnsupportedError, match="same family"):
        from_pomegranate(GeneralMixtureModel([d.Poisson([1.0]), d.Exponential([1.0])]))
    with pytest.raises(UnsupportedError, match="Poisson cannot be converted"):
        from_pomegranate(d.Poisson([1.0]))
