"""Probabilistic graphical models: networks, sequences, their files and their learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid.pgm.network import Network as Network
    from pellucid.pgm.network import Variable as Variable

# Imported on first use, so that reading a file does not wait for numba or scipy.
_HOMES = {
    "Network": "network",
    "Variable": "network",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
