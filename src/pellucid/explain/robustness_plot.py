"""The chart of accuracy against epsilon."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pellucid.explain.robustness import RobustnessPoint


def plot_robustness(
    method: str, photos: int, points: "Sequence[RobustnessPoint]", image_format: str
) -> bytes:
    from matplotlib.ticker import PercentFormatter

    from pellucid.plotting import PALETTE, encode_figure, new_figure

    figure = new_figure(6.4, 4)
    axes = figure.subplots()
    epsilons = [point.epsilon for point in points]
    curves: dict[str, list[float | None]] = {
        "accuracy": [point.accuracy for point in points],
        "second model's accuracy": [point.other_accuracy for point in points],
        "successful examples that fool it too": [point.transfer_rate for point in points],
    }
    for (name, shares), colour, style in zip(
        curves.items(), PALETTE, ("o-", "o-", "o:"), strict=False
    ):
        if any(share is not None for share in shares):
            axes.plot(
                epsilons, np.array(shares, float), style, color=colour, label=name, clip_on=False
            )
    axes.set(ylim=(0, 1), xticks=epsilons, xlabel="epsilon, in levels of 255")
    axes.set_title(f"Accuracy under {method.upper()}, on {photos:,} photos", loc="left")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.3)
    if len(axes.lines) > 1:
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return encode_figure(figure, image_format)
