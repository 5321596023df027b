"""Calls on DiagnosisService."""

from pellucid.client.calls import Calls


class DiagnosisCalls(Calls):
    pass
