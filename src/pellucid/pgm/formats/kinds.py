"""The kinds of probabilistic model."""

from collections.abc import Sequence
from typing import Any

from pellucid.errors import UnsupportedError

# Each class has `to_data()` and `from_data(data)`. It is imported on first use.
KINDS = {
    "network": "pellucid.pgm.network:Network",
    "gaussian": "pellucid.pgm.gaussian:GaussianNetwork",
    "classifier": "pellucid.pgm.mixtures:NaiveBayes",
    "mixture": "pellucid.pgm.mixtures:Mixture",
    "chain": "pellucid.pgm.sequences.chains:MarkovChain",
    "hmm": "pellucid.pgm.sequences.hmm:HiddenMarkovModel",
    "state-space": "pellucid.pgm.sequences.state_space:StateSpaceModel",
}


def kind_of(model: object) -> str:
    """The name of a model's kind, as files and the catalog spell it."""
    home = f"{type(model).__module__}:{type(model).__name__}"
    for kind, known in KINDS.items():
        if known == home:
            return kind
    raise UnsupportedError(f"A {type(model).__name__} is not one of: {', '.join(KINDS)}.")


def facts_of(model: Any) -> list[tuple[str, str]]:
    """A short description of a model, as names and values."""
    from pellucid.pgm.graph.dag import Dag, count_parameters

    if not hasattr(model, "variables"):
        lists = {key: getattr(model, key, None) for key in ("classes", "states", "symbols")}
        lists["columns"] = [f"{f.name} ({f.kind})" for f in getattr(model, "features", ())]
        facts = [(key, _some(names)) for key, names in lists.items() if names]
    else:
        origin = ", learned from data" * model.learned_structure
        facts = [
            ("variables", f"{len(model):,}"),
            ("arrows", f"{len(Dag(model).arrows):,}{origin}"),
        ]
    notes = [("note", note) for note in model.notes]
    return [*facts, ("free parameters", f"{count_parameters(model).free:,}"), *notes]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")
