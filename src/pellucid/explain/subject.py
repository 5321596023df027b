"""One photo in front of one model."""

import os
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.explain.graphs import logit_session
from pellucid.explain.logits import hides_scores
from pellucid.vision import Detection, Model
from pellucid.vision.classification import class_probabilities
from pellucid.vision.images import ImageSource
from pellucid.vision.paths import read_file
from pellucid.vision.segmentation import uncropped

Floats = NDArray[np.float32]
Baseline = Literal["zero", "black", "grey", "white", "blur"]
_LEVELS = {"black": 0, "grey": 128, "white": 255}
_BLUR = 1 / 22  # Of the input's side: 10 pixels of 224.


class Subject:
    """The model's input for a photo, and its outputs before any final softmax or sigmoid."""

    def __init__(self, model: Model, image: ImageSource) -> None:
        self.model = uncropped(model) if model.card.task == "segment" else model
        self.card = self.model.card
        # A picture is drawn later, by when the file may hold another photo.
        self.source = read_file(Path(image)) if isinstance(image, str | os.PathLike) else image
        tensor, self.placement = self.model.prepare(self.source)
        self.tensor: Floats = tensor.astype(np.float32, copy=False)
        self._scores: dict[str, Floats] = {}

    @cached_property
    def outputs(self) -> dict[str, Floats]:
        return self.run(self.tensor)

    @cached_property
    def detections(self) -> list[Detection]:
        own = {spec.name: self.outputs[spec.name] for spec in self.model.network.outputs}
        return self.model.detections(own, self.placement)

    def planes(self, tensor: Floats) -> Floats:
        """A (channels, height, width) view of an input, or of its gradient."""
        return tensor[0].transpose(2, 0, 1) if self.card.layout == "NHWC" else tensor[0]

    def run(self, tensor: Floats, one_of_many: bool = False) -> dict[str, Floats]:
        """Overlapping runs take another copy of the weights, so theirs is in the bounded cache."""
        if np.issubdtype(self.card.dtype, np.integer):
            tensor = tensor.round()
        tensor = tensor.astype(self.card.dtype, copy=False)
        if not (one_of_many or hides_scores(self.model)):
            return self.model.run(tensor)
        session = logit_session(self.model)
        batch = self.card.batch or 1
        names = [port.name for port in session.outputs if port.type.startswith("tensor")]
        results = session.run(self.model.feeds(tensor), names)
        results = [each[:1] if each.shape[:1] == (batch,) else each for each in results]
        return dict(zip(names, results, strict=True))

    def scores(self, output: str | None = None) -> Floats:
        """An output for the photo itself: by default the one that the card names."""
        output = output or self.card.output
        if output not in self._scores:
            self.remember(output, self.outputs[output])
        return self._scores[output]

    def remember(self, output: str, scores: Floats) -> None:
        """Keep an output that a gradient's own forward pass gave, to save running another."""
        if np.isnan(scores).any():
            raise InvalidInputError(
                f"The model's output {output!r} is NaN for this photo. Check that its preset "
                "scales pixels as its training did."
            )
        self._scores.setdefault(output, scores.astype(np.float32, copy=False))

    def probabilities(self, logits: Floats) -> Floats:
        return class_probabilities(msgspec.structs.replace(self.card, final_op="none"), logits)[0]

    def baseline(self, kind: Baseline) -> Floats:
        """An input that stands for the absence of the photo."""
        tensor = np.zeros_like(self.tensor)
        if kind == "blur":
            from scipy.ndimage import gaussian_filter

            sigma = max(self.placement.input_size) * _BLUR
            self.planes(tensor)[:] = gaussian_filter(self.planes(self.tensor), (0, sigma, sigma))
        elif kind != "zero":
            tensor[:] = self.model.normalize(np.full((1, 1, 1, 3), _LEVELS[kind], np.uint8))
        return tensor
