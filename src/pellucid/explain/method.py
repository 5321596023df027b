"""What every explanation method takes and gives."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec

from pellucid.explain.requests import Request
from pellucid.explain.subject import Floats, Subject
from pellucid.explain.targets import Target
from pellucid.progress import Progress


@dataclass(frozen=True)
class Completeness:
    """How nearly a map sums to the target's change from the baseline, which it should equal."""

    change: float
    total: float
    steps: int

    @property
    def error(self) -> float:
        """The gap, as a fraction of the change."""
        return abs(self.total - self.change) / (abs(self.change) or 1)


@dataclass(frozen=True)
class Map:
    """A method's answer for one target. `values` is a grid that covers the model's input."""

    target: Target
    values: Floats
    signed: bool = False
    graph: str = ""
    layer: str | None = None
    completeness: Completeness | None = None


class Method(msgspec.Struct, frozen=True):
    """A way to explain. Its fields are its options. A `speckled` map is softened for drawing."""

    speckled: ClassVar[bool] = False

    @property
    def passes(self) -> int:
        """About how many runs of the model a map takes."""
        return 1

    @abstractmethod
    def maps(self, subject: Subject, requests: Sequence[Request], progress: Progress) -> list[Map]:
        """One map for each request, in order."""
