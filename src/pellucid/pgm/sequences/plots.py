"""Pictures of one sequence: states over time, and forecast bands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pellucid.pgm.features import Feature
from pellucid.pgm.parameters import Floats
from pellucid.pgm.sequences.forecasts import Band, Chances, Forecast
from pellucid.pgm.sequences.series import Series
from pellucid.plotting import INK, MUTED, PALETTE, new_figure

_PANELS = 5
_POINTS = 2_000  # More steps than this are thinned, or averaged in blocks.
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def plot_states(
    series: Series, features: Sequence[Feature], chances: Chances, title: str, label: str
) -> Figure:
    """The first sequence's observations, coloured by likeliest state, above each state's share."""
    times, shown = _times(series), features[: _PANELS - 1]
    figure, panels = _panels(series, len(shown) + 1, title)
    chances = _abridged(Chances(chances.labels, chances.probabilities[: len(times)]))
    colours = np.array(PALETTE)[chances.probabilities.argmax(axis=1)]
    for axes, feature, values in zip(panels, shown, series.values.T, strict=False):
        _observed(axes, times, values[: len(times)], feature, colours)
    _stacked(panels[-1], times, chances, label)
    return figure


def plot_bands(
    series: Series,
    features: Sequence[Feature],
    bands: Mapping[str, Band],
    title: str,
    coverage: float,
) -> Figure:
    """A panel for each band of the first sequence, with its observations if it has any."""
    times, observed = _times(series), {f.name: i for i, f in enumerate(features)}
    figure, panels = _panels(series, min(len(bands), _PANELS), title)
    for axes, (name, band) in zip(panels, bands.items(), strict=False):
        _ribbon(axes, times, band, name, coverage)
        if name in observed:
            _observed(
                axes, times, series.values[: len(times), observed[name]], features[observed[name]]
            )
        _limit(axes, band, len(times))
    panels[0].legend(**_BESIDE)
    return figure


def plot_forecast(
    series: Series, features: Sequence[Feature], forecast: Forecast, coverage: float
) -> Figure:
    """The end of the first sequence, and what is expected after it."""
    first = next(iter(forecast.columns.values()))
    steps = len(first.mean if isinstance(first, Band) else first.probabilities)
    steps //= len(series.layout.lengths)
    following = series.layout.following(steps)
    times = _times(series, numbered=following is None)
    ahead = len(times) + np.arange(1, steps + 1) if following is None else following[0]
    recent = slice(max(len(times) - max(5 * steps, 100), 0), len(times))
    figure, panels = _panels(series, min(len(features), _PANELS), "Forecast", following is None)
    for axes, feature, values in zip(panels, features, series.values.T, strict=False):
        outlook = forecast[feature.name]
        if isinstance(outlook, Band):
            _ribbon(axes, ahead, outlook, feature.name, coverage)
            _observed(axes, times[recent], values[recent], feature)
            axes.legend(**_BESIDE)
        else:
            # What was seen is certain, so it is drawn in the same way as what is to come.
            seen = values[recent][-max(2 * steps, 12) :, None] == np.arange(len(outlook.labels))
            shares = Chances(outlook.labels, np.vstack([seen, outlook.probabilities[:steps]]))
            span = np.concatenate([times[len(times) - len(seen) :], ahead])
            _stacked(axes, span, _abridged(shares), feature.name)
            first_edge, now = _edges(span)[[0, len(seen)]]
            axes.axvspan(first_edge, now, color="white", alpha=0.6, linewidth=0)
            axes.annotate("observed", (now, 0), (-4, 4), textcoords="offset points", ha="right")
    return figure


def _times(series: Series, numbered: bool = False) -> NDArray[Any]:
    length, times = series.layout.lengths[0], series.layout.times
    return np.arange(1, length + 1) if times is None or numbered else times[:length]


def _panels(
    series: Series, count: int, title: str, numbered: bool = False
) -> tuple[Figure, list[Axes]]:
    figure, layout = new_figure(9, 1.6 + 1.7 * count), series.layout
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    if len(layout.lengths) > 1:
        first = f"{layout.ids[0][:40]}, " if layout.ids else ""
        title += f": {first}the first of {len(layout.lengths):,} sequences"
    panels[0].set_title(title, loc="left", color=INK)
    panels[-1].set_xlabel("step" if numbered else layout.time or "step")
    if _times(series, numbered).dtype.kind == "i":
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    elif _times(series, numbered).dtype.kind == "M":
        panels[-1].xaxis.set_major_locator(dates := AutoDateLocator())
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(dates))
    return figure, panels


def _observed(
    axes: Axes, times: NDArray[Any], values: Floats, feature: Feature, colours: Any = None
) -> None:
    some = slice(None, None, 1 + len(times) // (5 * _POINTS))
    if not feature.categories and len(times) <= _POINTS:
        axes.plot(times, values, color=MUTED, linewidth=0.6)
    colour, size = INK if colours is None else colours[some], 10 if len(times) < 500 else 3
    axes.scatter(times[some], values[some], size, colour, linewidths=0, zorder=3, label="observed")
    if 0 < len(feature.categories) <= 12:
        axes.set_yticks(range(len(feature.categories)), [c[:24] for c in feature.categories])
        axes.set_ylim(-0.5, len(feature.categories) - 0.5)
    axes.set_ylabel(feature.name[:24])


def _ribbon(axes: Axes, times: NDArray[Any], band: Band, name: str, coverage: float) -> None:
    some = slice(0, len(times), 1 + len(times) // _POINTS)
    marker, label = "o" if len(times) <= 12 else "", f"{100 * coverage:g}% interval"
    axes.plot(
        times[some], band.mean[some], color=PALETTE[0], marker=marker, markersize=3, label="mean"
    )
    width = 6 if len(times) == 1 else 0
    ends = band.lower[some], band.upper[some]
    axes.fill_between(times[some], *ends, color=PALETTE[0], alpha=0.2, linewidth=width, label=label)
    axes.set_ylabel(name[:24])


def _limit(axes: Axes, band: Band, steps: int) -> None:
    """A filter's first intervals can be vast. Let them run off the panel."""
    lower, upper = band.lower[:steps], band.upper[:steps]
    usual = upper - lower < 20 * np.median(upper - lower)
    if usual.any() and not usual.all():
        low, high = lower[usual].min(), upper[usual].max()
        axes.set_ylim(low - (high - low) / 4, high + (high - low) / 4)


