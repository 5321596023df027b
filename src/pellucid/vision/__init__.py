"""Images, model cards, and classification, detection and segmentation with ONNX models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid.vision.card import Card as Card
    from pellucid.vision.classification import Prediction as Prediction
    from pellucid.vision.detection import Box as Box
    from pellucid.vision.detection import Detection as Detection
    from pellucid.vision.evaluation import evaluate as evaluate
    from pellucid.vision.evaluation import rank_presets as rank_presets
    from pellucid.vision.images import read_image as read_image
    from pellucid.vision.inspection import inspect as inspect
    from pellucid.vision.inspection import layer_features as layer_features
    from pellucid.vision.masks import Segmentation as Segmentation
    from pellucid.vision.model import Model as Model
    from pellucid.vision.model import load_model as load_model
    from pellucid.vision.optimization import optimize as optimize
    from pellucid.vision.sliding import scan as scan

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
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Lazy, so that a client can read a card or list presets without importing onnxruntime.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
