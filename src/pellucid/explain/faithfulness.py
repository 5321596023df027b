"""Deletion and insertion scores (Petsiuk, Das and Saenko, 2018), beside those of chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import Target
from pellucid.progress import Progress
from pellucid.threads import budget

STEPS = 20
PASSES = 4 * STEPS


@dataclass(frozen=True)
class Faithfulness:
    """The mean of a class's probability, or of any other target's value, as pixels change.

    `deletion` wipes the pixels out, highest value first: lower is better. `insertion` restores
    them to a blurred photo in the same order: higher is better.
    """

    deletion: float
    insertion: float
    random_deletion: float
    random_insertion: float


def score_map(subject: Subject, target: Target, values: Floats, progress: Progress) -> Faithfulness:
    wiped, blurred = subject.baseline("zero"), subject.baseline("blur")
    amplitudes = np.abs(np.fft.rfft2(values - values.mean()))
    # Ties go in a random order, or a flat stretch of the map would be taken row by row.
    order = np.lexsort((np.random.default_rng(0).random(values.size), values.ravel()))
    ranks = order.argsort().reshape(values.shape)

    def confidence(tensor: Floats) -> float:
        scores = subject.run(tensor, one_of_many=True)[target.output]
        if target.kind == "class":
            return float(subject.probabilities(scores)[target.index])
        return target.value(scores)

    def replaced(tensor: Floats, source: Floats, where: NDArray[np.bool_]) -> Floats:
        tensor = tensor.copy()
        np.copyto(subject.planes(tensor), subject.planes(source), where=where)
        return tensor

    def measure(step: int) -> list[float]:
        # Scattered pixels harm a network more than a patch does, wherever they lie, so the random
        # map is given the real one's spectrum. A new one at each step averages out its luck.
        noise = np.random.default_rng([1, step]).standard_normal(values.shape)
        chance = np.fft.irfft2(np.fft.rfft2(noise) * amplitudes, values.shape)
        kept = 1 - (step + 0.5) / STEPS
        return [
            confidence(replaced(start, source, where))
            for where in (ranks >= kept * ranks.size, chance > np.quantile(chance, kept))
            for start, source in ((subject.tensor, wiped), (blurred, subject.tensor))
        ]

    curves = []
    for point in budget().map(measure, range(STEPS)):
        curves.append(point)
        progress(len(curves) / STEPS, "deleting and inserting pixels")
    return Faithfulness(*np.mean(curves, axis=0).tolist())
