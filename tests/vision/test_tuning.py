import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError
from pellucid.vision import tuning
from pellucid.vision.batching import Batcher
from pellucid.vision.session import Session
from pellucid.vision.surgery import measure
from pellucid.vision.tuning import TunedSession
from pellucid.vision.winograd import with_winograd
from tests.vision.tiny_models import Graph, classifier, save

rng = np.random.default_rng(0)


def convolution(channels=48, filters=56, bias=True, **options):
    graph = Graph()
    weights = [rng.normal(0, 0.1, (filters, channels, 3, 3)), rng.normal(0, 1, filters)]
    graph.add("Conv", "x", *weights[: 1 + bias], name="y", **({"pads": [1] * 4} | options))
    return graph.model({"x": ["n", channels, "h", "w"]}, {"y": ["n", filters, "h2", "w2"]})


def noise(*shape):
    return {"x": rng.standard_normal(shape, np.float32)}


def tuned(model, tmp_path):
    path = save(model, tmp_path / "m.onnx")
    return TunedSession(path, lambda: onnx.load(path))


@pytest.fixture
def any_gain(monkeypatch):
    """Keep whatever is right, so that no test depends on what is faster."""
    monkeypatch.setattr(tuning, "_REWRITE_GAIN", 0)
    monkeypatch.setattr(tuning, "_BATCH_GAIN", 0)
    monkeypatch.setattr("pellucid.vision.session._BRIEF_SECONDS", 0)


@settings(max_examples=25)
@given(st.integers(1, 2), st.integers(13, 30), st.integers(13, 30), st.booleans())
def test_winograd_equals_the_direct_convolution(batch, height, width, bias):
    model, feeds = convolution(bias=bias), noise(batch, 48, height, width)
    rewritten = with_winograd(model, measure(model, feeds)[0])
    assert "Conv" not in {node.op_type for node in rewritten.graph.node}
    [expected], [found] = (Session(m.SerializeToString()).run(feeds) for m in (model, rewritten))
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    "options", [{"strides": [2, 2]}, {"dilations": [2, 2]}, {"pads": [0] * 4}, {"filters": 8}]
)
def test_other_convolutions_are_left_alone(options):
    model = convolution(**options)
    assert with_winograd(model, measure(model, noise(1, 48, 20, 20))[0]) is None


def test_a_busy_session_tunes_itself_and_still_takes_other_sizes(tmp_path, monkeypatch, any_gain):
    monkeypatch.setattr(tuning, "TUNE_AFTER_SECONDS", 0)
    session = tuned(convolution(), tmp_path)
    usual, other = noise(1, 48, 20, 20), noise(2, 48, 9, 11)
    expected = [session.run(feeds)[0] for feeds in (other, usual)]
    while session.plan is None:
        session.run(usual)
    assert session.plan.rewritten and session.plan.batcher
    for feeds, answer in zip((other, usual), expected, strict=True):
        np.testing.assert_allclose(session.run(feeds, ["y"])[0], answer, atol=1e-4)


def test_the_setting_turns_tuning_off(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "TUNE_AFTER_SECONDS", 0)
    monkeypatch.setenv("PELLUCID_TUNING", "false")
    session = tuned(convolution(), tmp_path)
    for _ in range(5):
        session.run(noise(1, 48, 20, 20))
    assert session.plan is None
    assert "tuning" not in {thread.name for thread in threading.enumerate()}


def test_nothing_is_kept_that_does_not_measure_faster(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_REWRITE_GAIN", 1e9)
    monkeypatch.setattr(tuning, "_BATCH_GAIN", 1e9)
    plan = tuned(convolution(), tmp_path).tune(noise(1, 48, 20, 20))
    assert (plan.rewritten, plan.batcher) == (None, None)


def test_rows_that_affect_each_other_are_never_batched(tmp_path, any_gain):
    graph = Graph()
    graph.add("Div", "x", graph.add("ReduceMax", "x"), name="y")
    model = graph.model({"x": ["n", 8]}, {"y": ["n", 8]})
    assert tuned(model, tmp_path).tune(noise(1, 8)).batcher is None
    feeds = {"input": np.ones((1, 3, 32, 32), np.float32)}
    assert tuned(classifier(batch=1), tmp_path).tune(feeds).batcher is None


def test_each_caller_gets_its_own_row_and_its_own_error():
    graph = Graph()
    graph.add("Gather", np.arange(100.0) * 2, "x", name="y")
    model = graph.model({"x": (onnx.TensorProto.INT64, ["n"])}, {"y": ["n"]})
    batcher = Batcher(Session(model.SerializeToString()))

    def ask(number):
        try:
            return batcher.run({"x": np.array([number])})[0].tolist()
        except InvalidInputError:
            return None

    numbers = rng.integers(0, 110, 600).tolist()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, numbers)) == [[2 * n] if n < 100 else None for n in numbers]
