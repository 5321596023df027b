"""Ways to name what should be explained. Imports nothing heavy, so that clients can use it."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

from pellucid.errors import InvalidInputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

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

    def __post_init__(self) -> None:
        if self.box is not None and len(self.box) != 4:
            raise InvalidInputError(f"A region's box is (x1, y1, x2, y2), not {self.box!r}.")


@dataclass(frozen=True)
class Weighted:
    """The sum of an output times `weights`, such as one class's logit less another's."""

    weights: "ArrayLike"
    output: str | None = None

    def flat(self) -> "NDArray[np.float32]":
        """The weights, row by row."""
        import numpy as np

        with contextlib.suppress(TypeError, ValueError):
            if np.isfinite(weights := np.asarray(self.weights, np.float32)).all():
                return weights.reshape(-1)
        raise InvalidInputError("A target's weights must be an array of finite numbers.")


Request = int | str | DetectedBox | Region | Weighted | None


def check_requests(targets: Iterable[Request]) -> list[Request]:
    """The targets that a user gave, as a list."""
    if isinstance(targets, str) or not isinstance(targets, Iterable):
        raise InvalidInputError(f"`targets` takes a list, such as [{targets!r}].")
    requests = list(targets)
    for request in requests:
        if not isinstance(request, Request | Integral):
            raise InvalidInputError(
                f"{request!r} is no target. Give a class's name or index, a DetectedBox, a Region "
                "or a Weighted."
            )
    return requests
