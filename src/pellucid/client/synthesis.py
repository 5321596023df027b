"""Calls on SynthesisService."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pellucid.client.calls import Calls
from pellucid.client.job import Job
from pellucid.client.sources import Source
from pellucid.errors import InvalidInputError, suggest
from pellucid.v1 import synthesis_pb2 as pb
from pellucid.v1.synthesis_pb2_grpc import SynthesisServiceStub
from pellucid.vision.paths import list_images

if TYPE_CHECKING:
    from PIL import Image


class Synthesized:
    """A picture or a sheet. It has every field of `message`, such as `png` and `panels`."""

    def __init__(self, message: pb.SynthesisResponse) -> None:
        self.message = message

    def __getattr__(self, name: str) -> Any:
        if name not in pb.SynthesisResponse.DESCRIPTOR.fields_by_name:
            raise AttributeError(f"A synthesised picture has no field {name!r}")
        return getattr(self.message, name)

    @property
    def image(self) -> "Image.Image":
        from PIL import Image

        return Image.open(io.BytesIO(self.message.png))

    def __repr__(self) -> str:
        return f"<{self.width} x {self.height} picture from {self.model}>"

    def _repr_png_(self) -> bytes:
        return self.message.png


class SynthesisCalls(Calls):
    """Each call takes its request's other fields as options, and `preset`, `card` and `labels`."""

    def draw_filters(self, /, model: str, **options: Any) -> Job[Synthesized]:
        """Start drawing the first convolution's kernels."""
        return self._synthesize("DrawFilters", model, options)

    def draw_feature_maps(self, /, model: str, image: Source, **options: Any) -> Job[Synthesized]:
        """Start drawing the `channels` of a `layer`, or of the one at a `depth`, on a photo."""
        return self._synthesize("DrawFeatureMaps", model, options, image=self.attach(image))

    def top_patches(
        self, /, model: str, photos: str | os.PathLike[str] | Iterable[Source], **options: Any
    ) -> Job[Synthesized]:
        """Start finding the `top` patches for some `channels`, in a folder or a list of photos."""
        sources = list_images(Path(photos)) if isinstance(photos, str | os.PathLike) else photos
        return self._synthesize("FindTopPatches", model, options, images=self.attach_all(sources))

    def maximize(
        self, /, model: str, classes: Sequence[int | str] | int | str = (), **options: Any
    ) -> Job[Synthesized]:
        """Start making a picture of each class, or else of each of some `channels`."""
        names = [str(name) for name in ([classes] if isinstance(classes, int | str) else classes)]
        return self._synthesize("Maximize", model, options, classes=names)

    def dream(self, /, model: str, image: Source, **options: Any) -> Job[Synthesized]:
        """Start DeepDream on a photo, for some `layers` or the one at a `depth`."""
        return self._synthesize("Dream", model, options, image=self.attach(image))

    def stylize(
        self, /, model: str, image: Source, style: Source, **options: Any
    ) -> Job[Synthesized]:
        """Start repainting `image` in the style of another picture."""
        pictures = {"image": self.attach(image), "style": self.attach(style)}
        return self._synthesize("Stylize", model, options, **pictures)

    def _synthesize(
        self, rpc: str, model: str, options: dict[str, Any], **fields: Any
    ) -> Job[Synthesized]:
        card = self.card(*(options.pop(name, None) for name in ("preset", "card", "labels")))
        request = getattr(pb, f"{rpc}Request")(model=model, card=card, **fields)
        known = request.DESCRIPTOR.fields_by_name
        for name, value in options.items():
            if name not in known:
                raise InvalidInputError(f"{rpc} has no option {name!r}. {suggest(name, known)}")
            alone = known[name].is_repeated and isinstance(value, str | int | float)
            try:
                request.MergeFrom(type(request)(**{name: [value] if alone else value}))
            except (TypeError, ValueError) as error:
                raise InvalidInputError(f"{name!r} cannot be {value!r}: {error}.") from None
        call = getattr(self._stub(SynthesisServiceStub), rpc)
        return self._submit(call, request, pb.SynthesisResponse, Synthesized)
