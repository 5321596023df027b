"""Hidden Markov models against hmmlearn, and the Kalman smoother against statsmodels."""

import logging
import statistics
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
from hmmlearn import hmm as hmmlearn
from statsmodels.tsa.statespace import kalman_smoother

from benchmarks.harness import print_table, race
from pellucid.pgm import HiddenMarkovModel, Search, StateSpaceModel, refit_hmm
from pellucid.pgm.emissions import Categorical, MultivariateNormal, Normal, Poisson

ITERATIONS = 5
# Emissions, states, sequences, steps in each.
HMM_CASES = [
    ("normal", 2, 1, 1_000_000),
    ("normal", 8, 1, 500_000),
    ("normal", 64, 1, 50_000),
    ("categorical", 2, 1, 1_000_000),
    ("categorical", 4, 100, 2_000),
    ("categorical", 32, 100, 500),
    ("count", 4, 100, 1_000),
    ("3 joint normals", 16, 100, 500),
    ("normal", 2, 10_000, 20),
    ("categorical", 16, 10_000, 10),
    ("categorical", 64, 10_000, 5),
]
# States, columns, steps, share of values missing.
KALMAN_CASES = [
    (1, 1, 100, 0.0),
    (1, 1, 200_000, 0.0),
    (2, 1, 50_000, 0.1),
    (4, 2, 50_000, 0.0),
    (8, 4, 20_000, 0.1),
    (16, 8, 5_000, 0.1),
    (32, 4, 2_000, 0.0),
    (32, 4, 2_000, 0.1),
    (64, 4, 700, 0.1),
    (128, 4, 200, 0.1),
]
# States, sequences, steps in each.
LEFT_RIGHT_CASES = [(3, 1, 200_000), (8, 100, 1_000), (32, 1, 20_000)]


def hmm_pair(family: str, size: int) -> tuple[HiddenMarkovModel, Callable[[], hmmlearn.BaseHMM]]:
    """A random model, and a maker of its twin in hmmlearn."""
    random = np.random.default_rng(size)
    start = np.full(size, 1 / size)
    moves = 0.7 * np.eye(size) + 0.3 * random.dirichlet(np.ones(size), size)
    if family == "categorical":
        table = random.dirichlet(np.ones(12), size)
        ours, kind = Categorical("x", range(12), table), hmmlearn.CategoricalHMM
        options, fields = {}, {"emissionprob_": table}
    elif family == "count":
        rates = random.uniform(1, 30, (size, 1))
        ours, kind = Poisson("x", rate=rates[:, 0]), hmmlearn.PoissonHMM
        options, fields = {}, {"lambdas_": rates}
    elif family == "normal":
        means = random.normal(0, 3, (size, 1))
        ours, kind = Normal("x", mean=means[:, 0], variance=np.ones(size)), hmmlearn.GaussianHMM
        options, fields = {}, {"means_": means, "covars_": np.ones((size, 1))}
    else:
        means, matrices = random.normal(0, 3, (size, 3)), np.tile(np.eye(3) + 0.5, (size, 1, 1))
        ours, kind = MultivariateNormal("xyz", means, matrices), hmmlearn.GaussianHMM
        options, fields = {"covariance_type": "full"}, {"means_": means, "covars_": matrices}

    def twin() -> hmmlearn.BaseHMM:
        settings = {"n_iter": ITERATIONS, "tol": -np.inf, "init_params": "", **options}
        peer = kind(size, implementation="scaling", **settings)
        for name, value in {"startprob_": start, "transmat_": moves, **fields}.items():
            setattr(peer, name, value.copy())
        return peer

    return HiddenMarkovModel(map(str, range(size)), start, moves, [ours]), twin


def observations(model: HiddenMarkovModel, steps: int) -> np.ndarray:
    drawn = model.sample_columns(steps, seed=0)
    columns = [drawn[feature.name] for feature in model.features]
    return np.column_stack([c.astype(int) if c.dtype.kind == "O" else c for c in columns])


def hmm_row(family: str, size: int, sequences: int, steps: int, rounds: int = 1) -> list[object]:
    """Our fit makes one more E step than hmmlearn's, to score the model that it returns."""
    model, twin = hmm_pair(family, size)
    data, lengths = observations(model, sequences * steps), np.full(sequences, steps)
    search = Search(max_iterations=ITERATIONS, tolerance=0)
    tasks = [
        (lambda: model.smooth(data, lengths), lambda: twin().score_samples(data, lengths)),
        (lambda: model.viterbi(data, lengths), lambda: twin().decode(data, lengths)),
        (lambda: refit_hmm(model, data, lengths, search=search), lambda: twin().fit(data, lengths)),
    ]
    row: list[object] = [family, size, f"{sequences:,} x {steps:,}"]
    for ours, theirs in tasks:
        seconds = race({"ours": ours, "theirs": theirs}, rounds)
        row += [seconds["ours"] * 1e3, seconds["theirs"] / seconds["ours"]]
    return row


