import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import UnsupportedError
from pellucid.pgm import Network, Variable, read_model, read_network, write_model
from pellucid.pgm.formats import export_model
from tests.pgm.enumeration import random_network
from tests.pgm.formats.samples import GAUSSIAN_YAML, assert_same

NAMES = st.lists(
    st.text(min_size=1, max_size=6)
    | st.sampled_from(["no", "null", "1e5", "007", "table", "a, b"]),
    min_size=6,
    max_size=6,
    unique=True,
)


def awkward(names):
    a, b, c, *states = names
    table = np.random.default_rng(0).dirichlet([1, 1], 6)
    table[0] = 1e-7, 1 - 1e-7
    return Network(
        [
            Variable(c, states[:2], [b, a], table),
            Variable(a, states, [], [0.2, 0.3, 0.5]),
            Variable(b, states[1:], [], [0.25, 0.75]),
        ],
        name=a,
        learned_structure=True,
    )


@pytest.mark.parametrize("name", ["a.bif", "a.net", "a.yaml", "a.json", "a.bif.gz"])
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_saving_and_loading_is_exact(name, seed):
    network = random_network(seed)
    assert_same(read_network(export_model(network, name)[0], name), network)


@pytest.mark.parametrize("name", ["a.bif", "a.net", "a.yaml", "a.json"])
@settings(max_examples=60)
@given(names=NAMES)
def test_any_names_survive_or_are_made_legal(name, names):
    network = awkward(names)
    again = read_network(export_model(network, name)[0], name)
    assert again.learned_structure
    for old, new in zip(network.variables, again.variables, strict=True):
        assert np.array_equal(old.table, new.table)
    if name in ("a.yaml", "a.json"):
        assert_same(again, network)


@pytest.mark.parametrize("suffix", ["bif", "net"])
@pytest.mark.parametrize(
    "names",
    [
        ["Age", "Flow", "Result", "None", "0", "b_2"],
        ["blood type", "0", "data", "<5", "12+", "Asy/Patch"],
        ["a-b", "a_b", "é", "1.5", "very low", "default"],
    ],
)
def test_pyagrum_and_pgmpy_read_what_we_write(tmp_path, suffix, names):
    gum, readwrite = pytest.importorskip("pyagrum"), pytest.importorskip("pgmpy.readwrite")
    path = tmp_path / f"a.{suffix}"
    notes = write_model(awkward(names), path)
    assert bool(notes) == (names[0] != "Age")
    by_gum = gum.loadBN(str(path))
    by_pgmpy = getattr(readwrite, f"{suffix.upper()}Reader")(str(path)).get_model()
    for variable in read_network(path).variables:
        table = by_gum.cpt(variable.name).reorganize([variable.name, *variable.parents[::-1]])
        np.testing.assert_allclose(table.toarray(), variable.table, atol=1e-7)
        assert by_gum.variable(variable.name).labels() == variable.states
        cpd = by_pgmpy.get_cpds(variable.name)
        assert cpd.variables == [variable.name, *variable.parents]
        np.testing.assert_allclose(np.moveaxis(cpd.values, 0, -1), variable.table)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl", "uai"])
def test_we_read_what_pyagrum_writes(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    theirs = gum.fastBN("b[3]->d[2]<-a[2];c[4]->d")
    gum.saveBN(theirs, str(path := tmp_path / f"a.{suffix}"))
    ours = read_network(path)
    name = {str(node): theirs.variable(node).name() for node in theirs.nodes()}
    for variable in ours.variables:
        family = [name.get(node, node) for node in (variable.name, *variable.parents[::-1])]
        table = theirs.cpt(family[0]).reorganize(family).toarray()
        np.testing.assert_allclose(variable.table, table, atol=1e-5)
    if suffix == "xdsl":
        path.write_text(path.read_text().replace('app="aGrUM 3', 'app="aGrUM 9'))
        with pytest.raises(UnsupportedError, match="as BIF"):
            read_network(path)


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_gaussian_networks_are_saved_exactly(name):
    network = read_model(GAUSSIAN_YAML.encode(), "a.yaml")
    again = read_model(export_model(network, name)[0], name)
    assert np.array_equal(again.mean, network.mean)
    assert np.array_equal(again.covariance, network.covariance)
    with pytest.raises(UnsupportedError, match=r"\.yaml, \.yml, \.json\.$"):
        export_model(network, "a.bif")
