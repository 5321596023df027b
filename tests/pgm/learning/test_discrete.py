import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import CancelledError, InvalidInputError, LimitExceededError, PellucidError
from pellucid.pgm import Network, Variable, fit_network, read_table
from pellucid.pgm.graph import Dag
from pellucid.pgm.learning.counts import Counts, Score
from pellucid.pgm.learning.search import best_graph
from pellucid.pgm.learning.structure import Constraints
from pellucid.pgm.sampling import sample_states
from tests.outside import outside
from tests.pgm.enumeration import chain, random_network, whole_joint


def with_gaps(columns, share, seed=0):
    random = np.random.default_rng([seed, 1])
    return {k: np.where(random.random(len(v)) < share, "?", v) for k, v in columns.items()}


def skeleton(model):
    return {frozenset(arrow) for arrow in Dag(model).arrows}


def test_tables_are_counts_plus_the_prior():
    data = {"a": list("xxxy"), "b": list("ppqq")}
    fit = fit_network(data, structure={"b": ["a"]}, prior=0.5)
    np.testing.assert_allclose(fit.model["b"].table, [[2.5 / 4, 1.5 / 4], [0.25, 0.75]])
    assert not fit.model.learned_structure
    fit = fit_network(data, structure={"b": ["a"]}, prior=0)
    assert fit.log_likelihood == pytest.approx(np.log(0.5**2 * 0.25**2))
    assert fit.score == pytest.approx(fit.log_likelihood - 3 * np.log(4) / 2)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([0, 1]), st.booleans())
def test_em_never_lowers_its_objective_and_reports_the_true_likelihood(seed, prior, hide):
    truth = random_network(seed, size=5, states=(2, 3))
    data = with_gaps(truth.sample(60, seed=seed), 0.3, seed)
    if hide:
        del data[truth.names[0]]
    fit = fit_network(data, structure=truth, prior=prior, max_iterations=30)
    assert np.diff(fit.objective).min() > -1e-9
    cases = ({k: v[row] for k, v in data.items() if v[row] != "?"} for row in range(60))
    expected = sum(np.log(whole_joint(fit.model, case).sum()) for case in cases)
    assert fit.log_likelihood == pytest.approx(expected)


def test_em_corrects_for_gaps_that_depend_on_other_cells():
    truth = chain(2, stay=0.9)
    data = truth.sample(20_000, seed=0)
    hidden = (data["x1"] == "a") & (np.random.default_rng(1).random(20_000) < 0.8)
    data["x0"] = np.where(hidden, "", data["x0"])
    fit = fit_network(data, structure={"x1": ["x0"]})
    np.testing.assert_allclose(fit.model["x0"].table, 0.5, atol=0.02)
    np.testing.assert_allclose(fit.model["x1"].table, truth["x1"].table, atol=0.02)


@pytest.mark.parametrize("structure", ["hill-climb", {name: ["h"] for name in "abcd"}])
def test_a_latent_cause_is_recovered(structure):
    signs = [Variable(name, "ny", ["h"], [[0.9, 0.1], [0.2, 0.8]]) for name in "abcd"]
    data = Network([Variable("h", "01", [], [0.3, 0.7]), *signs]).sample(4000, seed=0)
    del data["h"]
    model = fit_network(data, structure=structure, latent={"h": 2}).model
    assert set(Dag(model).arrows) == {("h", name) for name in "abcd"}
    np.testing.assert_allclose(sorted(model["h"].table), [0.3, 0.7], atol=0.03)


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("structure", ["hill-climb", "chow-liu", "exact"])
def test_each_search_finds_a_chain(structure, share):
    if structure != "hill-climb":
        pytest.importorskip("pomegranate")
    truth = chain(5, stay=0.85)
    model = fit_network(with_gaps(truth.sample(3000, seed=1), share), structure=structure).model
    assert skeleton(model) == skeleton(truth)
    with pytest.raises(InvalidInputError, match="assume_causal"):
        model.query(do={"x1": "a"})


@pytest.mark.parametrize("seed", range(4))
def test_exact_searches_match_trying_every_order_despite_empty_cells(seed):
    pytest.importorskip("pomegranate")
    truth = random_network(seed, size=4, zeros=0.6, states=(2, 4))
    rows = np.array(
        [np.unique(c, return_inverse=True)[1] for c in sample_states(truth, 300, seed=seed).T]
    )
    counts = Counts(rows.T.astype(np.int32), (rows.max(1) + 1).tolist())
    bic = Score(counts, "bic")

    def best_family(child, earlier):
        subsets = (s for size in range(4) for s in itertools.combinations(earlier, size))
        return max(bic.of(child, s) for s in subsets if not (child == 1 and 0 in s))

    best = max(
        sum(best_family(child, order[:place]) for place, child in enumerate(order))
        for order in itertools.permutations(range(4))
    )
    rules = Constraints(list("abcd"), forbidden=[("a", "b")])
    for parents in (best_graph(bic, rules), counts.exact("bic", rules, lambda *_: None)):
        assert sum(map(bic.of, range(4), parents)) == pytest.approx(best)


