"""The graph of a model, and what can be read straight off it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pellucid.errors import UnsupportedError
from pellucid.pgm.gaussian import GaussianNetwork
from pellucid.pgm.names import Names
from pellucid.pgm.network import Network, topological_order


class Plate(NamedTuple):
    """A box around the nodes that repeat."""

    label: str
    nodes: Collection[str]


@dataclass(frozen=True)
class Diagram:
    """What there is to draw of a model. Every node is a key of `parents`."""

    parents: Mapping[str, Sequence[str]]
    observed: Collection[str] = ()
    plates: Sequence[Plate] = ()


class Blanket(NamedTuple):
    """Given these variables, no other says anything more about the one they surround."""

    parents: tuple[str, ...]
    children: tuple[str, ...]
    co_parents: tuple[str, ...]


class ParameterCount(NamedTuple):
    free: int
    full_joint: int | None  # With no independence assumed. None where the length is unbounded.


def diagram_of(model: Any) -> Diagram:
    if isinstance(model, Diagram):
        return model
    if isinstance(model, Network | GaussianNetwork):
        return Diagram({variable.name: variable.parents for variable in model.variables})
    return Diagram(model) if isinstance(model, Mapping) else model.diagram()


class Dag:
    """Built from a model of any kind, or from each variable's parents."""

    def __init__(self, model: Any) -> None:
        diagram = diagram_of(model)
        self.parents = {node: tuple(above) for node, above in diagram.parents.items()}
        self._plates = diagram.plates
        self.names = tuple(self.parents)
        self.order = tuple(self.names[position] for position in topological_order(self.parents))
        self.children: dict[str, list[str]] = {node: [] for node in self.names}
        for parent, child in self.arrows:
            self.children[parent].append(child)
        self._lookup = Names(self.names)

    @property
    def arrows(self) -> list[tuple[str, str]]:
        return [(parent, child) for child, parents in self.parents.items() for parent in parents]

    def resolve(self, names: str | Iterable[str]) -> list[str]:
        """The declared spelling of each name, once."""
        typed = [names] if isinstance(names, str) else names
        return list(dict.fromkeys(self.names[self._lookup.index(name)] for name in typed))

    def markov_blanket(self, name: str) -> Blanket:
        self.require_whole()
        [node] = self.resolve(name)
        parents, children = self.parents[node], tuple(self.children[node])
        near = {node, *parents, *children}
        others = (p for child in children for p in self.parents[child] if p not in near)
        return Blanket(parents, children, tuple(dict.fromkeys(others)))

    def factorisation(self) -> str:
        """The joint distribution as a product, parents first. A plate's factors repeat."""
        factors = {
            node: f"P({node} | {', '.join(above)})"
            if (above := self.parents[node])
            else f"P({node})"
            for node in self.order
        }
        repeated = [
            f"[{' '.join(factors.pop(node) for node in self.order if node in nodes)} for {label}]"
            for label, nodes in self._plates
        ]
        return " ".join([*factors.values(), *repeated])

    def require_whole(self) -> None:
        """One step of a sequence lacks the arrows to other steps, so it would mislead."""
        if any(b in nodes and a not in nodes for _, nodes in self._plates for a, b in self.arrows):
            raise UnsupportedError(
                "This graph is one step of a sequence, so it cannot say what is independent of "
                "what. Write out the steps as a network, and ask that."
            )


def count_parameters(model: Any) -> ParameterCount:
    if isinstance(model, Network):
        sizes = [len(variable.states) for variable in model.variables]
        free = sum(v.table.size - v.table.size // len(v.states) for v in model.variables)
        return ParameterCount(free, math.prod(sizes) - 1)
    if isinstance(model, GaussianNetwork):
        weights = sum(weight.size for v in model.variables for weight in v.weights.values())
        own = sum(_normal_parameters(variable.size) for variable in model.variables)
        return ParameterCount(weights + own, _normal_parameters(len(model.columns)))
    return ParameterCount(model.free_parameters, None)


def _normal_parameters(size: int) -> int:
    return size + size * (size + 1) // 2
