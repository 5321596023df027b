"""Images, model cards, and classification, detection and segmentation with ONNX models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid.vision.card import Card
    from pellucid.vision.classification import Prediction
    from pellucid.vision.detection import Box, Detection
    from pellucid.vision.images import read_image
    from pellucid.vision.model import Model, load_model
    from pellucid.vision.segmentation import Segmentation

__all__ = [
    "Box",
    "Card",
    "Detection",
    "Model",
    "Prediction",
    "Segmentation",
    "load_model",
    "read_image",
]

_HOMES = {
    "Box": "detection",
    "Card": "card",
    "Detection": "detection",
    "Model": "model",
    "Prediction": "classification",
    "Segmentation": "segmentation",
    "load_model": "model",
    "read_image": "images",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that a client can read a card or list presets without importing onnxruntime.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
