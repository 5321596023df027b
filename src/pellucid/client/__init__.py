"""The Python client: every call of every service, as a method."""

import functools
import os
from collections.abc import Callable
from typing import Self

import msgspec

from pellucid.api import is_local
from pellucid.client.analysis import AnalysisCalls
from pellucid.client.catalog import CatalogCalls
from pellucid.client.diagnosis import DiagnosisCalls
from pellucid.client.explain import ExplainCalls
from pellucid.client.gaussian import GaussianCalls
from pellucid.client.graph import GraphCalls
from pellucid.client.job import Job
from pellucid.client.jobs import JobCalls
from pellucid.client.learning import LearningCalls
from pellucid.client.mixture import MixtureCalls
from pellucid.client.query import QueryCalls
from pellucid.client.remote import RemoteChannel
from pellucid.client.sequence import SequenceCalls
from pellucid.client.synthesis import SynthesisCalls
from pellucid.client.vision import VisionCalls
from pellucid.settings import Settings, load_settings

__all__ = ["Client", "Job", "client_of_services"]


class Client(
    VisionCalls,
    AnalysisCalls,
    ExplainCalls,
    SynthesisCalls,
    QueryCalls,
    GraphCalls,
    GaussianCalls,
    SequenceCalls,
    MixtureCalls,
    LearningCalls,
    DiagnosisCalls,
    CatalogCalls,
    JobCalls,
):
    """Talks to running services, and is safe to share between threads.

    `address` is the vision service's, as host:port. Without it, the settings say where they are,
    or else `pellucid up` does. `timeout` is the deadline of each call, in seconds.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        timeout: float | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings = settings or load_settings()
        if address:
            settings = settings.pointed_at(address)
        if token:
            settings = msgspec.structs.replace(settings, token=token, admin_token=None)
        super().__init__(RemoteChannel(settings, timeout))

    @classmethod
    def local(cls, settings: Settings | None = None) -> Self:
        """A client that runs its calls in this process, on files and hub ids."""
        from pellucid.client.in_process import InProcessChannel

        settings = settings or load_settings()
        client, remote_for = cls.__new__(cls), client_of_services(settings)
        channel = InProcessChannel(
            settings, lambda model: client if is_local(model) else remote_for(model)
        )
        super(Client, client).__init__(channel)
        return client

    @classmethod
    def for_model(cls, model: str | os.PathLike[str]) -> Self:
        """A local client for a file or hub id, and a client of the services for a catalog name."""
        return cls.local() if is_local(model) else cls()

    def close(self) -> None:
        """Drop the connections. A later call, as when a result draws itself, opens them again."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def client_of_services(settings: Settings) -> Callable[[str], Client]:
    """A context's `client_for`: one client for every model, opened when a handler first asks."""
    client = functools.cache(lambda: Client(settings=settings))
    return lambda model: client()
