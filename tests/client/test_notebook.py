"""Results draw themselves in a notebook, and users' text stays text there."""

import base64
import json
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from PIL import Image

from pellucid import Client, demo
from pellucid.notebook import html_table
from pellucid.vision.images import Photo
from tests.vision import tiny_models as tiny

HOSTILE = "<script>&amp;"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.pictures.append(base64.b64decode(dict(attributes)["src"].partition(",")[2]))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    card = {"preset": "signed", "labels": [f"{HOSTILE}{index}" for index in range(4)]}
    tiny.save(tiny.classifier(card=card), folder / f"{HOSTILE}.onnx")
    variables = {
        HOSTILE: {"states": ["yes", "no"], "table": [0.2, 0.8]},
        "Wet": {"states": ["yes", "no"], "parents": [HOSTILE], "table": [[0.9, 0.1], [0.3, 0.7]]},
    }
    (folder / "net.json").write_text(json.dumps({"variables": variables}))
    normal = {"kind": "gaussian", "variables": {HOSTILE: {"variance": 1}}}
    (folder / "normal.json").write_text(json.dumps(normal))
    (folder / "photos" / f"{HOSTILE}0").mkdir(parents=True)
    Image.fromarray(tiny.photo()).save(folder / "photos" / f"{HOSTILE}0" / "photo.png")
    return folder


MODEL, WET = f"{HOSTILE}.onnx", {"Wet": "yes"}
# Each call, something that its view must show, and how many pictures that has.
CALLS = {
    "classify": (lambda c: c.classify(MODEL, demo.CAT), "probability", 0),
    "inspect": (lambda c: c.inspect(MODEL), "conv2", 0),
    "features": (lambda c: c.features(MODEL, demo.CAT, "features1", ".png"), "max", 1),
    "evaluate": (lambda c: c.evaluate(MODEL, "photos").wait(), "metrics", 0),
    "attack": (lambda c: c.attack(MODEL, demo.CAT, epsilon=0).wait(), "False", 1),
    "robustness": (lambda c: c.measure_robustness(MODEL, "photos", "fgsm").wait(), "accuracy", 1),
    "query": (lambda c: c.query("net.json", WET), "0.42857", 0),
    "joint": (lambda c: c.query_joint("net.json", WET, HOSTILE), "0.42857", 0),
    "most probable": (lambda c: c.query_most_probable("net.json", WET), "0.57143", 0),
    "why": (lambda c: c.query_why("net.json", WET), "impacts", 0),
    "cases": (lambda c: next(c.query_cases("net.json", b"Wet\nyes\nodd\n")), "0.42857", 0),
    "gaussian": (lambda c: c.query_gaussian("normal.json"), "sd", 0),
    "graph": (lambda c: c.describe_graph("net.json"), "factorisation", 0),
    "separation": (lambda c: c.d_separation("net.json", HOSTILE, "Wet"), "False", 0),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_is_drawn_with_its_text_escaped(name, files, monkeypatch):
    monkeypatch.chdir(files)
    call, expected, pictures = CALLS[name]
    page = Page(call(Client.local())._repr_html_())
    assert page.tags <= {"table", "caption", "tr", "th", "td", "meter", "img"}
    assert expected in page.texts
    assert any(HOSTILE in text for text in page.texts)
    assert len([Photo(picture) for picture in page.pictures]) == pictures


def test_results_from_the_services_are_drawn_too(client, files):
    added = Page(client.add_model(files / MODEL, "notebook-tiny")._repr_html_())
    assert "FAMILY_VISION" in added.texts
    job = client.attack("notebook-tiny", demo.CAT)
    assert Page(client.job(job.id).wait()._repr_html_()).pictures == [job.wait().png]


def test_a_result_is_drawn_after_its_client_is_closed(stack, files):
    with stack.client() as client:
        client.add_model(files / MODEL, "notebook-tiny")
        why = client.explain("notebook-tiny", demo.CAT).wait()
    with client:
        assert Photo(why._repr_png_())


def test_the_text_beside_a_view_does_not_spell_out_pictures(files):
    attacked, printed = Client.local().attack(str(files / MODEL), demo.CAT).wait(), []
    attacked._repr_pretty_(SimpleNamespace(text=printed.append), False)
    assert f"png: {len(attacked.png):,} bytes" in printed[0]


def test_a_long_table_is_cut():
    texts = Page(html_table(["n"], ([n] for n in range(10**9)))).texts
    assert texts[-2:] == ["199", "..."]
