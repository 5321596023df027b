"""The one place that imports pomegranate. Doing so loads PyTorch, so it waits for first use."""

import builtins
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from pellucid.errors import import_extra, require_extra

_EXTRA = "pomegranate"
_APRICOT_USER = "pomegranate._utils"


def require_pomegranate() -> None:
    """Refuse at once, importing nothing, where the extra is not installed."""
    require_extra("pomegranate", _EXTRA)


def pomegranate(module: str) -> Any:
    """One of pomegranate's modules, such as `distributions` or `bayesian_network`."""
    require_pomegranate()
    if _APRICOT_USER not in sys.modules:
        _import_without_apricot()
    return importlib.import_module(f"pomegranate.{module}")


def torch() -> Any:
    """PyTorch, for the tensors that pomegranate takes. Make them float64: its default is not."""
    require_pomegranate()
    return import_extra("torch", _EXTRA)


class _LazyApricot:
    """`from apricot import Selector` gives a function that imports apricot when it is called."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._construct, name)

    def _construct(self, name: str, *args: Any, **options: Any) -> Any:
        return getattr(importlib.import_module("apricot"), name)(*args, **options)


def _import_without_apricot() -> None:
    """apricot is two thirds of pomegranate's import time, for two ways to seed k-means.

    The module that uses it gets its own `__import__`, so no other code sees the stand-in.
    """

    def import_lazily(name: str, *args: Any, **options: Any) -> object:
        return _LazyApricot() if name == "apricot" else builtins.__import__(name, *args, **options)

    if (spec := importlib.util.find_spec(_APRICOT_USER)) and spec.loader:
        module = importlib.util.module_from_spec(spec)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_lazily}
        spec.loader.exec_module(module)
        # Where another thread got there first, everyone uses its copy.
        vars(sys.modules["pomegranate"])["_utils"] = sys.modules.setdefault(_APRICOT_USER, module)
