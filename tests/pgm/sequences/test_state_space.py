import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother
from statsmodels.tsa.statespace.structural import UnobservedComponents

from pellucid.errors import InvalidInputError
from pellucid.pgm import Search, StateSpaceModel, fit_state_space
from tests.outside import outside


def random_model(size, width, seed, noise_rank=None):
    random = np.random.default_rng(seed)
    shock, error = random.normal(size=(size, noise_rank or size)), random.normal(size=(width, 9))
    return StateSpaceModel(
        [f"s{i}" for i in range(size)],
        [f"y{i}" for i in range(width)],
        0.9 * np.linalg.qr(random.normal(size=(size, size)))[0],
        shock @ shock.T,
        random.normal(size=(width, size)),
        error @ error.T / 9,
        random.normal(size=size),
        np.eye(size) * (noise_rank is None),
        random.normal(size=width),
    )


def observe(model, steps, seed, gaps):
    drawn = model.sample_columns(steps, seed)
    values = np.column_stack([drawn[column] for column in model.columns])
    return np.where(np.random.default_rng(seed).random(values.shape) < gaps, np.nan, values)


@pytest.mark.parametrize("gaps", [0, 0.005, 0.3])
@pytest.mark.parametrize(("size", "width"), [(1, 1), (4, 2), (3, 5), (37, 18)])
def test_matches_statsmodels(size, width, gaps):
    model = random_model(size, width, 0)
    values = observe(model, 600, 0, gaps)
    peer = KalmanSmoother(width, size, tolerance=0)
    peer.bind(values - model.offset)
    peer["transition"], peer["state_cov"] = model.transition, model.transition_noise
    peer["design"], peer["obs_cov"] = model.observation, model.observation_noise
    peer["selection"] = np.eye(size)
    peer.initialize_known(model.start_mean, model.start_covariance)
    theirs, filtered, smoothed = peer.smooth(), model.filter(values), model.smooth(values)
    assert smoothed.log_likelihood == pytest.approx(theirs.llf_obs.sum(), abs=1e-8)
    np.testing.assert_allclose(filtered.means, theirs.filtered_state.T, rtol=0, atol=1e-9)
    np.testing.assert_allclose(filtered.covariances, theirs.filtered_state_cov.T, rtol=0, atol=1e-9)
    np.testing.assert_allclose(smoothed.means, theirs.smoothed_state.T, rtol=0, atol=1e-9)
    np.testing.assert_allclose(smoothed.covariances, theirs.smoothed_state_cov.T, rtol=0, atol=1e-9)
    lagged = model.smooth_with_lags(model.read(values))[1]
    np.testing.assert_allclose(lagged, theirs.smoothed_state_autocov[..., :-1].sum(-1), atol=1e-7)


@given(seed=st.integers(0, 10**6), noise_rank=st.sampled_from([None, 1]))
def test_matches_conditioning_the_whole_joint(seed, noise_rank):
    model, steps = random_model(2, 2, seed, noise_rank), 6
    values = observe(model, steps, seed, 0.3)
    values[0, 0], values[-2:] = 1.0, np.nan
    powers = [np.linalg.matrix_power(model.transition, n) for n in range(steps)]
    reach = np.block([[powers[t - s] * (s <= t) for s in range(steps)] for t in range(steps)])
    shocks = np.kron(np.eye(steps), model.transition_noise)
    shocks[:2, :2] = model.start_covariance
    mean, spread = reach[:, :2] @ model.start_mean, reach @ shocks @ reach.T
    seen = ~np.isnan(values.ravel())
    view = np.kron(np.eye(steps), model.observation)[seen]
    total = view @ spread @ view.T + np.kron(np.eye(steps), model.observation_noise)[seen][:, seen]
    error = (values - model.offset).ravel()[seen] - view @ mean
    gain = spread @ view.T @ np.linalg.inv(total)
    mean, spread = mean + gain @ error, spread - gain @ view @ spread

    # The same sequence twice, to show that nothing leaks from one into the next.
    smoothed = model.smooth(np.vstack([values, values]), [steps, steps])
    np.testing.assert_allclose(smoothed.means.ravel(), np.tile(mean, 2), atol=1e-7)
    np.testing.assert_allclose(smoothed.covariances[steps], spread[:2, :2], atol=1e-7)
    np.testing.assert_allclose(
        smoothed.log_likelihoods, stats.multivariate_normal.logpdf(error, cov=total)
    )
    band, row = model.forecast(values[:-2], 2)["y0"], model.observation[0]
    deviation = np.sqrt(row @ spread[-2:, -2:] @ row + model.observation_noise[0, 0])
    assert band.upper[-1] == pytest.approx(
        row @ mean[-2:] + model.offset[0] + 1.959964 * deviation, abs=1e-5
    )


