"""The chart of accuracy against epsilon."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pellucid.explain.robustness import Robustness


def plot_robustness(found: "Robustness") -> bytes:
    from matplotlib.ticker import PercentFormatter

    from pellucid.plotting import PALETTE, encode_figure, new_figure

    points, figure = found.points, new_figure(6.4, 4)
    axes = figure.subplots()
    epsilons = [point.epsilon for point in points]
    curves: dict[str, list[float | None]] = {
        "accuracy": [point.accuracy for point in points],
        "second model's accuracy": [point.other_accuracy for point in points],
        "successful examples that fool it too": [point.transfer_rate for point in points],
    }
    styles = ("o-", "o-", "o:")
    for (name, shares), colour, style in zip(curves.items(), PALETTE, styles, strict=False):
        if np.isfinite(heights := np.array(shares, float)).any():
            axes.plot(epsilons, heights, style, color=colour, label=name, clip_on=False)
    axes.set(ylim=(0, 1), xticks=epsilons, xlabel="epsilon, in levels of 255")
    axes.set_title(f"Accuracy under {found.method.upper()}, on {found.photos:,} photos", loc="left")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.3)
    if len(axes.lines) > 1:
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return encode_figure(figure)
