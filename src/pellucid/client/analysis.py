"""Inspect, fetch features, scan and optimise."""

import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pellucid.api import is_local
from pellucid.client.calls import Calls
from pellucid.client.job import Job
from pellucid.client.notebook import message_html
from pellucid.client.sources import Source
from pellucid.client.vision_results import boxes_png
from pellucid.v1 import analysis_pb2 as pb
from pellucid.v1.analysis_pb2_grpc import AnalysisServiceStub
from pellucid.vision.paths import list_images

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


MAX_SENT_PHOTOS = 1100  # Optimising uses no more.


@dataclass(frozen=True, repr=False)
class Features:
    """What layers computed on a photo."""

    message: pb.GetFeaturesResponse

    @property
    def arrays(self) -> "dict[str, NDArray[np.float32]]":
        """Each layer's values, by the name of its output."""
        return {f.layer.name: _array(f.values, f.layer.shape) for f in self.message.features}

    def __repr__(self) -> str:
        shapes = (f"{f.layer.name} {list(f.layer.shape)}" for f in self.message.features)
        return f"<Features: {', '.join(shapes)}>"

    def _repr_html_(self) -> str:
        return message_html(self.message)


@dataclass(frozen=True, repr=False)
class Scanned:
    """What a scan found. `source` is the photo as it was given."""

    message: pb.ScanResponse
    source: Source

    @property
    def detections(self) -> Sequence[Any]:
        return self.message.detections

    @property
    def maps(self) -> "list[NDArray[np.float32]]":
        """For each scale, probabilities by row, column and entry of `message.classes`."""
        return [_array(scale.probabilities, scale.shape) for scale in self.message.scales]

    def __repr__(self) -> str:
        found = ", ".join(f"{each.label} {each.score:.2f}" for each in self.detections)
        return f"<Scanned: {found or 'nothing'}>"

    def _repr_png_(self) -> bytes:
        return boxes_png(self.source, self.detections)


class AnalysisCalls(Calls):
    """Every call takes `preset`, `card` and `labels`, which change the model's card for it."""

    def inspect(
        self, /, model: str, size: tuple[int, int] | None = None, **card: Any
    ) -> pb.InspectResponse:
        """Each layer's size, cost and receptive field, for an input of `size` (height, width)."""
        height, width = size or (0, 0)
        request = pb.InspectRequest(model=model, card=self.card(**card), height=height, width=width)
        return self._stub(AnalysisServiceStub).Inspect(request)

    def features(
        self,
        /,
        model: str,
        image: Source,
        layers: str | Iterable[str],
        picture_suffix: str = "",
        **card: Any,
    ) -> Features:
        """What one or several layers compute on a photo, and if asked a picture of it."""
        request = pb.GetFeaturesRequest(
            model=model,
            card=self.card(**card),
            image=self.attach(image),
            layers=[layers] if isinstance(layers, str) else layers,
            picture_suffix=picture_suffix,
        )
        return Features(self._stub(AnalysisServiceStub).GetFeatures(request))

    def scan(
        self,
        /,
        model: str,
        image: Source,
        scales: Iterable[float] = (),
        *,
        classes: str | Iterable[int | str] = (),
        threshold: float | None = None,
        iou: float | None = None,
        limit: int = 0,
        overlay_suffix: str = "",
        maps_suffix: str = "",
        **card: Any,
    ) -> Scanned:
        """Slide a classifier over a photo. The options are those of `ScanRequest`."""
        request = pb.ScanRequest(
            model=model,
            card=self.card(**card),
            image=self.attach(image),
            scales=scales,
            classes=[classes] if isinstance(classes, str) else map(str, classes),
            threshold=threshold,
            iou=iou,
            limit=limit,
            overlay_suffix=overlay_suffix,
            maps_suffix=maps_suffix,
        )
        return Scanned(self._stub(AnalysisServiceStub).Scan(request), image)

    def optimize(
        self,
        /,
        model: str,
        photos: str | os.PathLike[str] | Iterable[Source],
        *,
        min_agreement: float | None = None,
        return_file: bool = False,
        request_id: str = "",
        **card: Any,
    ) -> Job[pb.OptimizeResponse]:
        """Start making an int8 version of a model from a folder, or a list, of typical photos.

        It becomes a catalog model's next version. For a file or hub model, or with `return_file`,
        it comes back in the result's `file`.
        """
        chosen = list(
            list_images(Path(photos)) if isinstance(photos, str | os.PathLike) else photos
        )
        if len(chosen) > MAX_SENT_PHOTOS:
            chosen = random.Random(0).sample(chosen, MAX_SENT_PHOTOS)
        request = pb.OptimizeRequest(
            model=model,
            card=self.card(**card),
            images=self.attach_all(chosen),
            min_agreement=min_agreement,
            return_file=return_file or is_local(model),
            request_id=request_id,
        )
        return self._submit(self._stub(AnalysisServiceStub).Optimize, request, pb.OptimizeResponse)


def _array(data: bytes, shape: Sequence[int]) -> "NDArray[np.float32]":
    import numpy as np

    return np.frombuffer(data, "<f4").reshape(shape).copy()
