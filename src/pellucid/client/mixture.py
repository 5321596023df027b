"""Calls on MixtureService."""

from pellucid.client.calls import Calls


class MixtureCalls(Calls):
    pass
