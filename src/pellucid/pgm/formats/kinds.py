"""The kinds of probabilistic model, and each as versioned plain data."""

import pkgutil
from collections.abc import Sequence
from typing import Any

from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.pgm.formats.own import network_from_data, network_to_data
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.network import Network

FORMAT_VERSION = 1

# Each class but Network has `to_data()` and `from_data(data)`. It is imported on first use.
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
    notes = [("note", note) for note in getattr(model, "notes", ())]
    return [*facts, ("free parameters", f"{count_parameters(model).free:,}"), *notes]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def model_to_data(model: Any) -> dict[str, Any]:
    fields = network_to_data(model) if isinstance(model, Network) else model.to_data()
    return {"pellucid": FORMAT_VERSION, "kind": kind_of(model), **fields}


def model_from_data(data: object) -> Any:
    """A file typed by hand may leave out the version, and the kind if that is `network`."""
    if not isinstance(data, dict):
        raise InvalidInputError("Expected a model, with keys such as `kind` and `variables`.")
    fields = dict(data)
    if "cpds" in fields and "kind" not in fields:
        from pellucid.pgm.formats.gaussian import from_pgmpy

        return from_pgmpy(fields)
    version = structured(fields.pop("pellucid", FORMAT_VERSION), int)
    if version != FORMAT_VERSION:
        raise UnsupportedError(
            f"The file has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade Pellucid."
        )
    if "kind" not in fields and fields.keys() & {"emissions", "transitions", "transition"}:
        raise InvalidInputError(f"The model has no `kind`. Add one of: {', '.join(KINDS)}.")
    kind = structured(fields.pop("kind", "network"), str).lower()
    if kind not in KINDS:
        raise UnsupportedError(f"There is no kind of model {kind!r}. {suggest(kind, KINDS)}")
    if kind == "network":
        return network_from_data(fields)
    return pkgutil.resolve_name(KINDS[kind]).from_data(fields)
