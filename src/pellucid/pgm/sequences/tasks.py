"""Each question about sequences, answered as a table of results and a plot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.pgm.features import CATEGORICAL
from pellucid.pgm.formats import kind_of
from pellucid.pgm.parameters import require_room
from pellucid.pgm.sequences.chains import MarkovChain
from pellucid.pgm.sequences.forecasts import COVERAGE, Band, Chances
from pellucid.pgm.sequences.hmm import HiddenMarkovModel
from pellucid.pgm.sequences.series import Layout, Series
from pellucid.pgm.sequences.state_space import StateSpaceModel
from pellucid.pgm.tables import Column

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SequenceModel = MarkovChain | HiddenMarkovModel | StateSpaceModel
Columns = list[tuple[str, Column | NDArray[Any]]]

# What each kind can answer. The first is its default.
TASKS = {
    "chain": ("forecast", "score"),
    "hmm": ("smooth", "filter", "viterbi", "forecast", "score"),
    "state-space": ("smooth", "filter", "forecast", "score"),
}
_TITLES = {
    "smooth": "Given the whole sequence",
    "filter": "Given the steps so far",
    "viterbi": "The likeliest path",
}


@dataclass(frozen=True)
class Answer:
    """For `viterbi`, `log_likelihood` is that of the observations together with the path.

    `plot` imports matplotlib, so it waits to be called.
    """

    task: str
    columns: Columns
    log_likelihood: float
    plot: Callable[[], "Figure"]


def answer(
    model: SequenceModel,
    series: Series,
    task: str = "",
    steps: int | None = None,
    coverage: float | None = None,
) -> Answer:
    """`steps` is how far to forecast, and `coverage` the probability within each interval."""
    kind = kind_of(model)
    task = task or TASKS[kind][0]
    if task not in TASKS[kind]:
        raise UnsupportedError(
            f"A model of the kind {kind!r} has no task {task!r}. {suggest(task, TASKS[kind])}"
        )
    if steps is not None and task != "forecast":
        raise InvalidInputError(f"Steps are for the task 'forecast', not {task!r}. Leave them out.")
    if task == "forecast":
        has_intervals = any(feature.kind != CATEGORICAL for feature in model.features)
    else:
        has_intervals = task != "score" and isinstance(model, StateSpaceModel)
    if coverage is not None and not has_intervals:
        raise InvalidInputError("This answer has no intervals. Leave out --coverage.")
    coverage, layout = COVERAGE if coverage is None else coverage, series.layout
    if task == "score":
        totals = model.log_likelihood(series)
        each: Columns = [("steps", layout.lengths), ("log_likelihood", totals)]
        return Answer(task, _ids(layout, 1) + each, float(totals.sum()), _no_plot)
    if task == "forecast":
        return _forecast(model, series, 1 if steps is None else steps, coverage)
    if isinstance(model, StateSpaceModel):
        return _track(model, series, task, coverage)
    assert isinstance(model, HiddenMarkovModel)
    return _path(model, series) if task == "viterbi" else _beliefs(model, series, task)


def _track(model: StateSpaceModel, series: Series, task: str, coverage: float) -> Answer:
    track = model.smooth(series) if task == "smooth" else model.filter(series)
    bands = model.expected(track, coverage)
    bands |= {state: track.band(state, coverage) for state in model.states}
    # A lone level is its column over again, and earlier seasons repeat the current one.
    drawn = {name: band for name, band in bands.items() if "season-" not in name}
    if len(bands) == 2:
        drawn.pop("level", None)

    def plot() -> "Figure":
        from pellucid.pgm.sequences.plots import plot_bands

        return plot_bands(series, model.features, drawn, _TITLES[task], coverage)

    return Answer(task, _steps(series.layout) + _outlooks(bands), track.log_likelihood, plot)


def _beliefs(model: HiddenMarkovModel, series: Series, task: str) -> Answer:
    beliefs = model.smooth(series) if task == "smooth" else model.filter(series)
    name, chances = model.hidden_name, Chances(model.states, beliefs.probabilities)

    def plot() -> "Figure":
        from pellucid.pgm.sequences.plots import plot_states

        return plot_states(series, model.features, chances, _TITLES[task], name)

    columns = _steps(series.layout) + _outlooks({name: chances})
    return Answer(task, columns, beliefs.log_likelihood, plot)


def _path(model: HiddenMarkovModel, series: Series) -> Answer:
    name, path = model.hidden_name, model.viterbi(series)

    def plot() -> "Figure":
        from pellucid.pgm.sequences.plots import plot_states

        first = path.positions[: series.layout.lengths[0]]
        certain = Chances(model.states, np.eye(len(model.states))[first])
        return plot_states(series, model.features, certain, _TITLES["viterbi"], name)

    states = Column(name, model.states, path.positions.astype(np.int32))
    total = float(path.log_probabilities.sum())
    return Answer("viterbi", [*_steps(series.layout), (name, states)], total, plot)


def _forecast(model: SequenceModel, series: Series, steps: int, coverage: float) -> Answer:
    forecast, layout = model.forecast(series, steps, coverage=coverage), series.layout
    outlooks, following = dict(forecast.columns), layout.following(steps)
    if isinstance(model, HiddenMarkovModel) and forecast.states:
        outlooks[model.hidden_name] = forecast.states
    if following is None:
        when: Columns = [("step", (layout.lengths[:, None] + np.arange(1, steps + 1)).ravel())]
    else:
        when = [(layout.time, _printable(layout.time, following.ravel()))]

    def plot() -> "Figure":
        from pellucid.pgm.sequences.plots import plot_forecast

        return plot_forecast(series, model.features, forecast, coverage)

    total = float(model.log_likelihood(series).sum())
    return Answer("forecast", _ids(layout, steps) + when + _outlooks(outlooks), total, plot)


def _no_plot() -> "Figure":
    raise InvalidInputError("Scores have no plot. Plot the states or a forecast instead.")


def _ids(layout: Layout, repeats: Any) -> Columns:
    if not layout.by:
        return []
    codes = np.repeat(np.arange(len(layout.ids), dtype=np.int32), repeats)
    return [(layout.by, Column(layout.by, layout.ids, codes))]


def _steps(layout: Layout) -> Columns:
    """The columns that say which step of which sequence a row is."""
    ids = _ids(layout, layout.lengths)
    if layout.times is None:
        return [*ids, ("step", layout.places + 1)]
    return [*ids, (layout.time, _printable(layout.time, layout.times))]


def _printable(name: str, times: NDArray[Any]) -> Column | NDArray[Any]:
    return Column.of(name, times) if times.dtype.kind == "M" else times


def _outlooks(outlooks: Mapping[str, Band | Chances]) -> Columns:
    columns: Columns = []
    for name, outlook in outlooks.items():
        if isinstance(outlook, Band):
            columns += [(f"{name} {part}", values) for part, values in vars(outlook).items()]
        else:
            likeliest = outlook.probabilities.argmax(axis=1).astype(np.int32)
            columns.append((name, Column(name, outlook.labels, likeliest)))
            events = (f"P({name}={label})" for label in outlook.labels)
            columns += zip(events, outlook.probabilities.T, strict=True)
    require_room(len(columns[0][1]), len(columns))
    return columns


def warm_up() -> None:
    """Compile the kernels that questions use, or load them from the cache."""
    from pellucid.pgm.emissions import Categorical, MultivariateNormal, Normal

    families = [
        Normal("w", mean=[0], variance=[1]),
        Categorical("x", "0", [[1]]),
        MultivariateNormal("yz", [[0, 0]], [np.eye(2)]),
    ]
    hidden = HiddenMarkovModel("a", [1], [[1]], families)
    # The first of these has its beliefs checked, and the second must fall back on logarithms.
    apart = [Normal("w", mean=[0, 99], variance=[1, 1])]
    barred = [HiddenMarkovModel("ab", start, np.eye(2), apart) for start in np.eye(2)]
    level = StateSpaceModel("s", "y", [[1]], [[1]], [[1]], [[1]], [0], [[1]])
    models: list[SequenceModel] = [hidden, *barred, level, MarkovChain("0", [], [[1]])]
    for model in models:
        series = model.read(np.zeros((2, len(model.features))))
        model.sample_columns(2)
        for task in TASKS[kind_of(model)]:
            if task != "forecast":
                answer(model, series, task)
