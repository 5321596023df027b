"""Each family against scipy. Most cases here are ones that pomegranate alone gets wrong."""

import numpy as np
import pytest
from scipy import stats

from pellucid.pgm import Mixture, Search, fit_classifier, fit_mixture
from pellucid.pgm import emissions as e
from pellucid.pgm.emissions.product import Emissions

CASES = [
    (e.Normal("x", mean=[1, 9], variance=[9, 0.25]), stats.norm([1, 9], [3, 0.5])),
    (
        e.LogNormal("x", mean=[0, 2], variance=[0.25, 0.04]),
        stats.lognorm([0.5, 0.2], scale=np.exp([0, 2])),
    ),
    (e.HalfNormal("x", scale=[1, 9]), stats.halfnorm(scale=[1, 9])),
    (e.StudentT("x", location=[1, 9], scale=[2, 1], degrees=[4, 4]), stats.t(4, [1, 9], [2, 1])),
    (e.Exponential("x", mean=[1, 9]), stats.expon(scale=[1, 9])),
    (e.Gamma("x", shape=[2, 30], rate=[2, 3]), stats.gamma([2, 30], scale=[1 / 2, 1 / 3])),
    (e.Uniform("x", low=[0, 2], high=[3, 9]), stats.uniform([0, 2], [3, 7])),
    (e.Poisson("x", rate=[1, 9]), stats.poisson([1, 9])),
]
each_family = pytest.mark.parametrize(("family", "peer"), CASES, ids=[f.name for f, _ in CASES])


@each_family
def test_density_and_moments(family, peer):
    values = np.array([[1.0], [2.0], [7.0], [np.nan]])
    density = peer.logpmf if family.name == "count" else peer.logpdf
    scores = Emissions([family], 2).scores(values)
    np.testing.assert_allclose(scores, [*density(values[:3]), [0, 0]], rtol=1e-12)
    np.testing.assert_allclose(family.cumulative(0, values[:3]), peer.cdf(values[:3]), atol=1e-12)
    np.testing.assert_allclose(family.moments(), peer.stats())


@each_family
def test_a_fit_to_samples_recovers_the_parameters(family, peer):
    rows = Mixture("ab", [0.5, 0.5], [family]).sample_columns(8000, seed=0)
    (fitted,) = fit_classifier(rows, "cluster", kinds={"x": family.name}).model.emissions.families
    for name, values in family.parameters.items():
        np.testing.assert_allclose(fitted[name], values, rtol=0.07, atol=0.07)


@each_family
def test_em_never_lowers_its_objective(family, peer):
    x = Mixture("ab", [0.4, 0.6], [family]).sample_columns(200, seed=1)["x"].astype(float)
    x[::9] = np.nan
    fitted = fit_mixture({"x": x}, 3, kinds={"x": family.name}, search=Search(1, 25, 0))
    assert np.diff(fitted.objective).min() > -1e-8


@each_family
@pytest.mark.parametrize("column", [[3, 3, 3, 3], [3, 3, 5, 8], [3, 4, None, None]])
def test_a_constant_or_empty_class_is_still_a_model(family, peer, column):
    model = fit_classifier({"x": column, "y": list("aabb")}, "y", kinds={"x": family.name}).model
    found = model.predict({"x": [3]})
    assert np.isfinite(found.probabilities).all()
    assert np.isfinite(found.log_likelihood).all()


def test_values_far_from_zero_keep_their_precision():
    x = 1e9 + np.random.default_rng(0).normal(size=400)
    rows = {"x": x, "n": [2**24 + 1] * 400, "y": ["a", "b"] * 200}
    normal, count = fit_classifier(rows, "y", kinds={"n": "count"}).model.emissions.families
    np.testing.assert_allclose(normal["variance"], [x[::2].var(), x[1::2].var()], rtol=1e-9)
    assert count["rate"].tolist() == [2**24 + 1] * 2


def test_a_class_of_zero_counts_rules_nothing_out():
    model = fit_classifier({"n": [0, 0, 4, 2], "y": list("aabb")}, "y").model
    assert model.query({"n": 0})["y"]["a"] == pytest.approx(1 / (1 + np.exp(-3)), abs=1e-5)
    assert model.query({"n": 1})["y"]["a"] > 0


def test_a_joint_normal_sums_out_and_learns_through_gaps():
    covariance = np.array([[2, 1.2, 0], [1.2, 1, 0.3], [0, 0.3, 3]])
    family = e.MultivariateNormal("xyz", [[0, 5, 1]], [covariance])
    score = Emissions([family], 1).scores(np.array([[1, np.nan, 2], [np.nan] * 3]))
    assert score[:, 0] == pytest.approx(
        [stats.multivariate_normal([0, 1], [2, 3]).logpdf([1, 2]), 0]
    )
    rows = Mixture("a", [1], [family]).sample_columns(4000, seed=0)
    # Whether y is missing depends on x, so the complete rows alone would give a low mean.
    data = {"x": rows["x"], "y": np.where(rows["x"] > 0.5, np.nan, rows["y"]), "z": rows["z"]}
    fitted = fit_mixture(data, 1, search=Search(1))
    assert np.diff(fitted.objective).min() > -1e-8
    np.testing.assert_allclose(fitted.model.emissions.families[0]["mean"], [[0, 5, 1]], atol=0.08)
    np.testing.assert_allclose(
        fitted.model.emissions.families[0]["covariance"][0], covariance, atol=0.15
    )


def test_columns_that_copy_each_other_are_still_a_model():
    x = np.random.default_rng(0).normal(size=50)
    fitted = fit_mixture({"x": x, "twice": 2 * x}, 2, search=Search(1, 20))
    assert np.isfinite(fitted.log_likelihood)
