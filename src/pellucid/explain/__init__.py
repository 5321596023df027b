"""Why a vision model answered as it did, and how little it takes to change its answer."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid.explain.attacks import Attack as Attack
    from pellucid.explain.attacks import attack as attack
    from pellucid.explain.choice import list_layers as list_layers
    from pellucid.explain.explanation import explain as explain
    from pellucid.explain.explanation import explain_targets as explain_targets
    from pellucid.explain.requests import DetectedBox as DetectedBox
    from pellucid.explain.requests import Region as Region
    from pellucid.explain.requests import Weighted as Weighted
    from pellucid.explain.result import Explanation as Explanation
    from pellucid.explain.robustness import measure_robustness as measure_robustness
    from pellucid.explain.sheet import contact_sheet as contact_sheet

_HOMES = {
    "Attack": "attacks",
    "DetectedBox": "requests",
    "Explanation": "result",
    "Region": "requests",
    "Weighted": "requests",
    "attack": "attacks",
    "contact_sheet": "sheet",
    "explain": "explanation",
    "explain_targets": "explanation",
    "list_layers": "choice",
    "measure_robustness": "robustness",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Lazy, so that a client can enlarge a map without importing onnxruntime.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
