"""Calls on SynthesisService."""

from pellucid.client.calls import Calls


class SynthesisCalls(Calls):
    pass
