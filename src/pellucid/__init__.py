"""Pellucid: an inference platform that shows why."""

import os
from typing import TYPE_CHECKING, Any

# Both are read once, when their library is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from pellucid.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the engines and `pellucid --help` import no gRPC.
    if name in __all__:
        from pellucid import client

        return getattr(client, name)
    raise AttributeError(f"module 'pellucid' has no attribute {name!r}")
