"""A network with its card: photos in, answers out."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.progress import Progress, silent
from pellucid.threads import budget
from pellucid.vision import segmentation
from pellucid.vision.card import Card, Task
from pellucid.vision.classification import (
    DEFAULT_TOP,
    Prediction,
    class_probabilities,
    top_predictions,
)
from pellucid.vision.detection import DEFAULT_LIMIT, Detection, select_detections
from pellucid.vision.files import find_graph
from pellucid.vision.geometry import Placement, place
from pellucid.vision.heads import head_of
from pellucid.vision.images import ImageSource, Photo
from pellucid.vision.masks import Segmentation
from pellucid.vision.network import Network, Outputs
from pellucid.vision.overrides import PathLike, checked_fields, read_overrides
from pellucid.vision.resolution import Statement, resolve_card, shipped_statements
from pellucid.vision.session import Session

_TASK_NAMES = {"classify": "a classifier", "detect": "a detector", "segment": "a segmenter"}


class Prepared(NamedTuple):
    """A batch of one image, as the graph takes it, and where the photo lies in it."""

    tensor: NDArray[Any]
    placement: Placement


def load_model(
    source: str | os.PathLike[str],
    preset: str | None = None,
    card: PathLike | Mapping[str, Any] | None = None,
    labels: PathLike | Sequence[str] | None = None,
    *,
    incomplete_ok: bool = False,
) -> "Model":
    """Load an ONNX file, a folder that holds one, or `hf:owner/repo`.

    `preset`, `card` and `labels` win over what the model's own files say. A card that does not
    fit or states no scaling is refused, unless `incomplete_ok` puts that off until it is needed.
    """
    overrides = read_overrides(preset, card, labels)
    network = Network(find_graph(source))
    model = Model(network, (*shipped_statements(network), Statement("given", overrides)))
    if not incomplete_ok:
        model.card.require_scaling()
    return model


class Model:
    """Safe to share between threads. An image is a path, a file's bytes, or a uint8 RGB array."""

    def __init__(self, network: Network, statements: Sequence[Statement]) -> None:
        self.network = network
        self.path = network.path
        self._statements = statements

    @functools.cached_property
    def card(self) -> Card:
        return self._resolved[0]

    @property
    def sources(self) -> Mapping[str, str]:
        """Where each field of the card came from. One that is not listed has its default."""
        return self._resolved[1]

    def with_card(self, overrides: Mapping[str, Any], source: str = "request") -> "Model":
        """This model with some card fields changed. The two share one session."""
        if not overrides:
            return self
        statement = Statement(source, checked_fields(overrides, "the card"))
        variant = Model(self.network, (*self._statements, statement))
        variant.card  # noqa: B018  A card that does not fit is refused now.
        return variant

    def classify(self, image: ImageSource, top: int = DEFAULT_TOP) -> list[Prediction]:
        """The `top` likeliest classes, best first."""
        return top_predictions(self.card, self.class_probabilities(image), top)

    def class_probabilities(self, image: ImageSource) -> NDArray[np.float32]:
        self.require_task("classify")
        with budget():
            return self.probabilities(self.run(self.prepare(image).tensor)[self.card.output])[0]

    def detect(
        self,
        image: ImageSource,
        threshold: float | None = None,
        iou: float | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> list[Detection]:
        """The objects found, best first. `threshold` and `iou` default to the card's."""
        self.require_task("detect")
        with budget():
            tensor, placement = self.prepare(image)
            return self.detections(self.run(tensor), placement, threshold, iou, limit)

    def segment(
        self,
        image: ImageSource,
        tile: int | None = None,
        overlap: float = segmentation.DEFAULT_OVERLAP,
        progress: Progress = silent,
    ) -> Segmentation:
        """A class for each pixel. With `tile`, in overlapping tiles of that many photo pixels."""
        self.require_task("segment")
        if tile is None:
            return segmentation.segment_whole(self, image)
        return segmentation.segment_tiles(self, image, tile, overlap, progress)

    def require_task(self, task: Task) -> None:
        """Refuse a model that cannot do this, before any photo is read."""
        actual = self.card.task
        if actual != task:
            remedy = f"Use `{actual}`" if actual in _TASK_NAMES else "Use `inspect` on it"
            raise InvalidInputError(
                f"This model is not {_TASK_NAMES[task]}: its task is {actual} (from "
                f"{self.sources['task']}). {remedy}, or correct `task` in a card."
            )
        self.card.require_scaling()
        if task == "detect":
            head_of(self.card, self.network)

    def place(self, height: int, width: int) -> Placement:
        return place(self.card, (height, width))

    def prepare(self, image: ImageSource) -> Prepared:
        photo = Photo(image)
        placement = self.place(*photo.size)
        decoded = photo.decode(placement.resized_size if self.card.reduced_jpeg else None)
        return Prepared(self.normalize(placement.resample(decoded)[None]), placement)

    def normalize(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """RGB levels, [..., height, width, 3], in the graph's scaling, layout and type."""
        card = self.card
        gain, bias = self._affine
        if card.channels == 1:
            pixels = pixels @ card.channel_mix().T
        elif card.channel_order == "bgr":
            pixels = pixels[..., ::-1]
        if card.layout == "NCHW":
            pixels = np.moveaxis(pixels, -1, -3)
            gain, bias = gain[:, None, None], bias[:, None, None]
        else:  # Whole rows, since numpy is slow over an innermost axis of three.
            gain, bias = (np.tile(values, (pixels.shape[-2], 1)) for values in (gain, bias))
        tensor = pixels.astype(np.float32, order="C")
        tensor *= gain
        tensor += bias
        if "int" in card.dtype:
            limits = np.iinfo(card.dtype)
            tensor = tensor.round().clip(limits.min, limits.max)
        return tensor.astype(card.dtype, copy=False)

    def feeds(self, tensor: NDArray[Any]) -> Outputs:
        return self.network.feeds(tensor)

    def run(self, tensor: NDArray[Any]) -> Outputs:
        return self.network.run(tensor)

    def probabilities(self, output: NDArray[Any]) -> NDArray[np.float32]:
        """Batch x classes, from a classifier's output."""
        return class_probabilities(self.card, output)

    def detections(
        self,
        outputs: Outputs,
        placement: Placement,
        threshold: float | None = None,
        iou: float | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> list[Detection]:
        """What `detect` makes of the outputs for one image."""
        candidates = head_of(self.card, self.network).read(self.card, outputs, placement.input_size)
        return select_detections(self.card, candidates, placement, threshold, iou, limit)

    @property
    def session(self) -> Session:
        return self.network.session

    def proto(self) -> onnx.ModelProto:
        return self.network.proto()

    @functools.cached_property
    def _resolved(self) -> tuple[Card, dict[str, str]]:
        # On first use, so that `with_card` can put right what the model's own files get wrong.
        return resolve_card(self.network, self._statements)

    @functools.cached_property
    def _affine(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self.card.affine()
