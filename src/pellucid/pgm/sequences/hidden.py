"""What hidden Markov models and state-space models share: a state that is not seen."""

from collections.abc import Iterable

from pellucid.pgm.graph.dag import Diagram, Plate
from pellucid.pgm.names import Names
from pellucid.pgm.parameters import Floats


class Estimates:
    """What filtering or smoothing says of the state at each step."""

    states: tuple[str, ...]
    log_likelihoods: Floats

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    def position(self, state: str) -> int:
        return Names(self.states, "state").index(state)


def unrolled(hidden: str, observed: Iterable[str]) -> Diagram:
    """One step of a hidden chain on a plate, with the state that it follows."""
    before, now = f"{hidden}[t-1]", f"{hidden}[t]"
    seen = {f"{name}[t]": [now] for name in observed}
    parents = {before: [], now: [before], **seen}
    return Diagram(parents, observed=set(seen), plates=[Plate("each step t", [now, *seen])])
