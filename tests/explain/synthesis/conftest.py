import pytest

from tests.explain.networks import loaded
from tests.explain.synthesis.networks import residual


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return loaded(residual(), tmp_path_factory.mktemp("synthesis"))
