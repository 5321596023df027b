import itertools

import numpy as np
import pytest
from hmmlearn import hmm as hmmlearn
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError, LimitExceededError
from pellucid.pgm import HiddenMarkovModel, Search, fit_hmm, read_model, refit_hmm, write_model
from pellucid.pgm.emissions import Categorical, MultivariateNormal, Normal, Poisson

LENGTHS = [1, 140, 2, 57]


def pair(family, size=3, seed=0):
    """One random model as ours and as hmmlearn's, with no priors, and data drawn from it."""
    random = np.random.default_rng(seed)
    common = {"n_iter": 8, "tol": -np.inf, "init_params": "", "random_state": seed}
    gaussian = {**common, "covars_prior": 0, "covars_weight": 0}
    if family == "categorical":
        peer = hmmlearn.CategoricalHMM(size, n_features=5, **common)
        peer.emissionprob_ = random.dirichlet(np.ones(5), size)
        ours = Categorical("x", "01234", peer.emissionprob_)
    elif family == "count":
        peer = hmmlearn.PoissonHMM(size, **common)
        peer.lambdas_ = random.uniform(1, 30, (size, 1))
        ours = Poisson("x", rate=peer.lambdas_[:, 0])
    elif family == "normal":
        peer = hmmlearn.GaussianHMM(size, **gaussian)
        peer.means_, peer.covars_ = random.normal(0, 3, (size, 1)), np.full((size, 1), 2.0)
        ours = Normal("x", mean=peer.means_[:, 0], variance=np.full(size, 2.0))
    else:
        peer, matrices = hmmlearn.GaussianHMM(size, "full", **gaussian), [[[2, 1], [1, 3]]] * size
        peer.means_, peer.covars_ = random.normal(0, 3, (size, 2)), np.array(matrices, float)
        ours = MultivariateNormal(["x", "y"], peer.means_, matrices)
    peer.startprob_ = random.dirichlet(np.ones(size))
    peer.transmat_ = random.dirichlet(np.full(size, 4), size)
    model = HiddenMarkovModel(map(str, range(size)), peer.startprob_, peer.transmat_, [ours])
    return model, peer, peer.sample(sum(LENGTHS))[0]


@pytest.mark.parametrize("size", [2, 5, 33])
@pytest.mark.parametrize("family", ["categorical", "count", "normal", "joint"])
def test_inference_matches_hmmlearn(family, size):
    model, peer, data = pair(family, size)
    total, posteriors = peer.score_samples(data, LENGTHS)
    smoothed = model.smooth(data, LENGTHS)
    assert smoothed.log_likelihood == pytest.approx(total, abs=1e-8)
    np.testing.assert_allclose(smoothed.probabilities, posteriors, rtol=0, atol=1e-8)
    best, path = peer.decode(data, LENGTHS)
    ours = model.viterbi(data, LENGTHS)
    assert ours.log_probabilities.sum() == pytest.approx(best, abs=1e-8)
    if family in ("normal", "joint"):  # Repeated values make ties.
        np.testing.assert_array_equal(ours.positions, path)


@pytest.mark.parametrize("family", ["categorical", "count", "normal", "joint"])
def test_baum_welch_matches_hmmlearn(family):
    model, peer, data = pair(family)
    search = Search(max_iterations=8, tolerance=0)
    fitted = refit_hmm(model, data, LENGTHS, pseudocount=0, search=search)
    peer.fit(data, LENGTHS)
    np.testing.assert_allclose(fitted.objective[:8], peer.monitor_.history, rtol=0, atol=1e-8)
    np.testing.assert_allclose(fitted.model.transitions, peer.transmat_, rtol=0, atol=1e-8)
    assert fitted.log_likelihood == pytest.approx(peer.score(data, LENGTHS), abs=1e-8)


