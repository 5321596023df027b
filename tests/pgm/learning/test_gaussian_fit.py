import numpy as np
import pytest
from scipy.stats import multivariate_normal

from pellucid.errors import InvalidInputError
from pellucid.pgm import GaussianNetwork, GaussianVariable, fit_gaussian, read_model
from pellucid.pgm.graph import Dag
from tests.outside import outside
from tests.pgm.formats.samples import GAUSSIAN_YAML

COLLIDER = GaussianNetwork(
    [
        GaussianVariable("a", 1e6, {}, 4),
        GaussianVariable("b", 0, {}, 1e-6),
        GaussianVariable("c", 3, {"a": 0.5, "b": -900}, 1),
        GaussianVariable("d", 0, {"c": 2}, 1),
    ]
)


def test_complete_rows_give_least_squares():
    data = COLLIDER.sample_columns(200, 0)
    fit = fit_gaussian(data, structure={"c": ["a", "b"]})
    inputs = np.column_stack([data["a"] - 1e6, data["b"], np.ones(200)])
    (a, b, _), [squares], *_ = np.linalg.lstsq(inputs, data["c"])
    c = fit.model["c"]
    assert [c.weights["a"].item(), c.weights["b"].item()] == pytest.approx([a, b])
    assert c.covariance.item() == pytest.approx(squares / 200)
    assert fit.model.mean == pytest.approx([column.mean() for column in data.values()])


def test_em_on_vectors_with_gaps_climbs_the_true_likelihood():
    truth = read_model(GAUSSIAN_YAML.encode(), "a.yaml")
    rows = truth.sample(300, 0)
    rows[np.random.default_rng(0).random(rows.shape) < 0.25] = np.nan

    def log_likelihood(model):
        return sum(
            multivariate_normal(model.mean[seen], model.covariance[seen][:, seen]).logpdf(row[seen])
            for row, seen in zip(rows, ~np.isnan(rows), strict=True)
            if seen.any()
        )

    fit = fit_gaussian(dict(zip(truth.columns, rows.T, strict=True)), structure=truth)
    assert len(fit.objective) > 5
    assert np.diff(fit.objective).min() > -1e-8
    assert fit.log_likelihood == pytest.approx(log_likelihood(fit.model))
    assert fit.log_likelihood > log_likelihood(truth)


@pytest.mark.parametrize("structure", ["hill-climb", "exact", "chow-liu"])
def test_each_search_finds_the_graph(structure):
    model = fit_gaussian(COLLIDER.sample_columns(2000, 0), structure=structure).model
    assert model.learned_structure
    shape = frozenset if structure == "chow-liu" else tuple  # A tree has no collider.
    assert set(map(shape, Dag(model).arrows)) == set(map(shape, Dag(COLLIDER).arrows))


def test_the_graph_learned_from_ecoli70_scores_about_as_well_as_the_true_one():
    truth = read_model(outside("networks/gaussian/ecoli70.json"))
    data = truth.sample_columns(2000, 0)
    assert fit_gaussian(data).score > fit_gaussian(data, structure=truth).score - 60


def test_degenerate_columns_give_a_model_or_a_clear_error():
    x = np.random.default_rng(0).normal(size=50)
    fit = fit_gaussian({"x": x, "twice": 2 * x, "thrice": 3 * x})
    assert "exact functions" in fit.notes[0]
    assert fit.model.query({"x": 1})["thrice"].mean == pytest.approx(3)
    wide = dict(zip("abcdefgh", np.random.default_rng(0).normal(size=(8, 3)), strict=True))
    assert np.isfinite(fit_gaussian(wide).score)
    with pytest.raises(InvalidInputError, match="'k' needs two or more different numbers"):
        fit_gaussian({"x": x, "k": np.ones(50)})
    with pytest.raises(InvalidInputError, match="row 2: 'tall' is not a number"):
        fit_gaussian({"x": [1, "tall", 2]})
