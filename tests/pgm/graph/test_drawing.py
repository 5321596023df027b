import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import LimitExceededError
from pellucid.pgm import read_model
from pellucid.pgm.graph import Dag, Diagram, Plate, draw_dot, draw_svg
from pellucid.pgm.graph.layout import lay_out
from tests.pgm.enumeration import chain, random_network
from tests.pgm.formats.samples import BIF, GAUSSIAN_YAML


def overlap(a, b):
    return abs(a.x - b.x) < (a.width + b.width) / 2 and abs(a.y - b.y) < (a.height + b.height) / 2


def nodes(svg):
    """Each node's class and texts, by its title."""
    return {
        group[0].text: (group.get("class"), [text.text for text in group.iterfind("{*}text")])
        for group in ElementTree.fromstring(svg).iterfind("{*}g")
    }


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_nothing_overlaps_and_arrows_point_down(seed):
    dag, random = Dag(random_network(seed, size=16)), np.random.default_rng(seed)
    sizes = {name: tuple(random.uniform(20, 150, 2)) for name in dag.names}
    plate = Plate("each", random.choice(dag.names, 3, replace=False).tolist())
    layout = lay_out(dag, sizes, [plate])
    for a, b in itertools.combinations(layout.nodes.values(), 2):
        assert not overlap(a, b)
    for name, box in layout.nodes.items():
        assert overlap(box, layout.plates[0]) == (name in plate.nodes)
        assert 0 < box.x - box.width / 2 < box.x + box.width / 2 < layout.width
    for arrow, points in layout.routes.items():
        assert all(a[1] < b[1] for a, b in itertools.pairwise(points))
        for (x, y), (name, box) in itertools.product(points, layout.nodes.items()):
            assert name in arrow or not overlap(box, box._replace(x=x, y=y, width=0, height=1))


def test_a_tree_is_drawn_without_crossings():
    random = np.random.default_rng(0)
    dag = Dag({f"n{i}": [f"n{random.integers(i)}"] if i else [] for i in random.permutation(60)})
    routes = lay_out(dag, dict.fromkeys(dag.names, (40, 20))).routes.values()
    for a, b in itertools.combinations(routes, 2):
        assert a[0][1] != b[0][1] or (a[0][0] < b[0][0]) == (a[-1][0] < b[-1][0])


def test_observed_nodes_are_shaded_and_beliefs_shown():
    garden = read_model(BIF.encode(), "a.bif")
    drawn = nodes(draw_svg(garden, ["wet"], garden.query({"Wet": "yes"})))
    assert drawn["Wet"] == ("node observed", ["Wet", "yes", "100%", "no", "0%"])
    assert drawn["Rain"] == ("node", ["Rain", "yes", "56.2%", "no", "43.8%"])
    gaussian = read_model(GAUSSIAN_YAML.encode(), "a.yaml")
    assert nodes(draw_svg(gaussian, beliefs=gaussian.query()))["x"][1] == ["x", "1 ± 2"]


def test_an_intervention_cuts_the_arrows_into_its_node():
    dot = draw_dot(chain(3), do=["x1"])
    assert 'label="do(x1)"' in dot
    assert [line.strip() for line in dot.splitlines() if "->" in line] == ["n1 -> n2;"]


def test_names_stay_text():
    name = '<script>&"]; x [\\'
    diagram = Diagram({name: [], "b\x00": [name]}, plates=[Plate(name, [name])])
    svg = draw_svg(diagram, beliefs={name: {name: 1.0}})
    assert nodes(svg)[name][1] == [name, name, "100%"]
    assert "<script" not in svg
    assert draw_dot(diagram).count(r'label="<script>&amp;\"]; x [\\"') == 2


def test_too_large_a_drawing_is_left_to_dot():
    with pytest.raises(LimitExceededError, match="DOT"):
        draw_svg(network := chain(2001))
    assert draw_dot(network).count("->") == 2000
