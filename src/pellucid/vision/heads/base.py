"""What every detector head provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.vision.card import Card
from pellucid.vision.network import Network, Outputs
from pellucid.vision.surgery import Shape


class Cell(NamedTuple):
    """One number in a model's outputs."""

    output: str
    position: tuple[int, ...]


@dataclass(frozen=True)
class Candidates:
    """Every box that a head proposes, before any threshold or suppression.

    `boxes` is N x 4, in the card's box format and units. `scores` is N x classes; or N x 1, with
    each row's class in `classes`. `cells` gives where the class score of a row and column came
    from, and the objectness that multiplied it, if any.
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    cells: Callable[[int, int], tuple[Cell, Cell | None]]
    classes: NDArray[np.intp] | None = None


@dataclass(frozen=True)
class Evidence:
    """What there is to recognise a head by: the graph, and its outputs' shapes at `size`."""

    network: Network
    shapes: Mapping[str, Shape]
    size: Shape
    card: Card

    @property
    def rows_output(self) -> str | None:
        """The one output that is a table; a YOLO that also segments has prototypes beside it."""
        tables = [name for name, shape in self.shapes.items() if len(shape) in (2, 3)]
        # YOLOv5's older exports also give each scale's raw grid, which has five axes.
        return self.card.output or (tables[0] if len(tables) == 1 else None)

    @property
    def extra_columns(self) -> int:
        """Mask coefficients, one for each prototype, or what the card says."""
        prototypes = [shape for shape in self.shapes.values() if len(shape) == 4]
        if self.card.extra_columns or len(prototypes) != 1:
            return self.card.extra_columns
        return prototypes[0][1 if self.card.layout == "NCHW" else 3]


@dataclass(frozen=True)
class Head:
    """A family of detectors.

    `fit` gives the card fields that follow if the outputs can be read this way at all, and
    `is_likely` says whether they also look like it. `defaults` are the family's usual fields.
    """

    fit: Callable[[Evidence], dict[str, Any] | None]
    is_likely: Callable[[Evidence], bool]
    read: Callable[[Card, Outputs, Shape], Candidates]
    defaults: Mapping[str, Any] = field(default_factory=dict)
