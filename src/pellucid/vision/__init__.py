"""Images, model cards, and classification, detection and segmentation with ONNX models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid.vision.card import Card
    from pellucid.vision.classification import Prediction
    from pellucid.vision.detection import Box, Detection
    from pellucid.vision.evaluation import evaluate, rank_presets
    from pellucid.vision.images import read_image
    from pellucid.vision.inspection import inspect, layer_features
    from pellucid.vision.masks import Segmentation
    from pellucid.vision.model import Model, load_model
    from pellucid.vision.optimization import optimize
    from pellucid.vision.sliding import scan

__all__ = [
    "Box",
    "Card",
    "Detection",
    "Model",
    "Prediction",
    "Segmentation",
    "evaluate",
    "inspect",
    "layer_features",
    "load_model",
    "optimize",
    "rank_presets",
    "read_image",
    "scan",
]

_HOMES = {
    "Box": "detection",
    "Card": "card",
    "Detection": "detection",
    "Model": "model",
    "Prediction": "classification",
    "Segmentation": "masks",
    "evaluate": "evaluation",
    "inspect": "inspection",
    "layer_features": "inspection",
    "load_model": "model",
    "optimize": "optimization",
    "rank_presets": "evaluation",
    "read_image": "images",
    "scan": "sliding",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that a client can read a card or list presets without importing onnxruntime.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
