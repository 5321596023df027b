"""A linear-Gaussian network as plain data: Pellucid's own, and pgmpy's JSON."""

from typing import Any

import msgspec

from pellucid.errors import InvalidInputError
from pellucid.pgm.formats.discrete import Header, header_data
from pellucid.pgm.formats.plain import structured
from pellucid.pgm.gaussian import GaussianNetwork, GaussianVariable, require_dimensions
from pellucid.pgm.network import NodeError


class _Variable(msgspec.Struct, forbid_unknown_fields=True):
    variance: Any
    intercept: Any = 0
    weights: dict[str, Any] = {}
    description: str = ""


class _PgmpyVariable(msgspec.Struct):
    coefficients: dict[str, Any]
    variance: Any
    parents: list[str] = []


class _PgmpyNetwork(msgspec.Struct):
    nodes: list[str]
    cpds: dict[str, _PgmpyVariable]


def from_data(data: object) -> GaussianNetwork:
    header = structured(data, Header)
    variables, dimensions = [], 0
    for name, fields in header.variables.items():
        try:
            entry = structured(fields, _Variable)
        except InvalidInputError as error:
            raise NodeError(f"In {name!r}: {error}", name) from None
        intercept = entry.intercept
        if intercept == 0 and isinstance(entry.variance, list):
            intercept = [0] * len(entry.variance)
        dimensions += len(intercept) if isinstance(intercept, list) else 1
        require_dimensions(max(dimensions, 1))
        variables.append(GaussianVariable(name, intercept, entry.weights, entry.variance))
    return GaussianNetwork(variables, header.name, header.learned_structure)


def to_data(network: GaussianNetwork) -> dict[str, Any]:
    def plain(array: Any) -> Any:
        return array.item() if array.size == 1 else array.tolist()

    variables = {}
    for variable in network.variables:
        weights = {parent: plain(weight) for parent, weight in variable.weights.items()}
        variables[variable.name] = {
            "intercept": plain(variable.intercept),
            **({"weights": weights} if weights else {}),
            "variance": plain(variable.covariance),
        }
    return header_data(network.name, network.learned_structure, variables)


def from_pgmpy(data: object) -> GaussianNetwork:
    network = structured(data, _PgmpyNetwork)
    for name in sorted(network.cpds.keys() ^ set(network.nodes)):
        raise NodeError(f"{name!r} must be both in `nodes` and in `cpds`. Add it.", name)
    variables = {}
    for name in network.nodes:
        entry = network.cpds[name]
        weights = dict(entry.coefficients)
        intercept = weights.pop("(Intercept)", 0)
        if weights.keys() != set(entry.parents):
            raise NodeError(f"{name!r} needs exactly one coefficient for each parent.", name)
        variables[name] = {"intercept": intercept, "weights": weights, "variance": entry.variance}
    return from_data({"variables": variables})
