import numpy as np
import pytest
from sklearn import datasets, mixture, naive_bayes

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError
from pellucid.pgm import NaiveBayes, Search, fit_classifier, fit_mixture
from pellucid.pgm.emissions import Categorical
from pellucid.pgm.features import Frame, infer_features
from pellucid.pgm.tables import read_table
from tests.outside import outside


@pytest.fixture(scope="module")
def flowers():
    sizes, species = datasets.load_iris(return_X_y=True)
    soil = (species + np.random.default_rng(0).integers(2, size=150)) % 3
    table = dict(zip("abcd", sizes.T, strict=True))
    return (
        table | {"soil": np.array(["clay", "loam", "sand"])[soil], "species": species},
        sizes,
        soil,
    )


def test_naive_bayes_over_mixed_columns_matches_scikit_learn(flowers):
    table, sizes, soil = flowers
    normal = naive_bayes.GaussianNB(var_smoothing=0).fit(sizes, table["species"])
    coded = naive_bayes.CategoricalNB().fit(soil[:, None], table["species"])
    joint = np.exp(normal.predict_joint_log_proba(sizes)) * coded.predict_proba(soil[:, None])
    found = fit_classifier(table, "species").model.predict(table)
    np.testing.assert_allclose(
        found.probabilities, joint / joint.sum(axis=1)[:, None], rtol=0, atol=1e-12
    )


def test_a_missing_value_is_as_if_the_column_were_not_there(flowers):
    table = flowers[0]
    whole = fit_classifier(table, "species").model
    part = fit_classifier(table, "species", kinds={"*": "ignore", "a": "normal"}).model
    assert whole.query({"A": "6.1", "b": "?"})["species"] == pytest.approx(
        part.query({"a": 6.1})["species"]
    )


def test_shares_add_up_to_the_log_odds(flowers):
    model, given = fit_classifier(flowers[0], "species").model, {"a": 6, "c": 4.9, "soil": "clay"}
    shares, beliefs = model.shares(given), model.query(given)["species"]
    assert set(shares.features) == set(given)
    assert shares.label == max(beliefs, key=beliefs.get)
    assert shares.log_odds == pytest.approx(np.log(beliefs[shares.label] / beliefs[shares.rival]))
    assert model.shares(given, shares.rival, shares.label).log_odds == pytest.approx(
        -shares.log_odds
    )


def test_house_votes_cross_validate_to_about_ninety_percent():
    table = read_table(outside("tables/house-votes-84.csv"))
    folds, right = np.random.default_rng(0).permutation(len(table)) % 10, 0
    for fold in range(10):
        model, held = (
            fit_classifier(table.take(folds != fold), "Class").model,
            table.take(folds == fold),
        )
        right += (model.predict(held).labels == held["Class"].text()).sum()
    assert 0.89 < right / len(table) < 0.92


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_mixture_matches_scikit_learn(flowers, covariance):
    sizes = flowers[1]
    peer = mixture.GaussianMixture(2, covariance_type=covariance, reg_covar=0, tol=1e-10).fit(sizes)
    fitted = fit_mixture(sizes, 2, diagonal=covariance == "diag", pseudocount=0, search=Search(2))
    assert fitted.log_likelihood == pytest.approx(peer.score(sizes) * 150, abs=1e-3)
    assert -2 * fitted.score == pytest.approx(peer.bic(sizes), abs=1e-2)


def test_old_faithful_has_its_two_clusters():
    path = outside("tables/old-faithful.csv")
    fitted = fit_mixture(path, 2, search=Search(2))
    np.testing.assert_allclose(fitted.model.prior, [0.356, 0.644], atol=0.002)


def test_a_bad_row_gets_its_own_fault_and_the_rest_go_on():
    families = [Categorical(name, "pq", [[1, 0], [0, 1]]) for name in "xy"]
    model, faults = NaiveBayes("ab", [0.5, 0.5], families), {}
    found = model.predict({"x": list("pzpq"), "y": list("ppq?")}, faults)
    assert sorted(faults) == [1, 2]
    assert found.labels[[0, 3]].tolist() == ["a", "b"]
    with pytest.raises(ImpossibleEvidenceError):
        model.query({"x": "p", "y": "q"})
    with pytest.raises(InvalidInputError, match="no column named 'z'"):
        model.query({"z": "p"})


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1.5", "2", "?"], "normal"),
        ([1120, 1160, 963], "normal"),
        ([0, 3, 1, 7], "count"),
        ([0, 1, 1, None], "categorical"),
        ([1, 6, 3, 2], "categorical"),
        (["yes", "no"], "categorical"),
        ([7, 7, 7], "ignore"),
        ([None, "NA"], "ignore"),
        (list(range(1, 30)), "ignore"),
        ([f"id{n}" for n in range(30)], "ignore"),
    ],
)
def test_kinds_are_inferred_and_can_be_overridden(cells, kind):
    assert infer_features(Frame({"x": cells}))[0].kind == kind
    assert infer_features(Frame({"x": cells}), {"X": "Poisson"})[0].kind == "count"


@pytest.mark.parametrize(
    ("cells", "kinds", "message"),
    [
        ([*range(0, 190, 10), "12o"], {}, "row 20: '12o'"),
        (["1.5", "2.5", "3.5", "#DIV/0!"] * 5, {}, "row 4: '#DIV/0!'"),
        (["$1.5", "$2.5", "$3.5", "$4"] * 5, {}, "is not a number"),
        (["Yes", "yes", "no", "no"] * 5, {}, "both 'Yes' and 'yes'"),
        ([-1, 2] * 10, {"x": "count"}, "row 1: '-1'.*whole number"),
        ([0, 2] * 10, {"x": "gamma"}, "above zero"),
        ([1e200, 2] * 10, {}, "needs a number"),
        ([1, 2] * 10, {"x": "gama"}, "Did you mean 'gamma'"),
        ([5] * 20, {}, "x: constant"),
    ],
)
def test_a_column_that_does_not_fit_its_kind_is_refused(cells, kinds, message):
    with pytest.raises(InvalidInputError, match=message):
        fit_classifier({"x": cells, "y": ["a", "b"] * 10}, "y", kinds=kinds)