@pytest.mark.parametrize(("name", "peer"), [("bic", "BIC"), ("bdeu", "BDeu")])
def test_scores_match_pgmpys(name, peer):
    estimators = pytest.importorskip("pgmpy.estimators")
    import pandas as pd

    truth = random_network(3, size=5, zeros=0.3, states=(2, 4))
    frame = pd.DataFrame(sample_states(truth, 300, seed=0), columns=list("abcde"))
    rows = frame.rank(method="dense").to_numpy(np.int32) - 1
    ours = Score(Counts(rows, (rows.max(0) + 1).tolist()), name)
    theirs = getattr(estimators, peer)(frame.astype("category"))
    expected = [theirs.local_score("a", ["b", *extra]) for extra in ("", "c", "d", "e")]
    found = [ours.of(0, (1,)), *ours.with_each(0, (1,), np.array([2, 3, 4]))]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("structure", ["hill-climb", "exact"])
def test_required_and_forbidden_arrows(structure):
    model = fit_network(
        chain(5, stay=0.9).sample(2000, seed=0),
        structure=structure,
        required=[("x4", "x0")],
        forbidden=[("*", "x2"), ("x0", "x1"), ("x1", "x0")],
        max_parents=1,
        score="bdeu",
    ).model
    assert model["x0"].parents == ("x4",)
    assert model["x2"].parents == ()
    assert model["x1"].parents == model["x3"].parents == ("x2",)


def test_structure_learned_on_sachs_scores_as_well_as_pgmpys():
    estimators = pytest.importorskip("pgmpy.estimators")
    import pandas as pd
    from pgmpy.models import DiscreteBayesianNetwork

    path = outside("tables/sachs.2005.discrete.txt")
    frame, fit = (
        pd.read_csv(path, sep="\t", dtype="category"),
        fit_network(read_table(path)),
    )
    ours, bic = DiscreteBayesianNetwork(Dag(fit.model).arrows), estimators.BIC(frame)
    theirs = estimators.HillClimbSearch(frame).estimate(bic, show_progress=False)
    assert fit.score == pytest.approx(bic.score(ours))
    assert fit.score >= bic.score(theirs) - 1e-6


@pytest.mark.parametrize("structure", ["hill-climb", "exact", "chow-liu"])
def test_constant_columns_and_single_rows_give_valid_models(structure):
    if structure != "hill-climb":
        pytest.importorskip("pomegranate")
    fit = fit_network({"a": list("xyxy"), "b": list("kkkk")}, structure=structure, prior=0)
    assert fit.notes == ["'b' is always 'k'."]
    assert fit.log_likelihood == pytest.approx(4 * np.log(0.5))
    assert fit_network({"a": ["x"]}, structure=structure).model["a"].table.tolist() == [1]


def test_one_marker_or_name_needs_no_list():
    fit = fit_network({"answer": ["A", "NA", "N"]}, missing="NA", categorical="answer")
    assert fit.model["answer"].states == ("A", "N")


def test_a_declared_state_that_never_occurs_is_kept():
    model = fit_network({"x0": ["a", "A"], "x1": ["b", "b"]}, structure=chain(2), prior=0).model
    assert model["x1"].table.tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x0": ["c"]}, {"structure": chain(2)}, "row 1: 'c' is not a state"),
        ({"z": ["a"]}, {"structure": chain(2)}, "no values of any variable"),
        ({"a": ["", "?"], "b": [1, 2]}, {}, "'a' has no values"),
        ({"a": np.arange(200) // 2 / 7}, {}, "100 different values"),
        ({"a": [1], "b": [1]}, {"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"a": [1], "b": [1]}, {"required": [("a", "b")], "forbidden": [("*", "b")]}, "both"),
        ({"a": [1], "b": [1]}, {"required": [("a", "c")]}, "no variable named 'c'"),
        ({"a": [1], "b": [1]}, {"required": [("a", "b")], "structure": "chow-liu"}, "Chow-Liu"),
        ({"a": [1], "b": [1]}, {"structure": {"b": "a"}, "max_parents": 0}, "Give it fewer"),
        ([[1, 2]], {}, "dict of columns"),
        ({"a": [1]}, {"latent": {"a": 2}}, "More than one"),
        ({"a": [1]}, {"structure": "hillclimb"}, "Did you mean 'hill-climb'"),
        ({"a": [1]}, {"prior": float("nan")}, "prior"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(PellucidError, match=message):
        fit_network(data, **options)


def test_exact_search_is_for_few_variables():
    with pytest.raises(LimitExceededError, match="hill-climb"):
        fit_network(chain(15).sample(10, seed=0), structure="exact")


def test_progress_rises_and_can_cancel():
    data, fractions = with_gaps(chain(4).sample(200, seed=0), 0.1), []
    fit_network(data, progress=lambda fraction, *_: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert 0.6 < fractions[-1] <= 1

    def cancel(fraction, *_):
        raise CancelledError("Stopped.")

    with pytest.raises(CancelledError):
        fit_network(data, progress=cancel)