def _abridged(chances: Chances) -> Chances:
    """No more labels than there are colours: the rarest are pooled."""
    if len(chances.labels) <= len(PALETTE):
        return chances
    kept = np.sort(np.argsort(-chances.probabilities.sum(axis=0))[: len(PALETTE) - 1])
    rest = np.delete(chances.probabilities, kept, axis=1).sum(axis=1)
    labels = (*(chances.labels[k] for k in kept), "all others")
    return Chances(labels, np.column_stack([chances.probabilities[:, kept], rest]))


def _edges(times: NDArray[Any]) -> NDArray[Any]:
    """Where each step's bar begins, and the last one ends."""
    times = times.astype("datetime64[ms]" if times.dtype.kind == "M" else np.float64)
    halves = np.diff(times) / 2 if len(times) > 1 else (times + 2 - times) / 2
    return np.concatenate(
        [times[:1] - halves[:1], times[:-1] + halves[: len(times) - 1], times[-1:] + halves[-1:]]
    )


def _stacked(axes: Axes, times: NDArray[Any], chances: Chances, name: str) -> None:
    firsts = np.arange(0, len(times), 1 + len(times) // _POINTS)
    shares = (
        np.add.reduceat(chances.probabilities, firsts) / np.diff([*firsts, len(times)])[:, None]
    )
    edges = _edges(times)[[*firsts, -1]]
    layers = axes.stackplot(
        edges, np.vstack([shares, shares[-1]]).T, colors=PALETTE, step="post", linewidth=0
    )
    axes.legend(layers[::-1], [label[:24] for label in chances.labels[::-1]], **_BESIDE)
    axes.set(ylim=(0, 1), xlim=edges[[0, -1]], ylabel=f"P({name[:20]})")
