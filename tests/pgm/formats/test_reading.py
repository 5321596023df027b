import gzip
import itertools
import re

import numpy as np
import pytest

from pellucid.errors import InvalidInputError, NotFoundError, PellucidError, UnsupportedError
from pellucid.pgm import read_evidence, read_model, read_network
from tests.pgm.formats import samples
from tests.pgm.formats.samples import BIF, GARDENS, HUGIN, JSON, UAI, WET, XDSL, XMLBIF, YAML

SAVED = {
    "utf-8": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


def read(text, name):
    return read_model(text.encode(), name)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", GARDENS)
def test_every_format_gives_the_same_network(name, saved):
    network = read_network(SAVED[saved](GARDENS[name]), name + ".gz" * (saved == "gzip"))
    assert network.names == ("Rain", "Hose", "Wet")
    assert network["Hose"].states == ("off", "low", "high")
    assert network["Wet"].states == ("yes", "no")
    assert network["Wet"].parents == ("Rain", "Hose")
    assert network["Rain"].table.tolist() == [0.2, 0.8]
    assert network["Wet"].table.tolist() == WET
    assert not network.notes


@pytest.mark.parametrize("state", ["<5", "12+", "Asy/Patch", "None", "very low", "table", "é"])
def test_odd_states_in_bif(state):
    assert read(BIF.replace("low", state), "a.bif")["Hose"].states == ("off", state, "high")


def test_uai_and_both_forms_of_its_evidence():
    network = read(UAI, "a.uai")
    assert network["2"].table.tolist() == WET
    assert read_evidence(b"2 1 2 2 0", network) == [{"1": "2", "2": "0"}]
    assert read_evidence(b"2\n1 1 2\n2 0 0 2 1\n", network) == [{"1": "2"}, {"0": "0", "2": "1"}]
    with pytest.raises(InvalidInputError, match="no variable 1 with a state 3"):
        read_evidence(b"1 1 3", network)


def test_noisy_max_is_the_strongest_of_independent_proposals():
    network = read(samples.NOISY_XDSL, "a.xdsl")
    rain = [[0.6, 0.3, 0.1], [0, 0, 1]]
    hose = [[0, 0, 1], [0.1, 0.4, 0.5], [0.5, 0.3, 0.2]]
    expected = np.zeros((2, 3, 3))
    for r, h, (a, b, leak) in itertools.product(range(2), range(3), np.ndindex(3, 3, 3)):
        expected[r, h, min(a, b, leak)] += rain[r][a] * hose[h][b] * [0.01, 0.09, 0.9][leak]
    np.testing.assert_allclose(network["Wet"].table, expected, atol=1e-15)
    assert network["Mud"].table.tolist() == [[1, 0], [0, 1], [0, 1]]


def test_hugin_classes_and_interval_nodes():
    text = """class c { inputs = (); node a { states = ("" ""); subtype = interval;
      state_values = (0 5 infinity); } potential (a) { data = (0.5 0.5); } }"""
    assert read(text, "a.net")["a"].states == ("0 - 5", "5 - infinity")


def test_rounded_rows_are_renormalised_and_reported():
    network = read(BIF.replace("0.5, 0.3, 0.2", "0.33, 0.33, 0.33"), "a.bif")
    np.testing.assert_allclose(network["Hose"].table, 1 / 3)
    assert "Renormalised 1 of the 1 rows of 'Hose'" in network.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "message"),
    [
        (
            "a.bif",
            BIF,
            "0.1, 0.9",
            "0.1, 0.8",
            "line 23: .*'Wet' given Rain=no, Hose=low sum to 0.9",
        ),
        ("a.bif", BIF, "0.1, 0.9", "-0.1, 1.1", "line 23: .*not all from 0 to 1"),
        ("a.bif", BIF, "0.1, 0.9", "nan, 0.9", "line 23: .*'Wet'"),
        ("a.bif", BIF, "0.1, 0.9", "0,1, 0,9", "line 23: A row of 'Wet' has 2 parent states and 4"),
        ("a.bif", BIF, "(no, low)", "(no, lo)", "line 23: .*Did you mean 'low'"),
        ("a.bif", BIF, "(no, low)", "(no, off)", "line 23: 'Wet' has two rows"),
        ("a.bif", BIF, "(no, low) 0.1, 0.9;", "", "line 18: .*no row for Rain=no, Hose=low"),
        (
            "a.bif",
            BIF,
            "probability ( Rain ) {\n  table 0.2, 0.8;\n}",
            "",
            "line 3: 'Rain' has no t",
        ),
        ("a.bif", BIF, "( Rain ) {\n  table", "( Rain | Wet ) {\n  default", "line 1.: .*cycle"),
        ("a.bif", BIF, "Wet | Rain", "Wet | Rian", "line 18: .*Did you mean 'Rain'"),
        ("a.bif", BIF, "[ 3 ]", "[ 4 ]", "line 7: 'Hose' declares 4 states but lists 3"),
        ("a.bif", BIF, "variable Wet", "variable Rain", "line 9: 'Rain' is declared twice"),
        ("a.bif", BIF, "0.2, 0.8;", "0.2, 0.8", "line 13: Unexpected"),
        ("a.bif", BIF, "0.1;\n}", "0.1;", "line 24: Unexpected end of the file"),
        ("a.bif", BIF, "0.1, 0.9", "0.1, x", "line 18: Expected numbers for 'Wet'"),
        ("a.bif", BIF, "table 0.2", "default 1 0; default 0.2", "line 13: 'Rain' has two defaults"),
        ("a.net", HUGIN, "0.2 0.8", "2 8", "line 5: .*'Rain' sum to 10"),
        ("a.net", HUGIN, "(0 1)", "", "line 7: The table of 'Wet' has 10 numbers"),
        ("a.xml", XMLBIF, "0.5 0.3 0.2", "0.5 x 0.2", "line 9: Expected numbers for 'Hose'"),
        ("a.xml", XMLBIF, "</NETWORK>", "", "line 12: This is not valid XML"),
        ("a.uai", UAI, "12 ", "13 ", "line 10: Expected 13 more numbers"),
        ("a.yaml", YAML, "0.3, 2e-1", "0.3, 0.9", "line 5: .*'Hose' sum to 1.7"),
        (
            "a.yaml",
            YAML,
            "parents",
            "parent",
            "line 8: In 'Wet': .*`parent`. Did you mean 'parents'",
        ),
        ("a.yaml", YAML, "  Hose:", "  Rain:", "The key 'Rain' appears twice"),
        ("a.json", JSON, "[0, 1], ", "", "line 4: The table of 'Wet' has 10 numbers"),
        ("a.json", JSON, "0.2, 0.8", "NaN, 0.8", "NaN is not a usable number"),
    ],
    ids=lambda value: value[:24].strip(),
)
def test_faults_name_the_file_the_line_and_the_node(name, text, old, new, message):
    assert old in text
    with pytest.raises(InvalidInputError, match=f"^{name}[,:] {message}"):
        read(text.replace(old, new, 1), name)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.net", HUGIN.replace("node Hose", "decision Hose"), "line 3: 'Hose' is a decision"),
        ("a.net", HUGIN + "utility Cost {}", "'Cost' is a utility"),
        ("a.net", HUGIN + "continuous node Depth {}", "'Depth' is a continuous node among"),
        ("a.net", HUGIN + "instance Shed : Building () {}", "'Shed' is an instance"),
        ("a.net", HUGIN.replace("data = ( 0.2 0.8 )", "model_data = (a == 1)"), "an expression"),
        ("a.xml", XMLBIF.replace("nature", "decision"), "line 4: 'Rain' is a decision"),
        ("a.xdsl", XDSL.replace("</nodes>", '<utility id="U"/></nodes>'), "'U' .* 'utility'"),
        ("a.xdsl", XDSL.replace('id="Wet"', 'id="Wet" dynamic="plate"'), "'Wet' .* 'temporal'"),
        ("a.bif", BIF.replace("(no, high)", "property function max; (no, high)"), "function max"),
        ("a.uai", UAI.replace("BAYES", "MARKOV").replace("0.2 0.8", "2 8"), "undirected"),
        ("a.json", JSON.replace('"pellucid": 1', '"pellucid": 2'), "format version 2"),
        ("a.json", JSON.replace("network", "netwrok"), "Did you mean 'network'"),
        ("a.txt", BIF, "does not say its format"),
    ],
    ids=lambda value: value[:24].strip(),
)
def test_what_is_not_modelled_is_refused_by_name(name, text, message):
    with pytest.raises(UnsupportedError, match=message):
        read(text, name)


