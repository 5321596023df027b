"""Ways to name what should be explained. Imports nothing heavy, so that clients can use it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True)
class DetectedBox:
    """The box at `rank` in `model.detect(image)`, counted from 0; among one class's, if given."""

    rank: int = 0
    label: int | str | None = None


@dataclass(frozen=True)
class Region:
    """A class's mean logit over a rectangle of the photo, or else over the pixels given to it."""

    label: int | str | None = None
    box: Rectangle | None = None


@dataclass(frozen=True)
class Weighted:
    """The sum of an output times `weights`, such as one class's logit less another's."""

    weights: "ArrayLike"
    output: str | None = None


Request = int | str | DetectedBox | Region | Weighted | None
