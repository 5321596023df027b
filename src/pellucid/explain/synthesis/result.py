"""What every method gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from PIL import Image

from pellucid.errors import PellucidError
from pellucid.vision.images import Pixels, encode_png


@dataclass(frozen=True)
class Panel:
    """One picture of a sheet. `index` is its class or channel, and `value` how that responds.

    `probability` is a maximised class's. `photo` is a patch's position among the photos, and
    `box` its x1, y1, x2, y2 there.
    """

    label: str
    index: int
    value: float
    probability: float | None = None
    photo: int | None = None
    box: tuple[int, int, int, int] | None = None


@dataclass(frozen=True, eq=False)
class Synthesis:
    """A picture or a labelled sheet. `skipped` holds unreadable photos, by their position."""

    pixels: Pixels = field(repr=False)
    layers: Sequence[str]
    panels: Sequence[Panel] = ()
    objective: float | None = None
    skipped: Mapping[int, PellucidError] = field(default_factory=dict)

    @property
    def image(self) -> Image.Image:
        return Image.fromarray(self.pixels)

    @property
    def png(self) -> bytes:
        return encode_png(self.pixels)

    def _repr_png_(self) -> bytes:
        return self.png
