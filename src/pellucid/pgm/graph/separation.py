"""d-separation, with the paths that explain it."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.graph.dag import Dag

DEFAULT_PATHS = 10
MAX_PATHS = 200


class Junction(NamedTuple):
    """How a path's arrows meet at one of its inner nodes."""

    node: str
    kind: str  # "head-to-tail", "tail-to-tail" or "head-to-head".
    blocks: bool
    observed_descendant: str  # What opens a head-to-head node that is not itself observed.

    @property
    def reason(self) -> str:
        if self.observed_descendant:
            why = f"its descendant {self.observed_descendant} is observed"
        elif self.kind == "head-to-head":
            why = "neither it nor a descendant is observed" if self.blocks else "observed"
        else:
            why = "observed" if self.blocks else "not observed"
        return f"{self.node} is {self.kind} and {why}"


class Path(NamedTuple):
    nodes: tuple[str, ...]
    text: str  # Like "a -> b <- c".
    junctions: tuple[Junction, ...]

    @property
    def is_open(self) -> bool:
        return not any(junction.blocks for junction in self.junctions)

    @property
    def reason(self) -> str:
        """What blocks the path, or why nothing does."""
        telling = [j.reason for j in self.junctions if j.blocks or self.is_open]
        return "; ".join(telling) or "a direct arrow"


class Separation(NamedTuple):
    """The verdict covers every path. `paths` has the shortest open one, then others by length."""

    separated: bool
    paths: tuple[Path, ...]
    more_paths: bool


def d_separation(
    model: Any,
    first: str | Iterable[str],
    second: str | Iterable[str],
    given: str | Iterable[str] = (),
    max_paths: int = DEFAULT_PATHS,
) -> Separation:
    """Whether the graph makes two sets of variables independent, given a third."""
    dag = model if isinstance(model, Dag) else Dag(model)
    dag.require_whole()
    starts, ends, observed = dag.resolve(first), dag.resolve(second), dag.resolve(given)
    if not starts or not ends:
        raise InvalidInputError("Name at least one variable on each side.")
    for one, other in itertools.combinations((starts, ends, observed), 2):
        if shared := set(one) & set(other):
            raise InvalidInputError(f"{min(shared)!r} is in two of the sets. Keep it in one.")
    if not 0 <= max_paths <= MAX_PATHS:
        raise LimitExceededError(f"Ask for 0 to {MAX_PATHS} paths.")
    witness = _nearest_observed(dag, observed)
    open_path = _shortest_open_path(dag, starts, set(ends), witness)
    others = (nodes for nodes in _all_paths(dag, starts, ends) if nodes != open_path)
    found = list(
        itertools.islice(itertools.chain(filter(None, [open_path]), others), max_paths + 1)
    )
    paths = tuple(_explained(dag, nodes, witness) for nodes in found[:max_paths])
    return Separation(open_path is None, paths, len(found) > max_paths)


def _nearest_observed(dag: Dag, observed: Sequence[str]) -> dict[str, str]:
    """For each node that is observed or has an observed descendant, the nearest such."""
    witness, queue = {node: node for node in observed}, deque(observed)
    while queue:
        node = queue.popleft()
        for parent in dag.parents[node]:
            if parent not in witness:
                witness[parent] = witness[node]
                queue.append(parent)
    return witness


def _blocks(node: str, head_to_head: bool, witness: dict[str, str]) -> bool:
    return node not in witness if head_to_head else witness.get(node) == node


def _shortest_open_path(
    dag: Dag, starts: Sequence[str], ends: set[str], witness: dict[str, str]
) -> list[str] | None:
    """Breadth first over (node, whether the arrow we came by points at it)."""
    came_from: dict[tuple[str, bool], Any] = {(node, False): None for node in starts}
    queue = deque(came_from)
    while queue:
        node, at_head = step = queue.popleft()
        if node in ends:
            path = []
            while step:
                path.append(step[0])
                step = came_from[step]
            return path[::-1]
        onward = []
        if not _blocks(node, at_head, witness):
            onward += [(parent, False) for parent in dag.parents[node]]
        if not _blocks(node, False, witness):
            onward += [(child, True) for child in dag.children[node]]
        for following in onward:
            if following not in came_from:
                came_from[following] = step
                queue.append(following)
    return None


def _all_paths(dag: Dag, starts: Sequence[str], ends: Sequence[str]) -> Iterator[list[str]]:
    """Shortest first, and touching each set only at an end."""
    import networkx as nx

    source, sink, first, last = 0, 1, set(starts), set(ends)
    graph = nx.DiGraph([(source, node) for node in starts] + [(node, sink) for node in ends])
    for arrow in dag.arrows:
        graph.add_edges_from(
            (a, b) for a, b in (arrow, arrow[::-1]) if a not in last and b not in first
        )
    if nx.has_path(graph, source, sink):
        for path in nx.shortest_simple_paths(graph, source, sink):
            yield path[1:-1]


def _explained(dag: Dag, nodes: Sequence[str], witness: dict[str, str]) -> Path:
    forward = [a in dag.parents[b] for a, b in itertools.pairwise(nodes)]
    steps = (f" {'->' if on else '<-'} {node}" for on, node in zip(forward, nodes[1:], strict=True))
    junctions = []
    for node, (arrives, leaves) in zip(nodes[1:], itertools.pairwise(forward), strict=False):
        collides = arrives and not leaves
        kind = (
            "head-to-tail" if arrives == leaves else "head-to-head" if arrives else "tail-to-tail"
        )
        descendant = witness[node] if collides and witness.get(node, node) != node else ""
        junctions.append(Junction(node, kind, _blocks(node, collides, witness), descendant))
    return Path(tuple(nodes), nodes[0] + "".join(steps), tuple(junctions))
