"""Time every feature, or those named: `python -m benchmarks.paths [FEATURE...]`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.paths import networks, photos
from benchmarks.paths.inputs import Inputs, Model
from benchmarks.paths.ways import Console, Ways
from pellucid.errors import suggest
from tests.stacks import PELLUCID, RunningStack

FEATURES = photos.FEATURES | networks.FEATURES
_REPEAT_SECONDS = 0.15
_LEGEND = """
Milliseconds for the first call / a later call / a later call on the large input. A first call
loads the model, unless a feature above has. The CLI's first figure is a process that works on files
with no stack; its others are a process that calls the stack. The library's time is the limit for
the other interfaces. An explanation includes its picture, and the CLI writes its tables as text."""

Call = Callable[[], object]


def once(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def quickest(call: Call) -> float:
    """Brief calls are repeated; a long one is its own average."""
    times = [once(call)]
    while sum(times) < _REPEAT_SECONDS:
        times.append(once(call))
    return min(times)


def cell(*seconds: float) -> str:
    return " / ".join(f"{s * 1000:,.0f}" if s >= 0.01 else f"{s * 1000:.1f}" for s in seconds)


class Bench:
    def __init__(self, stack: RunningStack, folder: Path) -> None:
        self._stack, self._folder = stack, folder
        self._client, self._console = stack.client(), Console(stack.address("console"))
        self._added: set[str] = set()

    def row(self, feature: str) -> list[str]:
        build, sizes, peer = FEATURES[feature]
        usual, large = (build(Inputs(self._folder, scale)) for scale in (1, 10))
        for model in (*usual.models, *large.models):
            self._add(model)

        def three(call: Callable[[Ways], Call]) -> str:
            first, second = call(usual), call(large)
            times = once(first), quickest(first)
            if large.models != usual.models:
                second()
            return cell(*times, quickest(second))

        library = three(lambda ways: ways.library)
        grpc = three(lambda ways: partial(ways.grpc, self._client))
        commands = (
            _on_files(usual.on_files or usual.command),
            *(_on_stack(ways.command) for ways in (usual, large)),
        )
        cli = cell(*(once(partial(self.run, command)) for command in commands))
        console = three(self._in_console) if usual.console else ""
        return [feature, sizes, library, grpc, cli, console, peer]

    def run(self, words: Sequence[str]) -> None:
        environment = os.environ | self._stack.env
        done = subprocess.run([*PELLUCID, *words], env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"pellucid {' '.join(words)}: {done.stderr}")

    def _add(self, model: Model) -> None:
        if model.name not in self._added:
            self._client.add_model(model.path, model.path.stem, model.preset)
            self._added.add(model.name)

    def _in_console(self, ways: Ways) -> Call:
        """On a copy with other bytes, so that its first call finds nothing cached."""
        name = ""
        for model in ways.models:
            copy = Model(self._folder / f"console-{model.path.name}", model.preset)
            shutil.copyfile(model.path, copy.path)
            with copy.path.open("ab") as file:
                file.write(b"\x32\x01 " if model.preset else b"\n")  # ONNX's field doc_string.
            self._add(copy)
            name = copy.name
        self._console.reconnect()
        assert ways.console
        return partial(ways.console, self._console, name)


def _on_stack(command: Sequence[object]) -> list[str]:
    return [word.name if isinstance(word, Model) else str(word) for word in command]


def _on_files(command: Sequence[object]) -> list[str]:
    presets = [f"--preset={w.preset}" for w in command if isinstance(w, Model) and w.preset]
    return [*(str(word.path if isinstance(word, Model) else word) for word in command), *presets]


def main() -> None:
    names = sys.argv[1:] or list(FEATURES)
    for name in set(names) - set(FEATURES):
        sys.exit(f"There is no feature {name!r}. {suggest(name, FEATURES)}")
    header = ["feature", "inputs", "library", "gRPC", "CLI", "console", "peer or limit"]
    with tempfile.TemporaryDirectory() as name, RunningStack(Path(name) / "home") as stack:
        bench = Bench(stack, Path(name))
        print_table("Every feature through every interface", header, map(bench.row, names))
        print(_LEGEND)
        print(f"\n`pellucid --help` takes {cell(quickest(partial(bench.run, ['--help'])))} ms.")


if __name__ == "__main__":
    main()
