"""Each question about sequences, answered as a table of results and a plot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.pgm.parameters import require_room
from pellucid.pgm.sequences.chains import MarkovChain
from pellucid.pgm.sequences.forecasts import Band, Chances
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
    """For `viterbi`, `log_likelihood` is that of the observations together with the path."""

    task: str
    columns: Columns
    log_likelihood: float
    plot: Callable[[], "Figure"]


def answer(
    model: SequenceModel, series: Series, task: str = "", steps: int = 1, coverage: float = 0.95
) -> Answer:
    """`steps` is how far to forecast, and `coverage` the probability within each interval."""
    task, layout = task or TASKS[model.kind][0], series.layout
    if task not in TASKS[model.kind]:
        raise UnsupportedError(
            f"A model of the kind {model.kind!r} has no task {task!r}. "
            + suggest(task, TASKS[model.kind])
        )
    if task == "score":
        totals = model.log_likelihood(series)
        each: Columns = [("steps", layout.lengths), ("log_likelihood", totals)]
        return Answer(task, _ids(layout, 1) + each, float(totals.sum()), _no_plot)
    if task == "forecast":
        return _forecast(model, series, steps, coverage)
    index = _ids(layout, layout.lengths) + _when(layout)
    if isinstance(model, StateSpaceModel):
        track = model.smooth(series) if task == "smooth" else model.filter(series)
        bands = model.expected(track, coverage)
        bands |= {state: track.band(state, coverage) for state in model.states}
        # A lone level is its column over again, and earlier seasons repeat the current one.
        drawn = {name: band for name, band in bands.items() if "season-" not in name}
        if len(bands) == 2:
            drawn.pop("level", None)
        plot = _later("plot_bands", series, model.features, drawn, _TITLES[task], coverage)
        return Answer(task, index + _outlooks(bands), track.log_likelihood, plot)
    assert isinstance(model, HiddenMarkovModel)
    name, title = model.hidden_name, _TITLES[task]
    if task == "viterbi":
        path = model.viterbi(series)

        def plot_path() -> "Figure":
            certain = np.eye(len(model.states))[path.positions[: layout.lengths[0]]]
            chances = Chances(model.states, certain)
            return _later("plot_states", series, model.features, chances, title, name)()

        index.append((name, Column(name, model.states, path.positions.astype(np.int32))))
        return Answer(task, index, float(path.log_probabilities.sum()), plot_path)
    beliefs = model.smooth(series) if task == "smooth" else model.filter(series)
    chances = Chances(model.states, beliefs.probabilities)
    plot = _later("plot_states", series, model.features, chances, title, name)
    return Answer(task, index + _outlooks({name: chances}), beliefs.log_likelihood, plot)


def _forecast(model: SequenceModel, series: Series, steps: int, coverage: float) -> Answer:
    forecast, layout = model.forecast(series, steps, coverage=coverage), series.layout
    outlooks, following = dict(forecast.columns), layout.following(steps)
    if isinstance(model, HiddenMarkovModel) and forecast.states:
        outlooks[model.hidden_name] = forecast.states
    if following is None:
        when: Columns = [("step", (layout.lengths[:, None] + np.arange(1, steps + 1)).ravel())]
    else:
        when = [(layout.time, _printable(layout.time, following.ravel()))]
    plot = _later("plot_forecast", series, model.features, forecast, coverage)
    total = float(model.log_likelihood(series).sum())
    return Answer("forecast", _ids(layout, steps) + when + _outlooks(outlooks), total, plot)


def _later(plot: str, *arguments: Any) -> Callable[[], "Figure"]:
    """matplotlib is imported only if the plot is wanted."""
    return lambda: getattr(import_module("pellucid.pgm.sequences.plots"), plot)(*arguments)


def _no_plot() -> "Figure":
    raise InvalidInputError("Scores have no plot. Plot the states or a forecast instead.")


def _ids(layout: Layout, repeats: Any) -> Columns:
    if not layout.by:
        return []
    codes = np.repeat(np.arange(len(layout.ids), dtype=np.int32), repeats)
    return [(layout.by, Column(layout.by, layout.ids, codes))]


def _when(layout: Layout) -> Columns:
    if layout.times is not None:
        return [(layout.time, _printable(layout.time, layout.times))]
    return [
        ("step", np.arange(layout.bounds[-1]) - np.repeat(layout.bounds[:-1] - 1, layout.lengths))
    ]


def _printable(name: str, times: NDArray[Any]) -> Column | NDArray[Any]:
    return Column.of(name, times.astype(str).tolist()) if times.dtype.kind == "M" else times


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
    # The first of these has a faint belief, and the second must fall back on logarithms.
    apart = [Normal("w", mean=[0, 99], variance=[1, 1])]
    barred = [HiddenMarkovModel("ab", start, np.eye(2), apart) for start in np.eye(2)]
    level = StateSpaceModel("s", "y", [[1]], [[1]], [[1]], [[1]], [0], [[1]])
    models: list[SequenceModel] = [hidden, *barred, level, MarkovChain("0", [], [[1]])]
    for model in models:
        series = model.read(np.zeros((2, len(model.features))))
        model.sample_columns(2)
        for task in TASKS[model.kind]:
            if task != "forecast":
                answer(model, series, task)
