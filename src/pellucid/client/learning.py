"""Calls on LearningService."""

from pellucid.client.calls import Calls


class LearningCalls(Calls):
    pass
