"""The one place that imports pomegranate. Doing so loads PyTorch, so it waits for first use."""

from typing import Any

from pellucid.errors import import_extra, require_extra

_EXTRA = "pomegranate"


def require_pomegranate() -> None:
    """Refuse at once, importing nothing, where the extra is not installed."""
    require_extra("pomegranate", _EXTRA)


def pomegranate(module: str) -> Any:
    """One of pomegranate's modules, such as `distributions` or `bayesian_network`."""
    return import_extra(f"pomegranate.{module}", _EXTRA)


def torch() -> Any:
    """PyTorch, for the tensors that pomegranate takes. Make them float64: its default is not."""
    require_pomegranate()
    return import_extra("torch", _EXTRA)
