import subprocess
import sys
from pathlib import Path

import pytest

from pellucid import errors
from pellucid.api import SERVICES
from pellucid.handlers.methods import methods_of
from pellucid.status import from_item_error, from_status, to_item_error, to_status
from scripts import api_docs, protos

ERRORS = [kind for kind in vars(errors).values() if getattr(kind, "reason", None)]


def test_the_committed_stubs_are_those_of_the_protos(tmp_path):
    protos.generate(tmp_path)
    fresh, committed = (
        {path.name: path.read_text() for path in (root / "pellucid" / "v1").glob("*_pb2*")}
        for root in (tmp_path, protos.ROOT / "src")
    )
    stale = [name for name in fresh | committed if fresh.get(name) != committed.get(name)]
    assert not stale, "run `make protos`"


def test_buf_lint_passes():
    protos.stage_googleapis()
    buf = Path(sys.executable).with_name("buf")
    linted = subprocess.run([buf, "lint"], cwd=protos.ROOT, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr


@pytest.mark.parametrize("service", SERVICES)
def test_every_rpc_has_a_handler(service):
    for method in methods_of(service).values():
        assert callable(getattr(method.handler, method.attribute))
        if method.is_job:
            assert callable(getattr(method.handler, f"admit_{method.attribute}"))
            assert "request_id" in method.request.DESCRIPTOR.fields_by_name


@pytest.mark.parametrize("kind", ERRORS)
def test_an_error_crosses_the_wire_as_itself(kind):
    for back in (from_status(to_status(kind("why"))), from_item_error(to_item_error(kind("why")))):
        assert (type(back), str(back)) == (kind, "why")


def test_the_api_reference_is_that_of_the_protos():
    assert api_docs.PAGE.read_text() == api_docs.render(), "run `make protos`"
