import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm import GaussianNetwork, GaussianVariable, read_model, read_network
from pellucid.pgm.graph import (
    Dag,
    Diagram,
    Plate,
    check_independences,
    count_parameters,
    d_separation,
)
from pellucid.pgm.tables import Table
from tests.outside import outside
from tests.pgm.enumeration import chain, random_network
from tests.pgm.formats.samples import BIF, GAUSSIAN_YAML

# a -> e <- f -> b, and e -> c.
COLLIDER = {"a": [], "f": [], "e": ["a", "f"], "b": ["f"], "c": ["e"]}


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_d_separation_matches_networkx_and_its_own_paths(seed):
    dag, random = Dag(random_network(seed, size=8, parents=2)), np.random.default_rng(seed)
    cuts = np.cumsum([random.integers(1, 3), random.integers(1, 3), random.integers(4)])
    first, second, observed, _ = (
        part.tolist() for part in np.split(random.permutation(dag.names), cuts)
    )
    graph = nx.DiGraph(dag.arrows)
    graph.add_nodes_from(dag.names)
    verdict = d_separation(dag, first, second, observed, max_paths=200)
    assert verdict.separated == nx.is_d_separator(graph, {*first}, {*second}, {*observed})
    assert verdict.separated == (not any(path.is_open for path in verdict.paths))
    assert verdict.separated or verdict.paths[0].is_open
    assert len({path.nodes for path in verdict.paths}) == len(verdict.paths)
    for path in verdict.paths:
        assert nx.is_simple_path(graph.to_undirected(), path.nodes)

    blanket = {*itertools.chain(*dag.markov_blanket(first[0]))}
    assert blanket == set(nx.moral_graph(graph)[first[0]])


@pytest.mark.parametrize(
    ("observed", "separated", "reason"),
    [
        ([], True, "e is head-to-head and neither it nor a descendant is observed"),
        (["e", "f"], True, "f is tail-to-tail and observed"),
        (
            ["C"],
            False,
            "e is head-to-head and its descendant c is observed; "
            "f is tail-to-tail and not observed",
        ),
    ],
)
def test_each_path_says_what_blocks_or_opens_it(observed, separated, reason):
    verdict = d_separation(COLLIDER, "a", "b", observed)
    [path] = verdict.paths
    assert (verdict.separated, path.text, path.reason) == (separated, "a -> e <- f -> b", reason)


def test_long_and_countless_paths():
    [path] = d_separation(chain(1500), "x0", "x1499", "x700").paths
    assert path.reason == "x700 is head-to-tail and observed"
    ladder = {f"{s}{i}": [f"l{i - 1}", f"r{i - 1}"] if i else [] for i in range(40) for s in "lr"}
    verdict = d_separation(ladder, "l0", "l39", ["l20", "r20"], max_paths=3)
    assert (verdict.separated, len(verdict.paths), verdict.more_paths) == (True, 3, True)
    with pytest.raises(InvalidInputError, match="'a' is in two of the sets"):
        d_separation(COLLIDER, "a", "b", "a")


def test_factorisation_and_parameter_counts():
    garden = read_model(BIF.encode(), "a.bif")
    assert Dag(garden).factorisation() == "P(Rain) P(Hose) P(Wet | Rain, Hose)"
    assert count_parameters(garden) == (9, 11)
    assert count_parameters(chain(100)) == (199, 2**100 - 1)
    assert count_parameters(read_model(GAUSSIAN_YAML.encode(), "a.yaml")) == (14, 14)


def test_one_step_of_a_sequence_has_a_formula_but_no_independences():
    step = Diagram({"a": [], "b": [], "c": ["a", "b"]}, plates=[Plate("each step", ["c"])])
    assert Dag(step).factorisation() == "P(a) P(b) [P(c | a, b) for each step]"
    with pytest.raises(UnsupportedError, match="one step of a sequence"):
        d_separation(step, "a", "b")


def test_alarm_has_its_published_parameter_count():
    assert count_parameters(read_network(outside("networks/bnlearn/alarm.bif"))).free == 509


def test_the_g_test_matches_scipy_on_a_large_table():
    from scipy.stats import chi2_contingency

    garden = read_model(BIF.encode(), "a.bif")
    columns = garden.sample(20_000, seed=0)
    [test] = check_independences(garden, Table.from_columns(columns)).tests
    counts = [
        [np.sum((columns["Rain"] == r) & (columns["Hose"] == h)) for h in garden["Hose"].states]
        for r in garden["Rain"].states
    ]
    theirs = chi2_contingency(counts, lambda_="log-likelihood")
    assert (test.degrees_of_freedom, test.rows) == (2, 20_000)
    assert test.p_value == pytest.approx(theirs.pvalue, rel=1e-3)


def test_true_graphs_are_rarely_rejected():
    alarms = 0
    for seed in range(40):
        network = random_network(seed, size=8, states=(2, 4))
        table = Table.from_columns(network.sample(400, seed=seed))
        alarms += bool(check_independences(network, table).rejected)
    assert alarms <= 5


def test_a_missing_arrow_is_found_despite_gaps():
    network = chain(4, stay=0.8)
    columns = network.sample(3000, seed=0)
    random = np.random.default_rng(1)
    columns["x3"] = np.where(random.random(3000) < 0.3, columns["x0"], columns["x3"])
    columns = {k: np.where(random.random(3000) < 0.1, "?", v) for k, v in columns.items()}
    report = check_independences(network, Table.from_columns(columns | {"id": range(3000)}))
    assert report.rejected[0][:3] == ("x3", "x0", ("x2",))
    assert "id" in report.notes[0]


def test_gaussian_independences():
    def network(shortcut):
        return GaussianNetwork(
            [
                GaussianVariable("a", [0, 0], {}, 1),
                GaussianVariable("b", 0, {"a": [1, -1]}, 1),
                GaussianVariable("c", 0, {"b": 1, **shortcut}, 1),
            ]
        )

    def p_value(truth, seed):
        table = Table.from_columns(truth.sample_columns(60, seed))
        return check_independences(network({}), table).tests[0].p_value

    from scipy.stats import kstest

    assert kstest([p_value(network({}), seed) for seed in range(200)], "uniform").pvalue > 0.01
    assert p_value(network({"a": [1, 1]}), 0) < 1e-6
