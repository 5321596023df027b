"""Pellucid: an inference platform that shows why."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Both are read once, when their library is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from pellucid.client import Client
    from pellucid.client.asynchronous import AsyncClient

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the engines and `pellucid --help` import no gRPC.
    homes = {"Client": "pellucid.client", "AsyncClient": "pellucid.client.asynchronous"}
    if name in homes:
        return getattr(importlib.import_module(homes[name]), name)
    raise AttributeError(f"module 'pellucid' has no attribute {name!r}")
