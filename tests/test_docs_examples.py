"""The manual's examples run as they are written, each page's in order in a folder of its own.

A `python` block is executed, and a `yaml` block that starts with `# NAME` is saved as that file.
Each command of an `sh` or `console` block must succeed, and must print the lines shown under it,
unless a stand-in took part. Hub models are stand-ins too, except in the thorough run.

Two things are filled in: the default ports become the test stack's, and `ID` the last job's id.
"""

import contextlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from pellucid import demo
from pellucid.cli.main import main
from pellucid.settings import Settings
from tests import docs_stand_ins as stand_ins
from tests.docs import PAGES, blocks
from tests.vision.tiny_models import save

# A block with one of these is left out: it installs, deploys or runs until it is stopped.
# tests/deploy and tests/stack run those that need no Docker engine or cluster.
NOT_RUN = re.compile(
    r"^(\$ )?(make|pip|docker|kubectl|pellucid (up|demo)|python -m|\.venv/|home=)", re.M
)
SLOW_PAGES = ["docs/visualization.md"]  # Its syntheses take long, even on stand-ins.
WITH_EXAMPLES = [
    pytest.param(page, marks=[pytest.mark.thorough] if page in SLOW_PAGES else [])
    for page in PAGES
    if any(block.language in ("python", "sh", "console") for block in blocks(page))
]


@contextlib.contextmanager
def left_as_found(client):
    def versions():
        return {f"{model.name}@{model.version}" for model in client.list_models()}

    before = versions()
    yield
    for version in versions() - before:
        client.remove_model(version)


@pytest.fixture(scope="module")
def assumed_models(client, tmp_path_factory):
    """The models that examples take to be in the catalog."""
    folder, models = tmp_path_factory.mktemp("catalog"), stand_ins.vision_models()
    with left_as_found(client):
        for name, model in models.items():
            client.add_model(save(model, folder / name / "model.onnx"), name)
        client.add_model(demo.FUEL_GAUGE, "demo-gauge")
        yield set(models)


@pytest.fixture
def catalog(client, assumed_models):
    """No page sees what another added."""
    with left_as_found(client):
        yield assumed_models


class Reader:
    """Follows one page."""

    def __init__(self, page, stack, stood_in):
        self.page, self.stack, self.stood_in = page, stack, stood_in
        self.names, self.job_id = {"__name__": "example"}, "ID"

    def follow(self, block):
        text = re.sub(r":(5005\d)\b", self._moved_port, block.text)
        if block.language == "python":
            exec(compile("\n" * block.line + text, self.page, "exec"), self.names)
        elif block.language == "yaml" and (named := re.match(r"# (\S+)\n", text)):
            Path(named[1]).write_text(text)
        elif block.language in ("sh", "console") and not NOT_RUN.search(text):
            prompt = r"^\$ " if block.language == "console" else "^(?=.)"
            for step in re.split(prompt, text.replace("\\\n", " "), flags=re.M)[1:]:
                self._run(*step.splitlines())

    def _run(self, command, *shown):
        program, *arguments = shlex.split(command, comments=True) or [":"]
        if program == "pellucid":
            printed = run_command(*(self.job_id if a == "ID" else a for a in arguments))
            if "--detach" in arguments:
                self.job_id = re.search(r"[0-9a-f]{16,}", printed)[0]
        elif program != "grpcurl" or shutil.which(program):
            printed = subprocess.check_output(command, shell=True, text=True)
        else:
            return
        if not any(re.split("[/:]", word)[0] in self.stood_in for word in arguments):
            lines = iter(map(words, printed.splitlines()))
            wanted = [line for line in map(words, shown) if line not in ([], ["..."])]
            missing = [line for line in wanted if line not in lines]  # In order: `in` advances.
            assert not missing, f"{self.page}: `{command}` printed\n{printed}"

    def _moved_port(self, match):
        return f":{self.stack.port + int(match[1]) - Settings().port}"


def run_command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"pellucid {shlex.join(arguments)}\n{result.output}"
    return result.output


def words(line):
    return line.replace("─", "").split()


@pytest.mark.parametrize("hub", ["stand-ins", pytest.param("real", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(page, hub, stack, catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PELLUCID_ADDRESS", stack.address("vision"))
    stand_ins.copy_real_files(tmp_path)
    stood_in = stand_ins.write_stand_ins(tmp_path) | catalog
    if hub == "stand-ins":
        monkeypatch.setenv("PELLUCID_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        stand_ins.fill_hub_cache(tmp_path / "home")
        stood_in.add("hf")
    elif not any("hf:" in block.text for block in blocks(page)):
        pytest.skip("this page names no hub model")
    reader = Reader(page, stack, stood_in)
    for block in blocks(page):
        reader.follow(block)
