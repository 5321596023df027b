"""The one place that imports pomegranate. Doing so loads PyTorch, so it waits for first use."""

import functools
import importlib
import sys
import threading
from types import SimpleNamespace
from typing import Any

from pellucid.errors import import_extra, require_extra

_EXTRA = "pomegranate"
_SELECTORS = ("FacilityLocationSelection", "FeatureBasedSelection")
_IMPORTING = threading.Lock()


def require_pomegranate() -> None:
    """Refuse at once, importing nothing, where the extra is not installed."""
    require_extra("pomegranate", _EXTRA)


def pomegranate(module: str) -> Any:
    """One of pomegranate's modules, such as `distributions` or `bayesian_network`."""
    with _IMPORTING:
        if "pomegranate._utils" not in sys.modules and "apricot" not in sys.modules:
            _import_without_apricot()
    return import_extra(f"pomegranate.{module}", _EXTRA)


def torch() -> Any:
    """PyTorch, for the tensors that pomegranate takes. Make them float64: its default is not."""
    require_pomegranate()
    return import_extra("torch", _EXTRA)


def _import_without_apricot() -> None:
    """apricot is two thirds of pomegranate's import, for two ways to seed k-means. It can wait."""

    def select(name: str, *args: Any, **options: Any) -> Any:
        return getattr(importlib.import_module("apricot"), name)(*args, **options)

    torch()  # First, so that the stand-in is there for just a moment.
    selectors: Any = SimpleNamespace(**{n: functools.partial(select, n) for n in _SELECTORS})
    sys.modules["apricot"] = selectors
    try:
        import_extra("pomegranate._utils", _EXTRA)
    finally:
        del sys.modules["apricot"]
