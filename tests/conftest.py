import os

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from pellucid.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("PELLUCID_")]:
    if name != "PELLUCID_HOME":  # It holds the hub conversions, which are slow to make.
        del os.environ[name]


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One running stack for every test that leaves it unharmed."""
    from tests.stacks import RunningStack

    with RunningStack(tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture(scope="session")
def client(stack):
    with stack.client() as client:
        yield client


def _runner(environment):
    def run(*arguments, ok=True):
        runner = CliRunner(env=environment)
        result = runner.invoke(main, [*map(str, arguments)], catch_exceptions=False)
        assert (result.exit_code == 0) == ok, result.output
        return result

    return run


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process, where no stack answers."""
    from tests.stacks import free_ports

    return _runner({"PELLUCID_ADDRESS": f"127.0.0.1:{free_ports(4)}"})


@pytest.fixture(scope="session")
def stack_cli(stack):
    return _runner(stack.env)
