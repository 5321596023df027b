"""The graph and Gaussian services, on a running stack."""

import numpy as np
import pytest

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.pgm import read_model
from tests.pgm.formats.samples import BIF, GAUSSIAN_YAML, assert_same


@pytest.fixture(scope="module", autouse=True)
def models(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    for name, text in {"graph-garden.bif": BIF, "graph-normal.yaml": GAUSSIAN_YAML}.items():
        (folder / name).write_text(text)
        client.add_model(folder / name, name=name.partition(".")[0])


def test_graph_questions(client):
    assert client.describe_graph("graph-garden").nodes[1].states == ["off", "low", "high"]
    assert client.d_separation("graph-garden", "Rain", "Hose").separated
    assert client.markov_blanket("graph-normal", "v").parents == ["x"]
    assert (
        client.check_independences("graph-garden", b"Rain,Hose\n" + b"yes,off\nno,low\n" * 20)
        .tests[0]
        .rejected
    )
    assert "56.2%" in client.draw_graph("graph-garden", {"Wet": "yes"}).text
    converted = client.convert_model("graph-garden", "a.net").data
    assert_same(read_model(converted, "a.net"), read_model(BIF.encode(), "a.bif"))


def test_the_layout_uses_the_clients_sizes(client):
    layout = client.lay_out_graph("graph-garden", {"rain": (300, 90)})
    rain, hose, wet = layout.nodes
    assert (rain.width, rain.height) == (300, 90)
    assert abs(rain.x - hose.x) > (rain.width + hose.width) / 2
    assert [route.y[-1] for route in layout.routes] == pytest.approx(
        [wet.y - wet.height / 2] * 2, abs=0.01
    )
    with pytest.raises(InvalidInputError, match="width and height"):
        client.lay_out_graph("graph-garden", {"Rain": (float("nan"), 1)})


def test_gaussian_answers_match_the_librarys(client):
    expected = read_model(GAUSSIAN_YAML.encode(), "a.yaml").query({"y": 1 / 3})
    answer = client.query_gaussian("graph-normal", {"y": np.float64(1 / 3)}, joint=True)
    assert answer.columns == expected.columns
    assert answer.log_evidence == pytest.approx(expected.log_evidence)
    np.testing.assert_allclose(answer.covariance, expected.covariance)
    np.testing.assert_allclose(answer["v"].sd, expected["v"].sd)
    assert client.query_gaussian("graph-normal", {"v": np.array([1, 2])}, "v")["v"].mean == [1, 2]
    with pytest.raises(UnsupportedError, match="kind 'network'"):
        client.query_gaussian("graph-garden")
