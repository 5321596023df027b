"""Models to and from pomegranate's own classes, so that its users can serve theirs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm.backend import pomegranate
from pellucid.pgm.emissions.bounded import Exponential, Gamma, Uniform
from pellucid.pgm.emissions.discrete import Categorical, Poisson
from pellucid.pgm.emissions.family import Family, tensor
from pellucid.pgm.emissions.multivariate import MultivariateNormal
from pellucid.pgm.emissions.normal import HalfNormal, LogNormal, Normal, StudentT
from pellucid.pgm.emissions.product import Emissions
from pellucid.pgm.mixtures import Mixture, NaiveBayes
from pellucid.pgm.network import Network, Variable
from pellucid.pgm.parameters import Floats, normalised
from pellucid.pgm.sequences.hmm import HiddenMarkovModel

Labels = Mapping[str, Sequence[str]]

# pomegranate's class, ours, and which of its fields each of our parameters is.
_PLAIN: dict[str, tuple[type[Family], dict[str, str]]] = {
    "Poisson": (Poisson, {"rate": "lambdas"}),
    "Exponential": (Exponential, {"mean": "scales"}),
    "Gamma": (Gamma, {"shape": "shapes", "rate": "rates"}),
    "Uniform": (Uniform, {"low": "mins", "high": "maxs"}),
}


def to_pomegranate(model: Network | HiddenMarkovModel | Mixture) -> Any:
    """The same model in float64. Columns keep their order, and categories become positions."""
    if isinstance(model, Network):
        return _network_out(model)
    if not isinstance(model, HiddenMarkovModel | Mixture):
        raise UnsupportedError("Only networks, HMMs, classifiers and mixtures can be converted.")
    states = _emissions_out(model.emissions)
    if isinstance(model, NaiveBayes):
        return (
            pomegranate("bayes_classifier")
            .BayesClassifier(states, tensor(model.prior.copy()))
            .double()
        )
    if isinstance(model, Mixture):
        return pomegranate("gmm").GeneralMixtureModel(states, tensor(model.prior.copy())).double()
    # Left out, its ends default to 1 / states, which it multiplies into every likelihood.
    ends = np.ones(len(states)) if model.ends is None else model.ends
    tables = map(tensor, (model.transitions, model.start, ends))
    return pomegranate("hmm").DenseHMM(states, *tables).double()


def _network_out(network: Network) -> Any:
    kinds = pomegranate("distributions")
    nodes = [
        kinds.ConditionalCategorical([tensor(v.table.copy())])
        if v.parents
        else kinds.Categorical(tensor(v.table[None].copy()))
        for v in network.variables
    ]
    edges = [
        (nodes[parent], nodes[child])
        for child in network.order
        for parent in network.parents[child]
    ]
    return pomegranate("bayesian_network").BayesianNetwork(nodes, edges).double()


def _emissions_out(emissions: Emissions) -> list[Any]:
    families = emissions.families
    if not families or (len(families) > 1 and len(families) != len(emissions.features)):
        raise UnsupportedError(
            "pomegranate needs emissions that are one family, or independent single columns. "
            "Fit the model with diagonal=True."
        )
    states = [[family.to_pomegranate(k) for family in families] for k in range(emissions.states)]
    if len(families) == 1:
        return [only for (only,) in states]
    if all(isinstance(family, Categorical) for family in families) or not any(
        isinstance(family, Categorical) for family in families
    ):
        return [pomegranate("distributions").IndependentComponents(parts) for parts in states]
    raise UnsupportedError(
        "pomegranate indexes categories with the tensor that holds the other columns, so it "
        "cannot score categorical and numeric columns together. Convert one sort or the other."
    )


def from_pomegranate(
    model: Any,
    names: Sequence[str] | None = None,
    states: Labels | None = None,
    hidden: Sequence[str] | None = None,
    ends: bool = True,
) -> Network | HiddenMarkovModel | Mixture:
    """A BayesianNetwork, DenseHMM, SparseHMM, BayesClassifier or GeneralMixtureModel.

    pomegranate has no names: `names` are the variables or columns (`x1`, `x2`...), `states` their
    categories (`0`, `1`...), and `hidden` the HMM's states or the classes. Its HMMs always learn
    when a sequence ends; `ends=False` drops that, and rescales the transitions to sum to 1.
    """
    kinds = {base.__name__ for base in type(model).__mro__}
    if not kinds & {
        "BayesianNetwork",
        "DenseHMM",
        "SparseHMM",
        "BayesClassifier",
        "GeneralMixtureModel",
    }:
        raise UnsupportedError(
            f"A {type(model).__name__} cannot be converted. Give one of pomegranate's networks, "
            "HMMs, Bayes classifiers or mixtures."
        )
    parts = list(model.distributions or ())
    if not parts or not all(part._initialized for part in parts):
        raise InvalidInputError("That model has no parameters yet. Fit it, then convert it.")
    if "BayesianNetwork" in kinds:
        return _network_in(model, _named(names, len(parts), "x"), states or {})
    families = _families_in(parts, _named(names, parts[0].d, "x"), states or {})
    if kinds & {"DenseHMM", "SparseHMM"}:
        return _hmm_in(model, _named(hidden, len(parts), "state"), families, ends)
    made = NaiveBayes if "BayesClassifier" in kinds else Mixture
    stem = "class" if made is NaiveBayes else "cluster"
    return made(_named(hidden, len(parts), stem), _array(model.priors), families)


def _array(values: Any) -> Floats:
    return values.detach().cpu().double().numpy()


def _named(given: Sequence[str] | None, count: int, stem: str) -> list[str]:
    if given is not None and len(given) != count:
        raise InvalidInputError(f"The model needs {count} names, not {len(given)}: {list(given)}.")
    return list(given or (f"{stem}{number + 1}" for number in range(count)))


def _categories(name: str, states: Labels, count: int) -> list[str]:
    return _named(states.get(name, list(map(str, range(count)))), count, "")


def _network_in(model: Any, names: Sequence[str], states: Labels) -> Network:
    variables = []
    for name, part, parents in zip(names, model.distributions, model._parents, strict=True):
        table = _array(part.probs[0])
        labels = _categories(name, states, table.shape[-1])
        variables.append(Variable(name, labels, [names[parent] for parent in parents], table))
    return Network(variables, learned_structure=model.algorithm is not None)


def _hmm_in(
    model: Any, names: Sequence[str], families: list[Family], ends: bool
) -> HiddenMarkovModel:
    size = len(names)

    def plain(logs: Any, *shape: int) -> Floats:
        return np.full(shape, 1 / size) if logs is None else np.exp(_array(logs))

    if hasattr(model, "_edge_log_probs"):
        moves = np.zeros((size, size))
        edges = (model._edge_idx_starts.tolist(), model._edge_idx_ends.tolist())
        moves[edges] = plain(model._edge_log_probs)
    else:
        moves = plain(model.edges, size, size)
    start, stops, going_on = plain(model.starts, size), plain(model.ends, size), moves.sum(axis=1)
    # Rows that sum to 1 by themselves leave no room for ending: those ends are its placeholder.
    if not ends or model.ends is None or np.allclose(going_on, 1, rtol=0, atol=1e-6):
        return HiddenMarkovModel(names, start, moves if ends else normalised(moves), families)
    return HiddenMarkovModel(names, start, moves, families, stops)


def _families_in(parts: Sequence[Any], names: Sequence[str], states: Labels) -> list[Family]:
    """`parts` holds one distribution a state, each over the columns `names`."""
    kind, *others = sorted({type(part).__name__ for part in parts})
    if others:
        raise UnsupportedError(f"Every state needs the same family, not {kind} and {others[0]}.")
    if kind == "IndependentComponents":
        columns = zip(names, zip(*(part.distributions for part in parts), strict=True), strict=True)
        return [family for name, each in columns for family in _families_in(each, [name], states)]

    def stacked(field: str) -> Floats:
        return np.array([_array(getattr(part, field)) for part in parts])

    if kind in _PLAIN:
        family, fields = _PLAIN[kind]
        return [
            family(name, **{ours: stacked(theirs)[:, i] for ours, theirs in fields.items()})
            for i, name in enumerate(names)
        ]
    if kind in ("Categorical", "Bernoulli"):
        tables = [_array(part.probs) for part in parts]
        tables = [np.column_stack([1 - p, p]) for p in tables] if kind == "Bernoulli" else tables
        width = max(table.shape[1] for table in tables)
        table = np.array([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in tables])
        return [
            Categorical(n, _categories(n, states, width), table[:, i]) for i, n in enumerate(names)
        ]
    if kind not in ("Normal", "LogNormal", "HalfNormal", "StudentT"):
        raise UnsupportedError(f"The {kind} family cannot be converted. Refit with another.")
    return _normals_in(kind, parts, names)


def _normals_in(kind: str, parts: Sequence[Any], names: Sequence[str]) -> list[Family]:
    means, unit = np.array([_array(part.means) for part in parts]), np.eye(len(names))
    matrices = np.array([c if c.ndim == 2 else c * unit for c in (_array(p.covs) for p in parts)])
    if (matrices * (1 - unit)).any():
        if kind != "Normal":
            raise UnsupportedError(f"A {kind} over several columns needs a diagonal covariance.")
        return [MultivariateNormal(names, means, matrices)]
    families: list[Family] = []
    for i, name in enumerate(names):
        mean, variance = means[:, i], matrices[:, i, i]
        if kind == "StudentT":
            degrees = [float(part.dofs) for part in parts]
            families.append(StudentT(name, location=mean, scale=np.sqrt(variance), degrees=degrees))
        elif kind == "HalfNormal":
            families.append(HalfNormal(name, scale=np.sqrt(variance)))
        else:
            families.append(
                (Normal if kind == "Normal" else LogNormal)(name, mean=mean, variance=variance)
            )
    return families
