"""A network as a few flat arrays, which is what compiled code can read."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats, Integers

Flags = NDArray[np.bool_]

NODE = np.dtype(
    [
        ("states", np.int64),
        ("first_state", np.int64),  # In any array with a cell for each state of each variable.
        ("first_member", np.int64),
        ("end_member", np.int64),
        ("first_entry", np.int64),
        ("first_row", np.int64),
        ("has_zeros", np.int64),
    ]
)


class FlatNetwork(NamedTuple):
    nodes: NDArray[np.void]
    order: Integers  # Parents first.
    members: Integers  # Of each family: the parents, then the child.
    strides: Integers  # Of each member, in its family's table.
    entries: Floats  # Every table, then a row of ones for variables that are intervened on.
    spans: NDArray[np.int32]  # Of each table row: where its non-zero entries begin and end.


def flatten(network: Network) -> FlatNetwork:
    tables = [variable.table for variable in network.variables]
    nodes = np.zeros(len(tables), NODE)
    nodes["states"] = [table.shape[-1] for table in tables]
    nodes["first_state"] = _starts(nodes["states"])
    nodes["first_member"] = _starts([table.ndim for table in tables])
    nodes["end_member"] = np.cumsum([table.ndim for table in tables])
    nodes["first_entry"] = _starts([table.size for table in tables])
    members: list[int] = []
    strides: list[int] = []
    spans = [np.empty((0, 2), np.int32)]
    rows = 0
    for child, table in enumerate(tables):
        members += (*network.parents[child], child)
        stride = table.size
        strides += [stride := stride // length for length in table.shape]
        if not table.all():
            positive = table.reshape(-1, table.shape[-1]) > 0
            ends = table.shape[-1] - positive[:, ::-1].argmax(axis=1)
            spans.append(np.column_stack([positive.argmax(axis=1), ends]))
            nodes["has_zeros"][child], nodes["first_row"][child] = True, rows
            rows += len(positive)
    return FlatNetwork(
        nodes,
        np.array(network.order, np.int64),
        np.array(members, np.int64),
        np.array(strides, np.int64),
        np.concatenate([*(table.ravel() for table in tables), np.ones(nodes["states"].max())]),
        np.concatenate(spans, dtype=np.int32),
    )


def cut_arrows_into(flat: FlatNetwork, variables: Iterable[int]) -> FlatNetwork:
    """The network in which `variables` have no parents and no table of their own."""
    nodes, cut = flat.nodes.copy(), list(variables)
    nodes["first_member"][cut] = nodes["end_member"][cut] - 1
    nodes["first_entry"][cut] = len(flat.entries) - nodes["states"][cut]
    nodes["has_zeros"][cut] = False
    return flat._replace(nodes=nodes)


def _starts(lengths: Integers | list[int]) -> Integers:
    return np.cumsum(lengths) - lengths
