"""An explanation: its numbers, and its picture."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from pellucid.explain.faithfulness import Faithfulness
from pellucid.explain.method import Completeness
from pellucid.explain.methods import METHODS
from pellucid.explain.overlay import draw_overlay, enlarge
from pellucid.explain.subject import Floats
from pellucid.explain.targets import Target
from pellucid.vision.geometry import Placement
from pellucid.vision.images import ImageSource, encode_png, read_image


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model gave one answer for one photo.

    `value` is the number explained: a logit, a box's score or a region's mean logit. `graph` says
    which graph was differentiated. `grid` is the map as computed, which for the Grad-CAM family is
    at its layer's size.
    """

    method: str
    target: Target
    value: float
    probability: float | None
    layer: str | None
    graph: str
    signed: bool
    completeness: Completeness | None
    faithfulness: Faithfulness | None
    grid: Floats = field(repr=False)
    source: ImageSource = field(repr=False)
    placement: Placement = field(repr=False)

    @cached_property
    def values(self) -> Floats:
        """The unscaled map, at the model input's height and width."""
        return enlarge(self.grid, self.placement.input_size)

    @property
    def empty(self) -> bool:
        """Whether the method found nothing: every value is zero."""
        return not self.grid.any()

    def overlay(self, max_side: int | None = None) -> Image.Image:
        """The map drawn on the upright photo, at the photo's size unless `max_side` is less."""
        return draw_overlay(
            read_image(self.source),
            self.placement,
            self.grid,
            signed=self.signed,
            speckled=METHODS[self.method].speckled,
            box=self.target.box,
            max_side=max_side,
        )

    def _repr_png_(self) -> bytes:
        return encode_png(np.asarray(self.overlay(max_side=640)))
