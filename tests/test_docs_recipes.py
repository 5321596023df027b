"""The code in docs/contributing.md works once it is put in the tables that the page names."""

import sys
from types import ModuleType

import numpy as np
import onnxruntime
import pytest

from pellucid import demo
from pellucid.autodiff import rules, vjp
from pellucid.explain import explain
from pellucid.explain.methods import METHODS
from pellucid.pgm import formats
from pellucid.suffixes import FORMATS, Format
from pellucid.vision import load_model
from pellucid.vision.heads import HEADS
from tests.docs import blocks
from tests.vision import tiny_models as tiny


def recipe(file):
    (text,) = [b.text for b in blocks("docs/contributing.md") if f"/{file}.py\n" in b.text]
    module = ModuleType(file)
    exec(text, vars(module))
    return module


def test_a_method(monkeypatch, tmp_path, cli):
    monkeypatch.setitem(METHODS, "input-gradient", recipe("input_gradient").InputTimesGradient)
    model = tiny.save(tiny.detector(), tmp_path / "model.onnx")
    values = explain(load_model(model), tiny.scene(), "input-gradient").values
    assert values.max() > 0 and np.count_nonzero(values) <= 16 * 16  # The box's own cell.
    model = tiny.save(tiny.classifier(), tmp_path / "other" / "model.onnx")
    cli("explain", model, demo.CAT, "--method", "input-gradient", "-o", tmp_path / "why.png")
    assert (tmp_path / "why.png").exists()


def test_a_rule(monkeypatch):
    monkeypatch.setitem(rules.RULES, "Softplus", recipe("activations").RULES["Softplus"])
    graph, x = tiny.Graph(), np.float32([-1, 0, 2])
    graph.add("Softplus", "x", name="y")
    model = vjp(graph.model({"x": [3]}, {"y": [3]}), of="y", wrt=["x"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    _, slope = session.run(None, {"x": x, "seed": np.ones_like(x)})
    assert slope == pytest.approx(1 / (1 + np.exp(-x)))


def test_a_head(monkeypatch, tmp_path):
    monkeypatch.setitem(HEADS, "corners", recipe("corners").CORNERS)
    graph = tiny.Graph()
    rows = np.array([[[8, 16, 24, 48, 0.1, 0.9], [0, 0, 9, 9, 0.1, 0.1]]])
    nothing = graph.add("Mul", graph.add("ReduceMean", "input", keepdims=0), 0.0)
    graph.add("Add", nothing, rows, name="rows")
    card = {"preset": "unit", "head": "corners", "labels": ["cat", "dog"]}
    model = graph.model({"input": [1, 3, 64, 64]}, {"rows": [1, 2, 6]}, card)
    (found,) = load_model(tiny.save(model, tmp_path / "model.onnx")).detect(tiny.photo(128, 128))
    assert (found.label, tuple(found.box)) == ("dog", (16, 32, 48, 96))


def test_a_format(monkeypatch, tmp_path, cli):
    monkeypatch.setitem(sys.modules, f"{formats.__name__}.bars", recipe("bars"))
    monkeypatch.setitem(FORMATS, ".bars", Format("bars:read"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "garden.bars").write_text(
        "Rain | yes no | | 0.5 0.5\nWet | yes no | Rain | 0.9 0.1 0.3 0.7\n"
    )
    assert "0.7500" in cli("query", "garden.bars", "Rain", "--given", "Wet=yes").output