def left_right_row(size: int, sequences: int, steps: int) -> list[object]:
    """hmmlearn has no filter. Its `score` runs the same recursion, and keeps no beliefs."""
    start, means, leaving = np.eye(size)[0], 2.0 * np.arange(size), size / steps
    moves = (1 - leaving) * np.eye(size) + leaving * np.eye(size, k=1)
    moves[-1, -1] = 1
    emissions = [Normal("x", mean=means, variance=np.ones(size))]
    model = HiddenMarkovModel(map(str, range(size)), start, moves, emissions)
    peer = hmmlearn.GaussianHMM(size, implementation="scaling")
    peer.startprob_, peer.transmat_ = start, moves
    peer.means_, peer.covars_ = means[:, None], np.ones((size, 1))
    drawn = [model.sample_columns(steps, seed)["x"] for seed in range(sequences)]
    data, lengths = np.concatenate(drawn)[:, None], np.full(sequences, steps)
    seconds = race(
        {"ours": lambda: model.filter(data, lengths), "theirs": lambda: peer.score(data, lengths)}
    )
    ratio = seconds["theirs"] / seconds["ours"]
    return [size, f"{sequences:,} x {steps:,}", seconds["ours"] * 1e3, ratio]


def state_space(size: int, width: int) -> StateSpaceModel:
    random = np.random.default_rng(size)
    return StateSpaceModel(
        [f"s{i}" for i in range(size)],
        [f"y{i}" for i in range(width)],
        0.9 * np.linalg.qr(random.normal(size=(size, size)))[0],
        np.eye(size),
        random.normal(size=(width, size)),
        np.eye(width),
        np.zeros(size),
        np.eye(size),
    )


def kalman_row(size: int, width: int, steps: int, gaps: float) -> list[object]:
    """statsmodels is bound to its data beforehand, and asked only for states and covariances."""
    model, random = state_space(size, width), np.random.default_rng(0)
    values = np.where(
        random.random((steps, width)) < gaps, np.nan, random.normal(size=(steps, width))
    )
    peer = kalman_smoother.KalmanSmoother(width, size)
    peer.bind(values)
    peer["transition"], peer["state_cov"] = model.transition, model.transition_noise
    peer["design"], peer["obs_cov"] = model.observation, model.observation_noise
    peer["selection"] = np.eye(size)
    peer.initialize_known(model.start_mean, model.start_covariance)
    wanted = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    contenders = {"ours": lambda: model.smooth(values), "theirs": lambda: peer.smooth(wanted)}
    seconds = race(contenders, rounds=3, calls=1 + 2_000 // steps)
    ratio = seconds["theirs"] / seconds["ours"]
    return [size, width, f"{steps:,}", f"{gaps:.0%}", seconds["ours"] * 1e3, ratio]


def growth_rows() -> Iterator[list[object]]:
    for name, model in [
        ("HMM, 8 states", hmm_pair("normal", 8)[0]),
        ("Kalman, 4 states", state_space(4, 1)),
    ]:
        for steps in (10_000, 100_000, 1_000_000):
            values = np.random.default_rng(0).normal(size=steps)
            seconds = race({"ours": lambda m=model, v=values: m.smooth(v)}, rounds=3)["ours"]
            tracemalloc.start()
            model.smooth(values)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield [name, f"{steps:,}", seconds / steps * 1e9, peak / steps]


def with_means(rows: list[list[object]], ratios: tuple[int, ...]) -> list[list[object]]:
    means: list[object] = ["geometric mean", *[""] * (len(rows[0]) - 1)]
    for column in ratios:
        means[column] = statistics.geometric_mean(row[column] for row in rows)
    return [*rows, means]


def main() -> None:
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    header = ["emissions", "states", "sequences x steps"]
    for task in ("smoothing", "Viterbi", f"{ITERATIONS} iterations of fitting"):
        header += [f"{task}, ms", "times hmmlearn's speed"]
    rows = [hmm_row(*case) for case in HMM_CASES]
    print_table("Hidden Markov models", header, with_means(rows, (4, 6, 8)))
    header = ["states", "sequences x steps", "ms", "times hmmlearn's speed"]
    print_table(
        "Filtering a left-right HMM", header, [left_right_row(*c) for c in LEFT_RIGHT_CASES]
    )
    header = ["states", "columns", "steps", "missing", "ms", "times statsmodels' speed"]
    print_table("Kalman smoother", header, with_means([kalman_row(*c) for c in KALMAN_CASES], (5,)))
    print_table(
        "Smoothing, by length", ["model", "steps", "ns a step", "bytes a step"], growth_rows()
    )


if __name__ == "__main__":
    main()
