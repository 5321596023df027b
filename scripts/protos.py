"""Generate the stubs in src/pellucid/v1: `python -m scripts.protos`."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from google.api import annotations_pb2

ROOT = Path(__file__).resolve().parents[1]
PROTOS = ROOT / "protos"
GOOGLEAPIS = ROOT / "build" / "googleapis"


def stage_googleapis() -> None:
    """Lay out the definitions that googleapis-common-protos ships where imports expect them."""
    if GOOGLEAPIS.exists():
        return
    installed = Path(annotations_pb2.__file__).parents[2]
    shipped = [*installed.glob("google/api/*.proto"), *installed.glob("google/rpc/*.proto")]
    sources = {str(path.relative_to(installed)): path for path in shipped}
    sources["google/longrunning/operations.proto"] = (
        installed / "google/longrunning/operations_proto.proto"
    )
    for name, source in sources.items():
        (GOOGLEAPIS / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, GOOGLEAPIS / name)


def protoc(options: Sequence[str]) -> None:
    """Run the compiler on every proto."""
    stage_googleapis()
    paths = sorted((PROTOS / "pellucid" / "v1").glob("*.proto"))
    plugins = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    compiler = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", f"-I{GOOGLEAPIS}"]
    subprocess.run([*compiler, *options, *paths], check=True, env=os.environ | {"PATH": plugins})


def generate(destination: Path) -> None:
    outputs = ("python_out=", "grpc_python_out=", "mypy_out=quiet:", "mypy_grpc_out=quiet:")
    protoc([f"--{output}{destination}" for output in outputs])


if __name__ == "__main__":
    generate(ROOT / "src")
