"""Explanations as a client gets them: numbers now, and pictures when they are asked for."""

import io
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pellucid.errors import PellucidError
from pellucid.status import from_item_error
from pellucid.v1 import explain_pb2 as pb

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL import Image

Draw = Callable[[Sequence[pb.ExplainedImage], int, str], bytes]


class Explained:
    """One map. It has every field of `message`, such as `target`, `layer`, `graph` and `empty`."""

    def __init__(self, item: pb.ExplainedImage, message: pb.Explanation, draw: Draw) -> None:
        self.message = message
        self.image = item.image.name
        self._item, self._draw = item, draw

    def __getattr__(self, name: str) -> Any:
        if name not in pb.Explanation.DESCRIPTOR.fields_by_name:
            raise AttributeError(f"An explanation has no field {name!r}")
        return getattr(self.message, name)

    @cached_property
    def values(self) -> "NDArray[np.float32]":
        """The unscaled map, at the model input's height and width."""
        import numpy as np

        from pellucid.explain.overlay import enlarge

        grid = np.frombuffer(self.message.values, "<f4").reshape(self.height, self.width)
        height, width = self._item.placement.input_size
        return enlarge(grid, (height, width))

    def picture(self, max_side: int = 0, image_format: str = "png") -> bytes:
        """The map drawn on the upright photo, encoded."""
        return self._draw([self.alone()], max_side, image_format)

    def overlay(self, max_side: int = 0) -> "Image.Image":
        """The map drawn on the upright photo."""
        return _opened(self.picture(max_side))

    def alone(self) -> pb.ExplainedImage:
        """This map with its photo, as `DrawExplanations` takes it."""
        item = self._item
        return pb.ExplainedImage(
            image=item.image, placement=item.placement, explanations=[self.message]
        )

    def __repr__(self) -> str:
        return f"<{self.message.method} of {self.message.target.label!r} in {self.image!r}>"

    def _repr_png_(self) -> bytes:
        return self.picture(max_side=640)


class ExplainedPhotos:
    """`maps` go photo by photo, then target by target. `errors` are by the photo's name."""

    def __init__(self, message: pb.ExplainResponse, draw: Draw) -> None:
        self.message, self._draw = message, draw
        self.maps = [
            Explained(item, why, draw) for item in message.images for why in item.explanations
        ]
        self.errors: dict[str, PellucidError] = {
            item.image.name: from_item_error(item.error)
            for item in message.images
            if item.HasField("error")
        }

    def sheet(self, tile_side: int = 0) -> "Image.Image":
        """A contact sheet of every map."""
        return _opened(self._draw(self.message.images, tile_side, "png"))

    def __repr__(self) -> str:
        return f"<{len(self.maps)} map(s), and {len(self.errors)} photo(s) that failed>"

    def _repr_png_(self) -> bytes | None:
        shown = [why.alone() for why in self.maps[:24]]
        return self._draw(shown, 256, "png") if shown else None


def _opened(picture: bytes) -> "Image.Image":
    from PIL import Image

    return Image.open(io.BytesIO(picture))
