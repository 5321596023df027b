from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from pellucid.errors import InvalidInputError, UnsupportedError
from pellucid.threads import ThreadBudget
from pellucid.vision import session as sessions
from pellucid.vision.session import Session, execution_provider
from tests.vision.tiny_models import classifier

GRAPH = classifier(size=None).SerializeToString()


def feeds(height, width, seed=0):
    return {"input": np.random.default_rng(seed).random((1, 3, height, width), np.float32)}


def test_a_lone_run_takes_every_core_and_overlapping_runs_one_each(monkeypatch):
    cores = ThreadBudget(3)
    monkeypatch.setattr(sessions, "budget", lambda: cores)
    monkeypatch.setattr(sessions, "_BRIEF_SECONDS", 0)
    session = Session(GRAPH, lazy=True)
    [alone] = session.run(feeds(32, 32))
    assert session.runtime(3).get_session_options().intra_op_num_threads == 3
    assert list(session._runtimes) == [3]
    with cores, ThreadPoolExecutor(1) as other:
        [beside] = other.submit(session.run, feeds(32, 32)).result()
    assert list(session._runtimes) == [3, 1]
    assert session.runtime(1).get_session_options().intra_op_num_threads == 1
    np.testing.assert_allclose(beside, alone, atol=1e-5)


def test_memory_comes_back_after_a_large_input():
    session, process = Session(GRAPH), psutil.Process()
    large = feeds(3000, 3000)
    session.run(feeds(64, 64))
    before = process.memory_info().rss
    for _ in range(2):
        session.run(large)
    held = process.memory_info().rss - before
    for side in range(40, 140, 10):
        session.run(feeds(side, side + 3))
    assert held > 60e6
    assert process.memory_info().rss - before < held / 3


def test_a_provider_that_is_absent_is_an_error(monkeypatch):
    assert execution_provider("cpu") == "CPUExecutionProvider"
    monkeypatch.setenv("PELLUCID_EXECUTION_PROVIDER", "NoSuchExecutionProvider")
    with pytest.raises(UnsupportedError, match=r"NoSuchExecutionProvider.*CPUExecutionProvider"):
        Session(GRAPH)


def test_runtime_failures_are_explained():
    with pytest.raises(InvalidInputError, match="cannot load"):
        Session(b"not a model")
    with pytest.raises(InvalidInputError, match=r"cannot run on this input: Invalid rank"):
        Session(GRAPH).run({"input": np.zeros((2, 2), np.float32)})