@given(seed=st.integers(0, 10**6), ends=st.booleans(), spread=st.sampled_from([1.0, 0.01]))
def test_matches_enumeration_with_gaps_barred_moves_and_outliers(seed, ends, spread):
    random = np.random.default_rng(seed)
    rows = random.random((3, 4)) * (random.random((3, 4)) < 0.6) + np.eye(3, 4) * 0.1
    rows[:, 3] = (rows[:, 3] + 0.1) * ends
    rows /= rows.sum(axis=1, keepdims=True)
    start, means = np.array([0.7, 0.3, 0]), np.array([-2.0, 0, 2])
    emissions = [Normal("x", mean=means, variance=[spread**2] * 3)]
    model = HiddenMarkovModel("abc", start, rows[:, :3], emissions, rows[:, 3] if ends else None)
    data = np.where(random.random(5) < 0.2, np.nan, random.normal(0, 2, 5))

    paths = np.array(list(itertools.product(range(3), repeat=5)))
    with np.errstate(divide="ignore"):
        joint = np.log(start[paths[:, 0]]) + np.log(rows[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    joint += np.nansum(stats.norm.logpdf(data, means[paths], spread), axis=1)
    open_ended = np.logaddexp.reduce(joint)
    joint += np.log(rows[paths[:, -1], 3]) if ends else 0
    total = np.logaddexp.reduce(joint)
    expected = np.einsum("p,ptk->tk", np.exp(joint - total), np.eye(3)[paths])

    assert model.log_likelihood(data)[0] == pytest.approx(total, rel=1e-12)
    np.testing.assert_allclose(model.smooth(data).probabilities, expected, rtol=0, atol=1e-9)
    assert model.viterbi(data).log_probabilities[0] == pytest.approx(joint.max(), rel=1e-12)
    filtered, stream = model.filter(data), model.stream()
    live = np.vstack([stream.update(part).probabilities for part in (data[:1], data[1:])])
    np.testing.assert_allclose(live, filtered.probabilities, rtol=0, atol=1e-9)
    assert stream.log_likelihood == pytest.approx(open_ended, rel=1e-12)


def one_way():
    emissions = [Categorical("x", "ab", [[1, 0], [0, 1]])]
    return HiddenMarkovModel(["first", "second"], [1, 0], [[0.5, 0.5], [0, 1]], emissions)


@pytest.mark.parametrize("method", ["smooth", "filter", "viterbi", "log_likelihood"])
def test_an_impossible_sequence_names_its_step(method):
    with pytest.raises(ImpossibleEvidenceError, match="step 3 of sequence 2"):
        getattr(one_way(), method)(list("ababa"), [2, 3])


def test_a_refused_step_leaves_the_stream_as_it_was():
    stream = one_way().stream()
    stream.update(["a", "b"])
    with pytest.raises(ImpossibleEvidenceError, match="step 3"):
        stream.update(["a"])
    with pytest.raises(InvalidInputError, match="one sequence"):
        stream.update({"sequence": [1, 2], "x": ["b", "b"]})
    assert stream.update(["b"]).log_likelihood == pytest.approx(np.log(0.5))


def test_a_belief_that_underflows_comes_back():
    emissions = [Normal("x", mean=[0, 5], variance=[1, 1])]
    model = HiddenMarkovModel("ab", [0.5, 0.5], np.eye(2), emissions)
    assert model.smooth([0.0] * 100 + [5.0] * 101)["b"] == pytest.approx(1 / (1 + np.exp(-12.5)))


def test_a_state_that_underflows_from_both_ends_still_wins():
    emissions = [Normal("x", mean=[0, 5], variance=[1, 1])]
    model = HiddenMarkovModel("ab", [0.5, 0.5], np.eye(2), emissions)
    data = [0.0] * 100 + [5.0] * 210 + [0.0] * 100
    assert model.smooth(data)["b"] == pytest.approx(1)
    assert model.filter(data)["b"][-1] == pytest.approx(1)


@pytest.mark.parametrize("regimes", [[0, 1, 2], [0, 1, 0, 0, 2]], ids=["onward", "relapse"])
def test_a_left_right_filter_matches_hmmlearn_long_after_states_are_left(regimes):
    moves, means = np.array([[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]]), np.array([0, 4, 8.0])
    model = HiddenMarkovModel("abc", [1, 0, 0], moves, [Normal("x", mean=means, variance=[1] * 3)])
    peer = hmmlearn.GaussianHMM(3, implementation="log")
    peer.startprob_, peer.transmat_ = model.start, moves
    peer.means_, peer.covars_ = means[:, None], np.ones((3, 1))
    data = np.random.default_rng(0).normal(means[np.repeat(regimes, 200)])[:, None]
    filtered = model.filter(data)
    assert filtered.log_likelihood == pytest.approx(peer.score(data), abs=1e-8)
    for step in range(0, len(data), 99):
        expected = peer.predict_proba(data[: step + 1])[-1]
        np.testing.assert_allclose(filtered.probabilities[step], expected, rtol=0, atol=1e-9)


def test_forecast_is_the_mixture_that_the_chain_leads_to():
    model, _, data = pair("normal")
    ahead = model.forecast(data, 3, coverage=0.9)
    belief = model.filter(data).probabilities[-1] @ np.linalg.matrix_power(model.transitions, 3)
    means, band = model.emissions.families[0]["mean"], ahead["x"]
    np.testing.assert_allclose(ahead.states.probabilities[-1], belief)
    assert band.mean[-1] == pytest.approx(belief @ means)
    for end, level in [(band.lower, 0.05), (band.upper, 0.95)]:
        assert belief @ stats.norm.cdf(end[-1], means, 2**0.5) == pytest.approx(level)


@pytest.fixture(scope="module")
def weather():
    emissions = [
        Normal("wind", mean=[3.5, 9], variance=[1, 4]),
        Categorical("sky", ["clear", "grey"], [[0.9, 0.1], [0.2, 0.8]]),
    ]
    return HiddenMarkovModel(["calm", "storm"], [0.5, 0.5], [[0.95, 0.05], [0.2, 0.8]], emissions)


def test_a_seeded_fit_recovers_the_model_through_gaps(weather):
    drawn = weather.sample_columns(4000, seed=1)
    data = {"wind": np.where(np.arange(4000) % 7, drawn["wind"], np.nan), "sky": drawn["sky"]}
    fitted, again = (fit_hmm(data, 2, search=Search(restarts=2)) for _ in range(2))
    np.testing.assert_allclose(fitted.model.transitions, weather.transitions, atol=0.03)
    assert fitted.model.to_data() == again.model.to_data()
    assert np.diff(fitted.objective).min() >= 0


def test_labelled_steps_name_the_states(weather):
    data = weather.sample_columns(2000, seed=2)
    data["state"] = np.where(np.arange(2000) < 100, data["state"], "")
    model = fit_hmm(data, target="state").model
    assert model.states == ("calm", "storm")
    np.testing.assert_allclose(model.emissions.families[0]["mean"], [3.5, 9], atol=0.3)


def test_more_states_than_the_data_uses_is_still_a_model():
    fitted = fit_hmm({"x": [0.5, 7.25] * 10}, 5, pseudocount=0, search=Search(restarts=2))
    assert np.isfinite(fitted.model.smooth([0.5, 3.0, 7.25]).probabilities).all()


@pytest.mark.parametrize("name", ["model.json", "model.yaml"])
def test_survives_a_file(weather, tmp_path, name):
    write_model(weather, tmp_path / name)
    assert read_model(tmp_path / name).to_data() == weather.to_data()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[0.5, 0.4], [0, 1]]}, "Row 1 of the transitions"),
        ({"start": [1]}, "start probabilities as 2 numbers"),
        ({"emissions": [{"family": "norml"}]}, "Did you mean 'normal'"),
        ({"emissions": [{"family": "normal"}]}, "column"),
        ({"emissions": [{"family": "count", "column": "x", "rate": [1]}]}, "one set a state"),
        ({"emissions": [{"family": "count", "column": "x", "rate": [1, 0]}]}, "above zero"),
    ],
)
def test_a_wrong_model_is_refused_in_words(weather, change, message):
    with pytest.raises(InvalidInputError, match=message):
        HiddenMarkovModel.from_data(weather.to_data() | change)


def test_wrong_observations_are_refused_in_words(weather):
    with pytest.raises(InvalidInputError, match=r"row 2: 'fog'.*clear, grey"):
        weather.smooth({"wind": [1, 2], "sky": ["clear", "fog"]})
    with pytest.raises(InvalidInputError, match="lengths add up to 3"):
        weather.smooth([[1, "clear"]], [1, 2])
    with pytest.raises(LimitExceededError):
        weather.sample_columns(10**9)