def test_the_nile_has_its_published_variances():
    fitted = fit_state_space(outside("tables/nile.csv"))
    assert fitted.model.columns == ("volume",)
    assert fitted.model.observation_noise[0, 0] == pytest.approx(15099, rel=0.001)
    assert fitted.model.transition_noise[0, 0] == pytest.approx(1469.1, rel=0.001)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_trend_and_season_match_statsmodels_at_any_scale(scale):
    random = np.random.default_rng(3)
    level = np.cumsum(np.cumsum(random.normal(0, 0.1, 160)) + random.normal(1, 0.5, 160))
    values = 5000 + level + np.tile([3, -1, -4, 2], 40) + random.normal(0, 1, 160)
    values[50:55] = np.nan
    peer = UnobservedComponents(values, "lltrend", seasonal=4, use_exact_diffuse=True)
    theirs = peer.fit([1, 0.2, 0.01, 0.01], disp=False)
    model = fit_state_space(values * scale, trend=True, period=4, search=Search(2)).model
    ours = [model.observation_noise[0, 0], *np.diag(model.transition_noise)[:3]]
    np.testing.assert_allclose(np.array(ours) / scale**2, theirs.params, atol=2e-3)
    band = model.forecast(values * scale, 8)["x1"]
    np.testing.assert_allclose(
        band.lower / scale, theirs.get_forecast(8).conf_int()[:, 0], atol=0.02
    )


def test_em_climbs_past_the_true_model():
    truth = random_model(2, 3, 5)
    truth.observation_noise = np.diag(np.diag(truth.observation_noise))
    values, lengths = observe(truth, 400, 5, 0.1), [150, 1, 249]
    fitted = fit_state_space(values, 2, lengths=lengths, search=Search(2, 150))
    assert np.diff(fitted.objective).min() > -1e-8
    assert fitted.log_likelihood > truth.log_likelihood(values, lengths).sum()
    assert StateSpaceModel.from_data(fitted.model.to_data()).to_data() == fitted.model.to_data()


@pytest.mark.parametrize("states", [None, 1])
@pytest.mark.parametrize("values", [[4.0] * 12, np.arange(12) * 2.5])
def test_a_series_without_noise_is_still_a_model(values, states):
    model = fit_state_space(
        {"y": values}, states, kinds={"y": "normal"}, search=Search(1, 50)
    ).model
    assert np.isfinite(model.forecast(values, 3)["y"].upper).all()


def test_what_cannot_be_computed_is_refused_in_words():
    certain = StateSpaceModel("s", "y", [[1]], [[0]], [[1]], [[0]], [0], [[1]])
    with pytest.raises(InvalidInputError, match="step 2, the observation's variance is zero"):
        certain.filter([1.0, 2.0])
    growing = StateSpaceModel("s", "y", [[9]], [[1]], [[1]], [[1]], [0], [[1]])
    with pytest.raises(InvalidInputError, match="without bound"):
        growing.forecast([1.0], 1000)
    with pytest.raises(InvalidInputError, match="positive semi-definite"):
        StateSpaceModel("s", "y", [[1]], [[-1]], [[1]], [[1]], [0], [[1]])
    with pytest.raises(InvalidInputError, match="at least 14"):
        fit_state_space([1.5, 2, 4], period=12)
