import numpy as np
import pytest

from pellucid.errors import PellucidError
from pellucid.pgm import read_evidence, read_model, read_network
from pellucid.suffixes import FORMATS, suffix_of
from tests.outside import outside
from tests.pgm.formats.samples import assert_same

REFUSED = {
    "BIFReader_file3.bif": r"line \d+: The table of 'n6' has 10 numbers",
    "Pinball.xdsl": r"line 4: 'BusinessDecision' is a node of the type 'decision'",
    "carpo.bif": r"line \d+: 'N5' is given by 'function max'",
    "test1.net": r"line \d+: The probabilities of 'C4' sum to 100",
}


def network(relative):
    return read_network(outside(f"networks/{relative}"))


@pytest.mark.parametrize(
    "folder", ["agrum", "bnlearn", "gaussian", "genie", "hugin", "javabayes", "uai", "weka"]
)
def test_every_file_opens_or_is_refused_by_name(folder):
    for path in outside(f"networks/{folder}").iterdir():
        if path.name in REFUSED:
            with pytest.raises(PellucidError, match=REFUSED[path.name]):
                read_model(path)
        elif suffix_of(path.name) in FORMATS:
            assert len(read_model(path)) >= 4


@pytest.mark.parametrize(
    "relative",
    [
        "agrum/alarm.bifxml",
        "agrum/alarm.net",
        "agrum/asia2.bif",
        "agrum/asia_bool.bif",
        "agrum/dog.bifxml",
        "agrum/tree.bif",
        "bnlearn/hailfinder.bif",
        "hugin/chest_clinic.net",
    ],
)
def test_tables_match_pyagrum(relative):
    gum = pytest.importorskip("pyagrum")
    theirs = gum.loadBN(str(outside(f"networks/{relative}")))
    for variable in network(relative).variables:
        assert variable.states == theirs.variable(variable.name).labels()
        table = theirs.cpt(variable.name).reorganize([variable.name, *variable.parents[::-1]])
        np.testing.assert_allclose(variable.table, table.toarray(), atol=1e-4)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("genie/CancerOR2.xdsl", "genie/CancerOR2_CPT.xdsl"),
        ("hugin/insurance.net", "bnlearn/insurance.bif"),
        ("javabayes/ASIA.XML", "javabayes/ASIA.BIF"),
    ],
)
def test_one_network_written_two_ways(one, other):
    assert_same(network(one), network(other), 1e-7)


def test_javabayes_tables_match_the_same_network_in_xmlbif():
    for variable in network("agrum/dog.bifxml").variables:
        twin = network("javabayes/dog-problem.bif")[variable.name.replace("-", "_")]
        np.testing.assert_allclose(variable.table, twin.table)


def test_competition_evidence():
    pedigree = network("uai/Pedigree_13.uai")
    [case] = read_evidence(outside("networks/uai/Pedigree_13.uai.evid"), pedigree)
    assert len(case) == 37
    assert case["46"] == "1"