def test_missing_empty_and_wrong_kinds_of_file(tmp_path):
    with pytest.raises(NotFoundError, match=re.escape("absent.bif")):
        read_network(tmp_path / "absent.bif")
    with pytest.raises(PellucidError, match="is empty"):
        read_network(b" \n", "a.bif")
    with pytest.raises(PellucidError, match="damaged gzip"):
        read_network(gzip.compress(BIF.encode())[:-20], "a.bif.gz")
    with pytest.raises(UnsupportedError, match="kind 'gaussian'"):
        read_network(samples.GAUSSIAN_YAML.encode(), "a.yaml")


@pytest.mark.parametrize(
    ("name", "text"), [("a.net", samples.GAUSSIAN_HUGIN), ("a.json", samples.GAUSSIAN_PGMPY)]
)
def test_other_tools_gaussian_networks(name, text):
    network = read(text, name)
    np.testing.assert_allclose(network.mean, [-1.5, 2.45])
    np.testing.assert_allclose(network.covariance, [[4, -1.2], [-1.2, 0.61]])


def test_a_row_cannot_give_one_state_two_numbers():
    with pytest.raises(InvalidInputError, match=r"line 2: .*'YES', a state of 'a', is given twice"):
        read("variables:\n  a: {states: [yes, no], table: {yes: 0.5, YES: 1}}", "a.yaml")


@pytest.mark.parametrize("value", ["true", "false"])
def test_the_mark_of_learned_arrows_is_read_by_its_value(value):
    bif = BIF.replace("{", f"{{ property learned_structure {value};", 1)
    hugin = HUGIN.replace("{", f'{{ learned_structure = "{value}";', 1)
    marks = {read(bif, "a.bif").learned_structure, read(hugin, "a.net").learned_structure}
    assert marks == {value == "true"}


def test_a_lone_parent_needs_no_brackets():
    text = b"""variables:
      Rain: {states: [yes, no], table: [0.2, 0.8]}
      Wet: {states: [yes, no], parents: Rain, table: {yes: [0.9, 0.1], no: [0, 1]}}
    """
    assert read_network(text, "a.yaml")["Wet"].parents == ("Rain",)


def test_a_sequence_model_must_say_its_kind():
    with pytest.raises(InvalidInputError, match="has no `kind`"):
        read_network(b"states: [a]\ntransitions: [[1]]", "a.yaml")
